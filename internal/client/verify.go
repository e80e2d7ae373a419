package client

import (
	"context"
	"io"
	"net/http"
)

// Get returns the body of a route that streams its answer, with no limit on how long that takes.
func (c *Client) Get(ctx context.Context, path string) (io.ReadCloser, error) {
	_, res, err := c.send(ctx, http.MethodGet, path, http.Header{}, nil)
	if err != nil {
		return nil, err
	}
	return res.Body, nil
}
