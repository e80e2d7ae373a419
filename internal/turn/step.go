package turn

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/chat"
	"orchestrator/internal/event"
	"orchestrator/internal/feed"
	"orchestrator/internal/model"
	"orchestrator/internal/modelerr"
	"orchestrator/internal/session"
	"orchestrator/internal/text"
)

// maxModelText bounds a reply's text and each call's arguments, since every
// later request carries them.
const maxModelText = 256 << 10

// step calls the model. The reply's leading reads run before it is stored, so
// that they share its commit.
func (w *worker) step() (outcome, error) {
	if w.overflowed != nil { // and there is nothing left to compact
		return w.fail(*w.overflowed), nil //nolint:nilerr // the outcome records the failure
	}
	if err := w.e.prompts.fill(w.ctx, &w.request, w.pin); err != nil {
		return nil, err
	}
	live := &live{w: w, stream: w.e.Masker.Stream(), speech: w.e.Feed.Speak(w.repo, w.id)}
	defer live.speech.End()
	route := w.e.Turns
	if len(route.Models) == 1 { // the pinned model takes its place
		route.Models = nil
	}
	reply, err := w.ask(route.From(w.pin.Model), model.Always(w.request), live)
	if err != nil {
		live.Reset()
		failure, ok := errors.AsType[*modelerr.Error](err)
		if !ok || w.interrupted() {
			return nil, err
		}
		if failure.Overflow && w.overflows < maxOverflows {
			w.overflows, w.overflowed = w.overflows+1, failure
			return record(), nil
		}
		return w.fail(*failure), nil
	}
	w.overflows = 0
	live.send(feed.Delta, live.stream.Flush())

	step := w.stepOf(reply)
	calls := make([]session.Call, len(step.Calls))
	for i, c := range step.Calls {
		calls[i].Call = c
	}
	// If this fails the step is still stored, and its calls are assessed again.
	followers, _ := w.assess(calls)
	return record(append([]event.Payload{step}, followers...)...), nil
}

func (w *worker) fail(failure modelerr.Error) outcome {
	w.overflows, w.overflowed, failure.Message = 0, nil, w.e.Masker.Scrub(failure.Message)
	slog.Warn("a turn failed", "session", w.id, "kind", failure.Kind, "error", failure.Message)
	charge := w.charge()
	return func(s *session.State) []event.Payload {
		return s.FailModel(failure, charge, w.through, time.Now())
	}
}

// ask calls a route's models, and keeps the calls for the next charge.
func (w *worker) ask(route model.Route, request func(chat.Model) model.Request, watcher model.Watcher) (chat.Reply, error) {
	a, err := route.Complete(w.traced(), request, watcher)
	w.tried = append(append(w.tried, a.Earlier...), a.Last)
	return a.Reply, err
}

// charge accounts for the latest call, and for the failed ones before it, which so need no commit of their own.
func (w *worker) charge() session.Charge {
	earlier, last := w.tried[:len(w.tried)-1], w.tried[len(w.tried)-1]
	if w.tried = nil; len(earlier) == 0 {
		earlier = nil // as it will be when read back
	}
	return session.Charge{Model: last.Model, Build: w.build, Failure: last.Failure, Attempts: earlier}
}

// stepOf makes a reply fit to store: clean, masked, bounded, and with our own keys.
func (w *worker) stepOf(reply chat.Reply) *session.StepCompleted {
	mask := w.e.Masker
	step := &session.StepCompleted{Turn: w.turn, Text: mask.Scrub(reply.Text), Calls: reply.Calls,
		Usage: reply.Usage, Through: w.through, Echo: reply.Echo, Truncated: reply.Truncated, Charge: w.charge(), Substitute: reply.Substitute}
	if len(step.Text) > maxModelText {
		step.Text, step.Truncated = text.Cut(step.Text, maxModelText)+fmt.Sprintf("\n[cut from %d bytes]", len(step.Text)), true
	}
	if step.Echo != nil {
		step.Echo.Fields = maskOpaque(mask, step.Echo.Fields)
	}
	for i := range step.Calls {
		c := &step.Calls[i]
		c.Key, c.Extra = newID(w.id), maskOpaque(mask, c.Extra)
		if name, ok := w.e.prompts.byWireName[c.Tool]; ok {
			c.Tool = name
		} else {
			c.Tool = text.Line(mask.Scrub(c.Tool), 64)
		}
		switch arguments := jsontext.Value(c.Arguments); {
		case len(arguments) > maxModelText:
			c.Arguments, c.Dropped = "{}", len(arguments)
		case strings.TrimSpace(c.Arguments) == "":
			c.Arguments = "{}"
		case arguments.IsValid():
			c.Arguments = string(mask.ScrubJSON(arguments))
		default:
			c.Arguments = mask.Scrub(c.Arguments)
		}
	}
	return step
}

// maskOpaque masks provider fields without cleaning them, which would break their
// signatures. It also gives them the spelling that they will have when read back.
func maskOpaque(mask *text.Masker, v jsontext.Value) jsontext.Value {
	if len(v) == 0 {
		return nil
	}
	stored, err := json.Marshal(jsontext.Value(mask.Mask(string(v))))
	if err != nil {
		return nil
	}
	return stored
}

// live relays the model's text to whoever is watching the session.
type live struct {
	w      *worker
	stream *text.Stream
	speech *feed.Speech
	shown  bool
}

func (l *live) Text(delta string) { l.send(feed.Delta, l.stream.Write(delta)) }

func (l *live) Reset() {
	if l.stream = l.w.e.Masker.Stream(); l.shown {
		l.send(feed.Reset, "")
	}
}

func (l *live) send(kind, s string) {
	if kind == feed.Delta && s == "" {
		return
	}
	l.shown = kind == feed.Delta
	l.speech.Say(feed.Live{Session: l.w.id, Turn: l.w.turn, Type: kind, Text: s})
}
