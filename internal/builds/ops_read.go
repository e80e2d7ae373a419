package builds

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
)

// ListInput is the input of builds.list.
type ListInput struct {
	registry.Repo
	Scope string `json:"scope,omitzero" jsonschema:"enum=active,enum=queued,enum=all,default=active" jsonschema_description:"Which builds. Active is running, paused or blocked; all includes finished ones."`
	registry.Page
}

// ListResult is the result of builds.list.
type ListResult struct {
	Cursor string `json:"cursor,omitzero"`
	Builds []Row  `json:"builds"`
}

var scopes = map[string]func(Status) bool{
	"active": Status.Active,
	"queued": func(s Status) bool { return s == Queued },
	"all":    func(Status) bool { return true },
}

func (s *Service) list(_ context.Context, call *registry.Call, in *ListInput) (ListResult, error) {
	rows, err := s.index.list(in.Repo.Repo, in.Cursor, in.Limit+1, scopes[in.Scope])
	page, more := registry.Fit(call, rows, in.Limit)
	if more {
		return ListResult{page[len(page)-1].Slug, page}, err
	}
	return ListResult{Builds: page}, err
}

func (s *Service) get(ctx context.Context, _ *registry.Call, in *Ref) (Detail, error) {
	return view(ctx, s, in, func(b *Build) (Detail, error) { return b.detail(time.Now()), nil })
}

// EventsInput is the input of builds.events.
type EventsInput struct {
	Ref
	Cursor      int64 `json:"cursor,omitzero" jsonschema:"minimum=0" jsonschema_description:"Return the events after this seq: the cursor of the reply before."`
	Limit       int   `json:"limit,omitzero" jsonschema:"minimum=1,maximum=1000,default=100" jsonschema_description:"The most events to return."`
	WaitSeconds int   `json:"waitSeconds,omitzero" jsonschema:"minimum=0,maximum=30" jsonschema_description:"How long to wait if there is no such event yet."`
}

// EventsResult is the result of builds.events.
type EventsResult struct {
	Cursor int64 `json:"cursor"`
	// More says that there are events after the cursor already.
	More bool `json:"more,omitzero"`
	// Events are each an event.Stored with a "build" field.
	Events []jsontext.Value `json:"events"`
}

func (s *Service) events(ctx context.Context, call *registry.Call, in *EventsInput) (EventsResult, error) {
	out := EventsResult{Cursor: in.Cursor}
	last, err := view(ctx, s, &in.Ref, func(b *Build) (int64, error) { return b.seq, nil })
	if err != nil {
		return out, err
	}
	if in.Cursor > last {
		return out, fault.Invalid("cursor: %d is past the last event of build %s, which is %d", in.Cursor, in.Slug, last)
	}
	// A reporter's own reports are hidden from it, and do not end its wait.
	deadline := time.Now().Add(time.Duration(in.WaitSeconds) * time.Second)
	for {
		lines, err := s.store.Events(ctx, in.id(), out.Cursor, in.Limit, time.Until(deadline))
		if err != nil || len(lines) == 0 {
			return out, err
		}
		var shown []jsontext.Value
		for _, line := range lines {
			if kind := gjson.GetBytes(line, "type").Str; call.Caller.Level != access.Reporter || Catalog.Lists(kind) && kind != typeExpired && kind != typeDeleted {
				shown = append(shown, aggregate.Label(line, "build", in.Slug))
			}
		}
		out.Cursor += int64(len(lines))
		page, cut := registry.Fit(call, shown, in.Limit)
		if cut {
			out.Cursor = gjson.GetBytes(page[len(page)-1], "seq").Int()
		}
		out.Events, out.More = page, cut || out.Cursor < last
		if len(page) > 0 || !out.More && !time.Now().Before(deadline) {
			return out, nil
		}
	}
}
