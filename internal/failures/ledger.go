package failures

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/session"
	"orchestrator/internal/tickets"
)

const (
	keptOccurrences = 20
	// keptCauses bounds the causes; those that were seen longest ago are forgotten.
	keptCauses = 5000
	// keptKeys bounds the commits and the builds that are remembered, and keptPerCommit the results of one commit.
	keptKeys, keptPerCommit = 2048, 128
)

var checkpoints = aggregate.Checkpoints{Version: 2, After: func(e event.Event) bool { return e.Seq%4096 == 0 }}

// ledger is the fold of one repository's failures. Its JSON is part of a checkpoint.
type ledger struct {
	// Position is the latest in the log that an event here came from.
	Position uint64
	Causes   map[string]*cause
	Commits  latest[results]
	Builds   latest[lastFailure]
	// Diverted has the wakes that were assigned, by wakeKey, so that a repeat does not reach the parent.
	Diverted latest[bool]
	// Queue has the children that wakes are waiting for, oldest first.
	Queue []slot
	// Starts are when each parent's children of the last hour began, and DefaultStarts those for the default branch.
	Starts, DefaultStarts map[string][]time.Time
}

type slot struct{ Cause, Parent string }

type cause struct {
	Source string
	Tests  []string
	// After is the seq before the first failure, which keeps the numbers of its tally unique.
	After, Count   int64
	Latest         int64 // the seq of the latest failure
	First          time.Time
	Recent         []tickets.Sighting // replaced, and never changed
	Days           []Day              // the latest that had a failure, oldest first
	Default, Flaky bool
	Children       map[string]*child // by parent
	Session        string            // the child that was woken last
}

type child struct {
	Session    string
	Generation int
	Commit     string
	Default    bool
	Closure    int64
	Waiting    []*session.WakeQueued
}

// results are what passed and failed on one commit.
type results struct {
	Passed []string
	Failed []failedPhase
}

type failedPhase struct{ Phase, Cause string }

type lastFailure struct {
	Cause string
	Seq   int64
	Setup bool
}

// latest is a map that forgets its oldest keys.
type latest[V any] struct {
	Values map[string]V
	Order  []string
}

func (l *latest[V]) put(key string, v V) {
	if l.Values == nil {
		l.Values = map[string]V{}
	}
	if _, known := l.Values[key]; !known {
		l.Order = append(l.Order, key)
	}
	if l.Values[key] = v; len(l.Order) > keptKeys {
		delete(l.Values, l.Order[0])
		l.Order = l.Order[1:]
	}
}

func newLedger(string) *ledger {
	return &ledger{Causes: map[string]*cause{}, Starts: map[string][]time.Time{}, DefaultStarts: map[string][]time.Time{}}
}

type summary struct {
	Waiting int `json:"waiting,omitzero"`
}

func (l *ledger) Summary() summary { return summary{len(l.Queue)} }

func (l *ledger) Size() int {
	return 2048*len(l.Causes) + 4096*len(l.Queue) + 256*(len(l.Commits.Order)+len(l.Builds.Order)+len(l.Diverted.Order))
}

func wakeKey(parent string, w *session.WakeQueued) string {
	return fmt.Sprint(parent, " ", w.Position, " ", w.Event.Seq)
}

func (l *ledger) child(at slot) *child {
	if c := l.Causes[at.Cause]; c != nil {
		return c.Children[at.Parent]
	}
	return nil
}

func (l *ledger) Apply(e event.Event) {
	switch p := e.Payload.(type) {
	case *Recorded:
		l.record(p, e.Seq)
	case *Passed:
		l.Position = p.Position
		key := trial(p.Commit, p.Command)
		r := l.Commits.Values[key]
		r.Passed = include(r.Passed, p.Phase)
		l.judge(key, r)
	case *Assigned:
		l.assign(p)
	case *Handed:
		l.hand(p, e.TS)
	}
}

func include[T comparable](all []T, one T) []T {
	if slices.Contains(all, one) {
		return all
	}
	return append(all[max(0, len(all)-keptPerCommit+1):], one)
}

