package client

import (
	"cmp"
	"context"

	"orchestrator/internal/login"
)

// ConsoleLink asks for a link to a page, which may be empty. Unless the daemon
// has a public address, the link is on the one that this client uses.
func (c *Client) ConsoleLink(ctx context.Context, page string, o Options) (login.Link, error) {
	made, err := CallWith[login.Link](ctx, c, "console.link", Input{}.With("page", page), o)
	if err != nil {
		return login.Link{}, err
	}
	at, err := c.locate()
	made.Value.URL = cmp.Or(made.Value.URL, at.URL+made.Value.Path)
	return made.Value, err
}
