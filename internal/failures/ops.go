package failures

import (
	"context"
	"math"
	"strconv"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
	"orchestrator/internal/tickets"
)

// Failure is a cause as results show it.
type Failure struct {
	Cause string `json:"cause"`
	// Source is what the cause was derived from.
	Source string `json:"source"`
	Count  int64  `json:"count"`
	Flaky  bool   `json:"flaky"`
	// DefaultBranch says that it has failed there.
	DefaultBranch bool      `json:"defaultBranch"`
	FirstAt       time.Time `json:"firstAt"`
	LastAt        time.Time `json:"lastAt"`
	Ticket        string    `json:"ticket,omitzero"`
	TicketClosed  bool      `json:"ticketClosed,omitzero"`
	Session       string    `json:"session,omitzero"`
	// Waiting says that its session has yet to be woken, and WaitingUntil that the hourly budget is why.
	Waiting      bool      `json:"waiting,omitzero"`
	WaitingUntil time.Time `json:"waitingUntil,omitzero"`
	// Lists leave out the tests, and the latest occurrences, which are oldest first.
	Tests       []string           `json:"tests,omitempty"`
	Occurrences []tickets.Sighting `json:"occurrences,omitempty"`

	latest int64
}

// Ops returns the failures.* operations.
func (s *Service) Ops() []*registry.Op {
	return []*registry.Op{
		registry.Define(registry.Spec{
			Name: "failures.list", Description: "Lists the causes of build failures, latest first.",
			Returns: "`{failures, cursor}`", Level: access.Viewer, Hints: registry.Read, Tool: true,
		}, s.list),
		registry.Define(registry.Spec{
			Name: "failures.get", Description: "Shows a cause of failure with its latest occurrences.",
			Returns: "`{cause, source, count, flaky, defaultBranch, firstAt, lastAt, ticket, ticketClosed, session, waiting, waitingUntil, tests, occurrences}`",
			Level:   access.Viewer, Hints: registry.Read, Tool: true,
		}, s.get),
		registry.Define(registry.Spec{
			Name: "failures.daily", Description: "Counts build failures on each of the last 30 UTC days.",
			Returns: "`{days}`, oldest first; each is `{day, count}`", Level: access.Viewer, Hints: registry.Read,
		}, s.daily),
	}
}

// ListInput is the input of failures.list.
type ListInput struct {
	registry.Repo
	Hours int `json:"hours,omitzero" jsonschema:"minimum=1,maximum=100000" jsonschema_description:"Only causes seen in the last so many hours."`
	registry.Page
}

// Listing is the result of failures.list.
type Listing struct {
	Cursor   string    `json:"cursor,omitzero"`
	Failures []Failure `json:"failures"`
}

// GetInput is the input of failures.get.
type GetInput struct {
	registry.Repo
	Cause string `json:"cause" jsonschema:"required,minLength=1,maxLength=512" jsonschema_description:"The cause, as listed."`
}

func (s *Service) show(l *ledger, key string) Failure {
	c := l.Causes[key]
	f := Failure{Cause: key, Source: c.Source, Count: c.Count, Flaky: c.Flaky, DefaultBranch: c.Default, FirstAt: c.First,
		LastAt: c.Recent[len(c.Recent)-1].At, Session: c.Session, Tests: c.Tests, Occurrences: c.Recent, latest: c.Latest}
	for parent, k := range c.Children {
		if len(k.Waiting) > 0 {
			f.Waiting, f.WaitingUntil = true, sooner(f.WaitingUntil, s.heldUntil(l, slot{key, parent}, time.Now()))
		}
	}
	return f
}

func (s *Service) addTicket(ctx context.Context, repo string, f *Failure) error {
	t, err := s.Tickets.StandingOf(ctx, repo, f.Cause)
	f.Ticket, f.TicketClosed = t.Ticket, t.Ticket != "" && !t.Open
	return err
}

// Since returns the causes that have failed from a time on, latest first.
func (s *Service) Since(ctx context.Context, repo string, since time.Time) ([]Failure, error) {
	return s.find(ctx, repo, since, math.MaxInt64, math.MaxInt)
}

// find is Since for up to limit causes whose latest failure came before a seq.
func (s *Service) find(ctx context.Context, repo string, since time.Time, before int64, limit int) ([]Failure, error) {
	found, err := aggregate.View(ctx, s.store, repourl.Key(repo), func(l *ledger) (found []Failure, _ error) {
		for _, key := range l.newestFirst() {
			if len(found) == limit {
				break
			}
			if f := s.show(l, key); f.latest < before && !f.LastAt.Before(since) {
				found = append(found, f)
			}
		}
		return found, nil
	})
	for i := 0; err == nil && i < len(found); i++ {
		err = s.addTicket(ctx, repo, &found[i])
	}
	return found, err
}

func (s *Service) list(ctx context.Context, call *registry.Call, in *ListInput) (out Listing, err error) {
	var since time.Time
	if in.Hours > 0 {
		since = time.Now().Add(-time.Duration(in.Hours) * time.Hour)
	}
	before := int64(math.MaxInt64)
	if in.Cursor != "" {
		if before, err = strconv.ParseInt(in.Cursor, 10, 64); err != nil {
			return out, fault.Invalid("cursor: %.40q is not from a page of failures; leave it out to start again", in.Cursor)
		}
	}
	found, err := s.find(ctx, in.Repo.Repo, since, before, in.Limit+1)
	if err != nil {
		return out, err
	}
	for i := range found {
		found[i].Tests, found[i].Occurrences = nil, nil
	}
	page, more := registry.Fit(call, found, in.Limit)
	if out.Failures = page; more {
		out.Cursor = strconv.FormatInt(page[len(page)-1].latest, 10)
	}
	return out, nil
}

func (s *Service) get(ctx context.Context, _ *registry.Call, in *GetInput) (Failure, error) {
	key := tidy(in.Cause)
	f, err := aggregate.View(ctx, s.store, repourl.Key(in.Repo.Repo), func(l *ledger) (Failure, error) {
		if l.Causes[key] == nil {
			return Failure{}, fault.Missing("no failure in %s has the cause %q; failures.list shows the causes", in.Repo.Repo, key)
		}
		return s.show(l, key), nil
	})
	if err == nil {
		err = s.addTicket(ctx, in.Repo.Repo, &f)
	}
	return f, err
}
