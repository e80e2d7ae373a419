// Package verifiers checks the results of tools against the rules of the config.
package verifiers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/config"
	"orchestrator/internal/event"
	"orchestrator/internal/registry"
	"orchestrator/internal/scripts"
)

// Set is the configured verifiers, in the order that they run.
type Set struct{ all []verifier }

type verifier struct {
	config.Verifier
	check func(context.Context, *subject) finding
}

// subject is one call under check.
type subject struct {
	op            *registry.Op
	input, result jsontext.Value
	// unmasked is for patterns and schemas, which quote nothing. A command gets result.
	unmasked jsontext.Value
	read     func() reading
}

type finding struct {
	outcome event.Outcome
	// reason never quotes the result. remark is a command's own words, which may.
	reason, remark string
}

var passed = finding{outcome: event.Pass}

// New compiles the verifiers and finds their programs. It starts nothing.
func New(configured []config.Verifier, host scripts.Host) (*Set, error) {
	s, shared := new(Set), newPool()
	for _, c := range configured {
		v := verifier{Verifier: c}
		var err error
		switch {
		case c.Schema != "":
			v.check, err = schemaCheck(c)
		case len(c.Command) > 0:
			v.check, err = commandCheck(c, host, shared)
		default:
			v.check, err = patternCheck(c)
		}
		if err != nil {
			return nil, fmt.Errorf("verifier %s: %w", c.Name, err)
		}
		s.all = append(s.all, v)
	}
	slices.SortStableFunc(s.all, func(a, b verifier) int { return cmp.Compare(a.Order, b.Order) })
	return s, nil
}

func failed(c config.Verifier, reason string) finding {
	return finding{outcome: event.Outcome(c.Outcome), reason: cmp.Or(c.Message, reason)}
}

func (s *Set) of(op *registry.Op) (list []*verifier) {
	for i := range s.all {
		v := &s.all[i]
		covers := slices.ContainsFunc(v.Tools, func(name string) bool {
			return name == config.EveryTool && op.Tool || strings.EqualFold(name, op.Name)
		})
		if covers && !slices.ContainsFunc(list, func(earlier *verifier) bool { return earlier.Name == v.Name }) {
			list = append(list, v)
		}
	}
	return list
}

// Of names an operation's verifiers, in the order that they run.
func (s *Set) Of(op *registry.Op) (names []string) {
	for _, v := range s.of(op) {
		names = append(names, v.Name)
	}
	return names
}

// Verify runs an operation's verifiers, up to the first that blocks.
func (s *Set) Verify(ctx context.Context, op *registry.Op, input, result, unmasked jsontext.Value) (verdicts []event.Verdict) {
	if unmasked == nil {
		unmasked = result
	}
	call := &subject{op, input, result, unmasked, sync.OnceValue(func() reading { return read(unmasked) })}
	var remarks []string
	for _, v := range s.of(op) {
		f := v.check(ctx, call)
		verdicts, remarks = append(verdicts, event.Verdict{Verifier: v.Name, Outcome: f.outcome, Message: f.reason}), append(remarks, f.remark)
		if f.outcome == event.Block {
			return verdicts
		}
	}
	// Only now is it known that the result, and so any quote of it, may be shown.
	for i, remark := range remarks {
		verdicts[i].Message = cmp.Or(remark, verdicts[i].Message)
	}
	return verdicts
}
