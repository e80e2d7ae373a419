package demo

import (
	"context"
	"fmt"

	"github.com/tidwall/gjson"

	"orchestrator/internal/builds"
	"orchestrator/internal/client"
	"orchestrator/internal/session"
)

// Counts is what the daemon holds at the end of the story.
type Counts struct {
	Tickets       int           `json:"tickets"`
	AbortRequests int           `json:"abortRequests"`
	BuildStatus   builds.Status `json:"buildStatus"`
}

func (c Counts) String() string {
	return fmt.Sprintf("%d tickets, %d abort requests and a build that is %s", c.Tickets, c.AbortRequests, c.BuildStatus)
}

// tally works out from the agent's calls what the counts should be, whatever a model chose to do.
type tally struct {
	tickets map[string]bool
	aborts  map[string]bool   // by call: whether it succeeded
	held    map[string]string // approval -> call
}

func (t *tally) note(item client.Item) {
	switch p := item.Event.Payload.(type) {
	case *session.StepCompleted:
		for _, c := range p.Calls {
			if c.Tool == "builds.control" && gjson.Get(c.Arguments, "action").Str == string(builds.Abort) {
				t.aborts[c.Key] = false
			}
		}
	case *session.ApprovalRequested:
		t.held[p.ID] = p.Call
	case *session.ApprovalAnswered:
		if p.Input != nil && gjson.GetBytes(p.Input, "action").Str != string(builds.Abort) { // edited in the console
			delete(t.aborts, t.held[p.ID])
		}
	case *session.ToolCompleted:
		if _, isAbort := t.aborts[p.Call]; isAbort {
			t.aborts[p.Call] = p.OK
		} else if p.OK && p.Tool == "tickets.create" {
			t.tickets[gjson.GetBytes(p.Result, "ticket.id").String()] = true
		}
	}
}

func (t *tally) expected() Counts {
	want := Counts{Tickets: len(t.tickets), BuildStatus: builds.Done}
	for _, succeeded := range t.aborts {
		if succeeded {
			want.AbortRequests, want.BuildStatus = want.AbortRequests+1, builds.Aborted
		}
	}
	return want
}

// call runs an operation on the demo's repository.
func (s *stage) call(ctx context.Context, op string, input client.Input) (gjson.Result, error) {
	result, err := client.Call[struct{}](ctx, s.client, op, input.With("repo", s.repo.URL))
	return gjson.ParseBytes(result.JSON), err
}

// tickets returns those of every state.
func (s *stage) tickets(ctx context.Context) (all []gjson.Result, _ error) {
	board, err := s.call(ctx, "tickets.list", client.Input{})
	for _, state := range board.Get("states").Array() {
		page, err := s.call(ctx, "tickets.list", client.Input{"state": state.Str})
		if err != nil {
			return nil, err
		}
		all = append(all, page.Get("tickets").Array()...)
	}
	return all, err
}

func (s *stage) count(ctx context.Context) (c Counts, err error) {
	get := func(op string, input client.Input, path string) gjson.Result {
		var result gjson.Result
		if err == nil {
			result, err = s.call(ctx, op, input)
		}
		return result.Get(path)
	}
	tickets, err := s.tickets(ctx)
	c.Tickets = len(tickets)
	for _, kind := range get("builds.events", client.Input{"slug": slug, "limit": 1000}, "events.#.type").Array() {
		if kind.Str == builds.Abort.EventType() {
			c.AbortRequests++
		}
	}
	c.BuildStatus = builds.Status(get("builds.get", client.Input{"slug": slug}, "status").Str)
	return c, err
}