func (l *ledger) record(p *Recorded, seq int64) {
	c := l.Causes[p.Cause]
	if c == nil {
		l.forget()
		c = &cause{Source: p.Source, Tests: p.Tests, After: seq - 1, First: p.Seen.At, Children: map[string]*child{}}
		l.Causes[p.Cause] = c
	}
	l.Position, c.Latest, c.Count, c.Default = p.Position, seq, c.Count+1, c.Default || p.Default
	c.Recent = slices.Concat(c.Recent[max(0, len(c.Recent)-keptOccurrences+1):], []tickets.Sighting{p.Seen})
	c.Days = counted(c.Days, p.Seen.At)
	l.Builds.put(p.Seen.Build, lastFailure{p.Cause, p.Seq, p.Setup})
	if p.Seen.Commit != "" {
		key := trial(p.Seen.Commit, p.Command)
		r := l.Commits.Values[key]
		r.Failed = include(r.Failed, failedPhase{p.Seen.Phase, p.Cause})
		l.judge(key, r)
	}
}

// trial keys the results of a commit. That one command passes says nothing of another.
func trial(commit string, command uint32) string {
	if command == 0 {
		return commit
	}
	return fmt.Sprint(commit, " ", command)
}

// judge marks the causes that failed in a phase which also passed on the commit.
func (l *ledger) judge(commit string, r results) {
	l.Commits.put(commit, r)
	for _, f := range r.Failed {
		if c := l.Causes[f.Cause]; c != nil && (slices.Contains(r.Passed, f.Phase) || slices.Contains(r.Passed, "")) {
			c.Flaky = true
		}
	}
}

// newestFirst lists the causes by their latest failure.
func (l *ledger) newestFirst() []string {
	return slices.SortedFunc(maps.Keys(l.Causes), func(a, b string) int { return cmp.Compare(l.Causes[b].Latest, l.Causes[a].Latest) })
}

func (l *ledger) forget() {
	if len(l.Causes) < keptCauses {
		return
	}
	for _, key := range l.newestFirst()[keptCauses/2:] {
		if !l.Causes[key].waiting() {
			delete(l.Causes, key)
		}
	}
}

func (c *cause) waiting() bool {
	for _, k := range c.Children {
		if len(k.Waiting) > 0 {
			return true
		}
	}
	return false
}

func (l *ledger) assign(p *Assigned) {
	at := slot{p.Cause, p.Parent}
	k := cmp.Or(l.child(at), &child{})
	if len(k.Waiting) == 0 {
		l.Queue = append(l.Queue, at)
	}
	k.Commit, k.Default, k.Closure = cmp.Or(p.Commit, k.Commit), k.Default || p.Default, max(k.Closure, p.Closure)
	k.Waiting = append(k.Waiting, p.Wake)
	l.Causes[p.Cause].Children[p.Parent], l.Position = k, p.Wake.Position
	l.Diverted.put(wakeKey(p.Parent, p.Wake), true)
}

func (l *ledger) hand(p *Handed, now time.Time) {
	at := slot{p.Cause, p.Parent}
	k := l.child(at)
	if k.Waiting = wakesAfter(k.Waiting, p.Through); len(k.Waiting) == 0 {
		l.Queue = slices.DeleteFunc(l.Queue, func(s slot) bool { return s == at })
	}
	if p.Session == "" {
		return
	}
	if p.Session != k.Session {
		l.Starts[p.Parent] = started(l.Starts[p.Parent], now)
		if k.Default {
			l.DefaultStarts[p.Parent] = started(l.DefaultStarts[p.Parent], now)
		}
	}
	k.Session, k.Generation, l.Causes[p.Cause].Session = p.Session, p.Generation, p.Session
}

func started(starts []time.Time, now time.Time) []time.Time {
	return append(slices.DeleteFunc(starts, func(t time.Time) bool { return now.Sub(t) >= time.Hour }), now)
}

func wakesAfter(all []*session.WakeQueued, position uint64) []*session.WakeQueued {
	return slices.DeleteFunc(slices.Clone(all), func(w *session.WakeQueued) bool { return w.Position <= position })
}

// nextStart is when a child may start, given the most in an hour. Zero is no wait.
// Other branches cannot use up the default branch's allowance.
func (l *ledger) nextStart(at slot, most int, now time.Time) time.Time {
	starts := l.Starts[at.Parent]
	if l.child(at).Default {
		starts = l.DefaultStarts[at.Parent]
	}
	if most > 0 && len(starts) >= most {
		if at := starts[len(starts)-most].Add(time.Hour); at.After(now) {
			return at
		}
	}
	return time.Time{}
}
