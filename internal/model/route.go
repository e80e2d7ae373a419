package model

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"orchestrator/internal/chat"
	"orchestrator/internal/modelerr"
)

// Completer is a Client or a Pool.
type Completer interface {
	Complete(context.Context, Request, Watcher) (chat.Reply, error)
}

// Route is the models that may do a task, in the order that they are tried. It has at least one.
type Route struct {
	Task   string
	Client Completer
	Models []chat.Model
}

// From returns the route with m in front.
func (r Route) From(m chat.Model) Route {
	r.Models = append([]chat.Model{m}, slices.DeleteFunc(slices.Clone(r.Models), m.Is)...)
	return r
}

// Answer is how a route ended, whether or not with a reply.
type Answer struct {
	// Reply has a Substitute if it is not from the route's first model.
	chat.Reply
	// Last is the call that ended the route, and Earlier are those that failed before it.
	Last    chat.Attempt
	Earlier []chat.Attempt
}

// Complete tries each model until one replies. Request makes the request for a
// model, less its Model field. The error is ctx's if it ended, and otherwise a *modelerr.Error.
func (r Route) Complete(ctx context.Context, request func(chat.Model) Request, w Watcher) (a Answer, err error) {
	var reasons []string
	var worst *modelerr.Error
	for i, m := range r.Models {
		if i > 0 {
			slog.Warn("a model failed, so the next one is tried", "task", r.Task, "model", a.Last.Model, "next", m.Name, "error", err)
			a.Earlier = append(a.Earlier, a.Last)
		}
		req := request(m)
		req.Model, req.Task = m, r.Task
		a.Reply, err = r.Client.Complete(ctx, req, w)
		a.Last = chat.Attempt{Task: r.Task, Model: cmp.Or(a.Substitute, &m).Name}
		if err == nil {
			if i > 0 {
				a.Substitute = cmp.Or(a.Substitute, &m)
			}
			return a, nil
		}
		a.Last.Failure = FailureOf(err)
		failure, ok := errors.AsType[*modelerr.Error](err)
		if !ok {
			return a, err
		}
		// Only a turn can be compacted. For other tasks, the next model may have the room.
		if len(r.Models) == 1 || failure.Overflow && r.Task == chat.TaskTurn {
			return a, err
		}
		// A failure that may pass decides the kind, since a later try may then succeed.
		if reasons = append(reasons, m.Name+": "+failure.Message); worst == nil || !worst.Kind.Passes() && failure.Kind.Passes() {
			worst = failure
		}
	}
	return a, &modelerr.Error{Kind: worst.Kind, RetryAfter: worst.RetryAfter, Message: "every model of the route failed. " + strings.Join(reasons, "; ")}
}

// FailureOf names how a call failed, as chat.Attempt has it. It is empty for nil.
func FailureOf(err error) string {
	switch failure, ok := errors.AsType[*modelerr.Error](err); {
	case err == nil:
		return ""
	case ok && failure.Overflow:
		return chat.Overflowed
	case ok:
		return string(failure.Kind)
	case errors.Is(err, context.DeadlineExceeded):
		return chat.TimedOut
	}
	return chat.Cancelled
}

// Always is the request of a task whose words do not depend on the model.
func Always(r Request) func(chat.Model) Request { return func(chat.Model) Request { return r } }
