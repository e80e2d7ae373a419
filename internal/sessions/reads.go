package sessions

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
)

func (s *Service) get(ctx context.Context, c *registry.Call, in *waitInput) (session.View, error) {
	return s.settled(ctx, c, in.Session, 0, in.Wait)
}

type eventsInput struct {
	Target
	Cursor      int64 `json:"cursor,omitzero" jsonschema:"minimum=0" jsonschema_description:"The last seq already read."`
	Limit       int   `json:"limit,omitzero" jsonschema:"minimum=1,maximum=1000,default=100" jsonschema_description:"The most events to return."`
	WaitSeconds int   `json:"waitSeconds,omitzero" jsonschema:"minimum=0,maximum=300" jsonschema_description:"Hold the reply for up to this long, until there is an event after the cursor."`
}

// Events is a page of a session's log.
type Events struct {
	Events []jsontext.Value `json:"events"`
	Cursor int64            `json:"cursor"`
}

func (s *Service) events(ctx context.Context, c *registry.Call, in *eventsInput) (Events, error) {
	if _, err := s.readable(ctx, c, in.Session); err != nil {
		return Events{}, err
	}
	c.Committed()
	lines, err := s.store.Events(ctx, in.Session, in.Cursor, in.Limit, Wait{in.WaitSeconds}.duration())
	for i, line := range lines {
		lines[i] = aggregate.Label(line, "session", in.Session)
	}
	return Events{lines, in.Cursor + int64(len(lines))}, err
}

type listInput struct {
	registry.OptionalRepo
	Status  string `json:"status,omitzero" jsonschema:"enum=idle,enum=running,enum=suspended,enum=archived" jsonschema_description:"Only sessions with this status."`
	Prefix  string `json:"prefix,omitzero" jsonschema:"maxLength=64" jsonschema_description:"Only sessions whose id starts with this."`
	Parent  string `json:"parent,omitzero" jsonschema:"maxLength=64" jsonschema_description:"Only the children of this session."`
	Stopped bool   `json:"stopped,omitzero" jsonschema_description:"Only sessions that a failure, a budget or a restore has stopped."`
	registry.Page
}

// Entry is a session in a list. It comes from the index, so it has none of the conversation.
type Entry struct {
	ID       string         `json:"id"`
	Repo     string         `json:"repo"`
	Title    string         `json:"title"`
	Operator string         `json:"operator"`
	Parent   string         `json:"parent,omitzero"`
	Status   session.Status `json:"status"`
	Seq      int64          `json:"seq"`
	Wake     []string       `json:"wake"`
	Usage    session.Usage  `json:"usage"`
	// Pending is read from the logs of those sessions that have any.
	Pending   []session.PendingApproval `json:"pendingApprovals"`
	CreatedAt time.Time                 `json:"createdAt"`
	UpdatedAt time.Time                 `json:"updatedAt"`
	// Stopped is "restore", "budget", or the kind of failure that ended the latest turn.
	Stopped string `json:"stopped,omitzero"`
}

// List is a page of sessions.
type List struct {
	Sessions []Entry `json:"sessions"`
	Cursor   string  `json:"cursor,omitzero"`
}

// place orders sessions, newest first.
type place struct {
	created int64
	id      string
}

func (p place) compare(q place) int {
	if p.created != q.created {
		return cmp.Compare(q.created, p.created)
	}
	return strings.Compare(q.id, p.id)
}

func (s *Service) list(ctx context.Context, c *registry.Call, in *listInput) (out List, _ error) {
	after := place{created: math.MaxInt64}
	if in.Cursor != "" {
		created, id, _ := strings.Cut(in.Cursor, ".")
		var err error
		if after.created, err = strconv.ParseInt(created, 10, 64); err != nil || id == "" {
			return out, fault.Invalid("cursor: %.40q did not come from sessions.list", in.Cursor)
		}
		after.id = id
	}
	page := firsts[place]{limit: in.Limit, compare: place.compare}
	for id, h := range s.store.Heads {
		m, at := &h.Summary, place{h.Summary.Created, id}
		if (in.Repo == "" || in.Repo == m.Repo) && (in.Status == "" || in.Status == string(m.Status)) &&
			(!in.Stopped || m.Stopped() != "") && (in.Parent == "" || in.Parent == m.Parent) && strings.HasPrefix(id, in.Prefix) && c.Caller.Sees(m.Repo) && at.compare(after) > 0 {
			page.add(at)
		}
	}
	places, more := page.result()
	var waiting []string
	for _, at := range places {
		h, _ := s.store.Head(at.id)
		m := h.Summary
		if len(m.Approvals) > 0 {
			waiting = append(waiting, at.id)
		}
		out.Sessions = append(out.Sessions, Entry{at.id, m.Repo, m.Title, m.Operator, m.Parent, m.Status, m.Seq, m.Globs, m.Usage, nil,
			time.UnixMilli(m.Created).UTC(), time.UnixMilli(m.Updated).UTC(), m.Stopped()})
		if more {
			out.Cursor = fmt.Sprintf("%d.%s", at.created, at.id)
		}
	}
	pending, err := s.pendingOf(ctx, waiting)
	for i := range out.Sessions {
		out.Sessions[i].Pending = pending[out.Sessions[i].ID].PendingApprovals
	}
	return out, err
}

// firsts keeps the first few of many items without sorting them all.
type firsts[T any] struct {
	limit   int
	compare func(a, b T) int
	items   []T
	seen    int
	trimmed bool
}

func (f *firsts[T]) add(item T) {
	if f.seen++; f.trimmed && f.compare(item, f.items[f.limit-1]) > 0 {
		return
	}
	if f.items = append(f.items, item); len(f.items) >= 2*f.limit {
		f.items, f.trimmed = f.result()
	}
}

func (f *firsts[T]) result() (items []T, more bool) {
	slices.SortFunc(f.items, f.compare)
	return f.items[:min(len(f.items), f.limit)], f.seen > f.limit
}
