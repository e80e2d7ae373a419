package sandbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/cluster"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
)

const (
	topic   = "sandbox"
	opWait  = "sandbox.wait"
	opReset = "sandbox.reset"
)

var lenient = jsontext.AllowInvalidUTF8(true)

// errand is a call for the daemon that has the sandbox. It has passed access, approval rules and audit where it arrived.
type errand struct {
	Op    string         `json:"op"`
	Actor event.Actor    `json:"actor"`
	Input jsontext.Value `json:"input"`
}

type outcome struct {
	Result  jsontext.Value `json:"result,omitzero"`
	Failure *fault.Error   `json:"failure,omitzero"`
}

// input is a pointer to an operation's input.
type input[In any] interface {
	*In
	repo() registry.Repo
}

func (in *StartInput) repo() registry.Repo { return in.Repo }
func (in *WaitInput) repo() registry.Repo  { return in.Repo }
func (in *ReadInput) repo() registry.Repo  { return in.Repo }
func (in *ResetInput) repo() registry.Repo { return in.Repo }

// define makes an operation whose handler runs on the daemon that has the caller's sandbox.
func define[In, Out any, P input[In]](s *Service, spec registry.Spec, handle func(context.Context, *registry.Call, *In) (Out, error)) *registry.Op {
	s.errands[spec.Name] = func(ctx context.Context, e errand) (jsontext.Value, error) {
		in, c := new(In), &registry.Call{Intent: aggregate.Intent{Actor: e.Actor}}
		if err := json.Unmarshal(e.Input, in); err != nil {
			return nil, err
		}
		b, err := s.boxOf(c, P(in).repo())
		if err != nil {
			return nil, err
		} else if s.places.of(b.name).Daemon != s.places.node.Name() {
			return nil, lost("it was removed or replaced just now")
		}
		out, err := handle(ctx, c, in)
		if err != nil {
			return nil, err
		}
		return json.Marshal(out, lenient)
	}
	return registry.Define(spec, func(ctx context.Context, c *registry.Call, in *In) (out Out, err error) {
		if s.places == nil || c.DryRun && spec.Outside {
			return handle(ctx, c, in)
		}
		line, done, err := s.find(ctx, c, spec, P(in).repo())
		if err != nil {
			return out, err
		} else if line == nil {
			return handle(ctx, c, in)
		}
		e := errand{Op: spec.Name, Actor: c.Intent.Actor}
		if e.Input, err = json.Marshal(in, lenient); err == nil && spec.Outside {
			err = proceed(c, func(dry *registry.Call) error { _, err := handle(ctx, dry, in); return err })
		}
		var result jsontext.Value
		if err == nil {
			result, err = send(ctx, line, e)
		}
		if err = done(err); err != nil {
			return out, err
		}
		return out, json.Unmarshal(result, &out)
	})
}

// find returns a line to the daemon that has the sandbox, or nil if it is here. Done ends the call, and explains its failure.
func (s *Service) find(ctx context.Context, c *registry.Call, spec registry.Spec, repo registry.Repo) (_ *cluster.Line, done func(error) error, _ error) {
	p := s.places
	if err := p.set.Sync(ctx); err != nil {
		return nil, nil, err
	}
	b, err := s.boxOf(c, repo)
	if err != nil {
		return nil, nil, err
	}
	for {
		at, err := p.settle(ctx, b.name)
		if err != nil || at.Daemon == p.node.Name() {
			return nil, nil, err
		}
		release := func() {}
		if spec.Name != opWait { // so that calls sent in order arrive in order
			if release, err = s.lock(ctx, b.name); err != nil {
				return nil, nil, err
			}
		}
		line, err := p.node.Dial(ctx, at.Daemon, topic)
		if err == nil {
			return line, func(err error) error {
				defer release()
				line.Close()
				return p.explain(ctx, spec, b.name, at, err)
			}, nil
		}
		err = p.explain(ctx, spec, b.name, at, err)
		if release(); spec.Name != opReset || !fault.HasCode(err, CodeSandboxLost) { // a reset asks for a fresh one anyway
			return nil, nil, err
		}
	}
}

func (p *places) explain(ctx context.Context, spec registry.Spec, name string, at place, err error) error {
	switch {
	case errors.Is(err, cluster.ErrGone):
		if err := p.vacate(ctx, name, at); err != nil {
			return err
		}
		return lost("daemon " + at.Daemon + ", which had it, is gone")
	case errors.Is(err, cluster.ErrCutOff):
		return registry.CutOff(spec.Outside, "was cut off from the daemon that has the sandbox")
	case errors.Is(err, cluster.ErrBusy):
		return fault.Overloaded("the daemon that has the sandbox has too many calls; try again shortly")
	}
	return err
}

func lost(why string) error {
	return fault.Refused("the sandbox was lost, with its files and commands: %s; the next call starts a fresh one", why).WithCode(CodeSandboxLost)
}

// proceed takes a write's preview from a dry run here, and passes it through the call's own checks.
func proceed(c *registry.Call, run func(dry *registry.Call) error) error {
	var plan event.Proposal
	planned := errors.New("planned")
	err := run(&registry.Call{DryRun: true, Intent: aggregate.Intent{Actor: c.Intent.Actor,
		Check: func(p event.Proposal) error { plan = p; return planned }}})
	if !errors.Is(err, planned) {
		return err
	}
	return c.Proceed(plan)
}

func send(ctx context.Context, line *cluster.Line, e errand) (jsontext.Value, error) {
	data, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	if data, err = line.Call(ctx, data); err != nil {
		return nil, err
	}
	var o outcome
	if err := json.Unmarshal(data, &o); err != nil {
		return nil, err
	} else if o.Failure != nil {
		return nil, o.Failure
	}
	return o.Result, nil
}

// answer runs another daemon's errand.
func (s *Service) answer(ctx context.Context, question []byte) []byte {
	result, err := s.runErrand(ctx, question)
	o := outcome{Result: result}
	if err != nil {
		if o.Failure = fault.From(err); o.Failure.Kind == fault.Internal && ctx.Err() == nil {
			slog.Error("another daemon's sandbox call failed", "err", s.masker.Mask(err.Error()))
		}
	}
	data, _ := json.Marshal(o, lenient) // the result is JSON already
	return data
}

func (s *Service) runErrand(ctx context.Context, question []byte) (jsontext.Value, error) {
	var e errand
	if err := json.Unmarshal(question, &e); err != nil {
		return nil, err
	}
	run := s.errands[e.Op]
	if run == nil {
		return nil, fmt.Errorf("this version has no %.80q", e.Op)
	}
	if err := s.places.node.Fence(ctx); err != nil {
		return nil, err
	}
	if err := s.places.set.Sync(ctx); err != nil {
		return nil, err
	}
	return run(ctx, e)
}
