// Package drafts keeps the memos and emails that are written for a person to read. It sends nothing.
package drafts

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
	"orchestrator/internal/text"
)

const (
	// MaxBody is the limit on a draft's body, in bytes.
	MaxBody = 64 << 10
	// maxPage bounds what one listing reads from the log.
	maxPage = 100
)

// Written is a new draft. It is the only event, so its seq is the draft's number.
type Written struct {
	Kind  string `json:"kind"`
	Title string `json:"title"`
	To    string `json:"to,omitzero"`
	Body  string `json:"body"`
}

// EventType implements event.Payload.
func (*Written) EventType() string { return "draft.written" }

// Catalog lists the events of a repository's drafts.
var Catalog = event.Closed(event.Define[Written]("A draft was stored.", event.Human, event.Agent))

// Draft is a draft as results show it.
type Draft struct {
	ID        string      `json:"id"`
	Author    event.Actor `json:"author"`
	CreatedAt time.Time   `json:"createdAt"`
	Written
}

// tally is the fold. The drafts themselves stay in the log.
type tally struct{ count int64 }

func (t *tally) Apply(e event.Event)   { t.count = e.Seq }
func (*tally) Summary() aggregate.None { return aggregate.None{} }
func (*tally) Size() int               { return 64 }

func idOf(n int64) string { return fmt.Sprint("D-", n) }

func numberOf(id string) (int64, bool) {
	n, err := strconv.ParseInt(strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(id)), "D-"), 10, 64)
	return n, err == nil && n > 0
}

// Service serves the drafts of every repository.
type Service struct {
	store *aggregate.Store[*tally, aggregate.None]
}

// New adds the drafts to a set that has not been loaded yet.
func New(set *aggregate.Set) *Service {
	return &Service{aggregate.New[*tally, aggregate.None](set, aggregate.Kind[*tally]{
		Name: "drafts", Catalog: Catalog, New: func(string) *tally { return new(tally) },
	})}
}

// Ops returns drafts.write and drafts.list.
func (s *Service) Ops() []*registry.Op {
	return []*registry.Op{
		registry.Define(registry.Spec{
			Name: "drafts.write", Description: "Stores a draft for a person to read. Sends nothing.",
			Returns: "`{id, sent}`; `sent` is always false", Level: access.Operator, Tool: true,
		}, s.write),
		registry.Define(registry.Spec{
			Name: "drafts.list", Description: "Lists the repository's drafts, newest first.",
			Returns: "`{drafts, cursor}`", Level: access.Viewer, Hints: registry.Read,
		}, s.list),
	}
}

// WriteInput is the input of drafts.write.
type WriteInput struct {
	registry.Repo
	Kind  string `json:"kind,omitzero" jsonschema:"enum=memo,enum=email,default=memo" jsonschema_description:"What it is."`
	Title string `json:"title" jsonschema:"required,minLength=1,maxLength=300" jsonschema_description:"The title or subject."`
	Body  string `json:"body" jsonschema:"required,minLength=1" jsonschema_description:"The text, at most 64 KiB."`
	To    string `json:"to,omitzero" jsonschema:"maxLength=1000" jsonschema_description:"Whom it is for."`
}

// Canonicalise puts the title and the recipients on one line each, since a person may paste them into headers.
func (in *WriteInput) Canonicalise() error {
	in.Title, in.To = text.Line(in.Title, 300), text.Line(in.To, 1000)
	switch {
	case in.Title == "":
		return fault.Invalid("title: it is blank")
	case strings.TrimSpace(in.Body) == "":
		return fault.Invalid("body: it is blank")
	case len(in.Body) > MaxBody:
		return fault.TooLarge("the draft's body", len(in.Body), MaxBody)
	}
	return nil
}

// WriteResult is the result of drafts.write. Sent keeps a model from claiming otherwise.
type WriteResult struct {
	ID   string `json:"id"`
	Sent bool   `json:"sent"`
}

func (s *Service) write(ctx context.Context, call *registry.Call, in *WriteInput) (WriteResult, error) {
	plan := event.Plan{Events: []event.Payload{&Written{in.Kind, in.Title, in.To, in.Body}}}
	plan.Preview.Summary = fmt.Sprintf("Store a draft %s for a person to read; nothing is sent.", in.Kind)
	plan.Preview.Show("Title", in.Title)
	plan.Preview.Show("To", in.To)
	plan.Preview.Show("Body", in.Body)
	return aggregate.Write(ctx, s.store, repourl.Key(in.Repo.Repo), call.Intent, func(tx *aggregate.Tx[*tally]) (WriteResult, error) {
		err := tx.Do(plan)
		return WriteResult{ID: idOf(tx.State.count)}, err
	})
}

// ListInput is the input of drafts.list.
type ListInput struct {
	registry.Repo
	ID string `json:"id,omitzero" jsonschema:"maxLength=32" jsonschema_description:"Only this draft, such as D-1."`
	registry.Page
}

// Listing is the result of drafts.list.
type Listing struct {
	Cursor string  `json:"cursor,omitzero"`
	Drafts []Draft `json:"drafts"`
}

func (s *Service) list(ctx context.Context, call *registry.Call, in *ListInput) (out Listing, _ error) {
	key := repourl.Key(in.Repo.Repo)
	last, err := aggregate.View(ctx, s.store, key, func(t *tally) (int64, error) { return t.count, nil })
	if err != nil {
		return out, err
	}
	if in.ID != "" {
		n, ok := numberOf(in.ID)
		if !ok || n > last {
			return out, fault.Missing("there is no draft %q in this repository; ids look like D-1, and drafts.list shows them", in.ID)
		}
		out.Drafts, err = s.read(ctx, key, n-1, n)
		return out, err
	}
	if in.Cursor != "" {
		before, ok := numberOf(in.Cursor)
		if !ok {
			return out, fault.Invalid("cursor: %.40q is not from a page of drafts; leave it out to start again", in.Cursor)
		}
		last = min(last, before-1)
	}
	found, err := s.read(ctx, key, max(0, last-int64(min(in.Limit, maxPage))), last)
	if err != nil {
		return out, err
	}
	out.Drafts, _ = registry.Fit(call, found, in.Limit)
	if n := len(out.Drafts); int64(n) < last {
		out.Cursor = out.Drafts[n-1].ID
	}
	return out, nil
}

// read returns the drafts above after and up to last, newest first.
func (s *Service) read(ctx context.Context, key string, after, last int64) (found []Draft, _ error) {
	for after < last {
		lines, err := s.store.Events(ctx, key, after, int(last-after), 0)
		if err != nil {
			return nil, err
		}
		if len(lines) == 0 {
			return nil, fmt.Errorf("draft %s is not in the log", idOf(after+1))
		}
		for _, line := range lines {
			e, err := Catalog.Decode(line)
			if err != nil {
				return nil, err
			}
			found, after = append(found, Draft{idOf(e.Seq), e.Actor, e.TS, *e.Payload.(*Written)}), e.Seq
		}
	}
	slices.Reverse(found)
	return found, nil
}
