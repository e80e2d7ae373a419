package login

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
)

// Ops returns console.link.
func (s *Service) Ops() []*registry.Op {
	return []*registry.Op{registry.Define(registry.Spec{Name: "console.link", Level: access.Viewer,
		Description: "Makes a link that logs one browser in to the console as the caller. It works once, within 10 minutes.",
		Returns:     "`{name, level, expiresAt, path}`, and `url` if the daemon has a public address. The link is shown only this once."}, s.link)}
}

// localPage admits nothing that a browser would read as another host: no second slash, backslash, space or control character.
var localPage = regexp.MustCompile(`^/([A-Za-z0-9][!-\[\]-~]*|\?[!-\[\]-~]*)?$`)

type linkInput struct {
	Page string `json:"page,omitzero" jsonschema:"maxLength=512" jsonschema_description:"The console's page to open, such as /builds. By default, the approval that the browser last asked for, or else the inbox."`
}

func (in *linkInput) Canonicalise() error {
	if in.Page != "" && !localPage.MatchString(in.Page) {
		return fault.Invalid("page: give the path of one of the console's pages, such as /builds, with anything unusual percent-encoded")
	}
	return nil
}

// Link is the result of console.link.
type Link struct {
	Name      string       `json:"name"`
	Level     access.Level `json:"level"`
	ExpiresAt time.Time    `json:"expiresAt"`
	// Path is the link without the daemon's address.
	Path string `json:"path,omitzero"`
	URL  string `json:"url,omitzero"`
	// Note stands in for the link on a repeat of an idempotency key.
	Note string `json:"note,omitzero"`
}

func (s *Service) link(ctx context.Context, c *registry.Call, in *linkInput) (Link, error) {
	if c.Caller.Credential == "" {
		return Link{}, fault.Forbidden("only the holder of a token can ask for a link")
	}
	key := newSecret(c.Caller.Name)
	// What Write returns may be stored, so the secret is added after it.
	out, err := aggregate.Write(ctx, s.store, key.ledger(), c.Intent, func(tx *aggregate.Tx[*ledger]) (Link, error) {
		g := grant{Hash: key.hash(), Credential: c.Caller.Credential, Level: c.Caller.Level, ExpiresAt: tx.Now.Add(linkLife), Page: in.Page}
		preview := event.Preview{Summary: fmt.Sprintf("Make a link that logs one browser in as %s, with %s access.", c.Caller.Name, g.Level)}
		return Link{Name: c.Caller.Name, Level: g.Level, ExpiresAt: g.ExpiresAt},
			tx.Do(event.Plan{Events: []event.Payload{&linkMade{g}}, Proposal: event.Proposal{Preview: preview}})
	})
	if err != nil {
		return Link{}, err
	}
	head, _ := s.store.Head(key.ledger())
	if _, stored := head.Summary.Links.find(key.hash(), time.Now()); !stored {
		out.Note = "a link is shown only once and is not stored; ask for another, with a new idempotency key"
		return out, nil
	}
	if out.Path = "/login?code=" + string(key); s.site.URL != "" {
		out.URL = s.site.URL + out.Path
	}
	return out, nil
}
