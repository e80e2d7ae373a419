package client

import (
	"context"
	"io"
	"net/http"
	"time"
)

// Backup gives read the stream of a backup.
func (c *Client) Backup(ctx context.Context, read func(io.Reader) error) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	silence := time.AfterFunc(maxSilence, hangUp)
	defer silence.Stop()
	_, res, err := c.send(ctx, http.MethodGet, "/v1/backup", http.Header{}, nil)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	return read(watched{res.Body, silence})
}
