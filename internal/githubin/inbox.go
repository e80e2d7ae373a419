package githubin

import (
	"maps"
	"slices"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/builds"
	"orchestrator/internal/event"
)

const (
	// maxPending bounds one repository's news that the builds have yet to get.
	maxPending = 5000
	// keptKeys bounds the lanes and the pull requests that are remembered.
	keptKeys = 1024
)

var checkpoints = aggregate.Checkpoints{Version: 1, After: func(e event.Event) bool { return e.Seq%1024 == 0 }}

// inbox is the fold of what was heard of one repository. Its JSON is part of a checkpoint.
type inbox struct {
	Began   time.Time
	Polled  *Polled
	Pending []pending
	// Greens has the newest green run of each lane, and Pulls the latest state of each pull request.
	Greens map[string]heard
	Pulls  map[int64]heard
}

type pending struct {
	Seq  int64
	News *Received
}

type heard struct {
	Seq   int64
	Run   int64
	State string
	// Told says that some build was there to get the state.
	Told    bool
	Updated time.Time
}

func newInbox(string) *inbox { return &inbox{Greens: map[string]heard{}, Pulls: map[int64]heard{}} }

func (*inbox) Summary() aggregate.None { return aggregate.None{} }

func (x *inbox) Size() int { return 512*len(x.Pending) + 160*(len(x.Greens)+len(x.Pulls)) }

func (x *inbox) Apply(e event.Event) {
	switch p := e.Payload.(type) {
	case *Began:
		x.Began = p.At
	case *Polled:
		x.Polled = p
	case *Handled:
		x.Pending = slices.DeleteFunc(x.Pending, func(w pending) bool { return w.Seq == p.Seq })
	case *Received:
		x.Pending = append(x.Pending, pending{e.Seq, p})
		if r := p.Run; r != nil && r.Conclusion == "success" && r.Run >= x.Greens[r.lane()].Run {
			remember(x.Greens, r.lane(), heard{Seq: e.Seq, Run: r.Run, Updated: r.Updated})
		} else if p.Pull != nil {
			remember(x.Pulls, p.Pull.Number, heard{Seq: e.Seq, State: p.Pull.State, Told: !p.Early, Updated: p.Pull.Updated})
		}
	}
}

// remember forgets the older half of a full map.
func remember[K comparable](m map[K]heard, key K, h heard) {
	if m[key] = h; len(m) <= keptKeys {
		return
	}
	var seqs []int64
	for _, h := range m {
		seqs = append(seqs, h.Seq)
	}
	slices.Sort(seqs)
	maps.DeleteFunc(m, func(_ K, h heard) bool { return h.Seq < seqs[keptKeys/2] })
}

// admitRun returns nil for a run that is no news, given what its build has.
func (x *inbox) admitRun(r *Run, recorded builds.Mark) *Received {
	if !r.mark().After(recorded) || slices.ContainsFunc(x.Pending, func(w pending) bool {
		return w.News.Run != nil && w.News.Run.Run == r.Run && !r.mark().After(w.News.Run.mark())
	}) {
		return nil
	}
	green := x.Greens[r.lane()]
	return &Received{Run: r, Quiet: green.Run > r.Run && !green.Updated.Before(r.Updated)}
}

// admitPull returns nil for a state that is no news, given whether any build lacks it.
func (x *inbox) admitPull(p *Pull, lacked bool) *Received {
	last := x.Pulls[p.Number]
	if last.State != p.State {
		if last.State == builds.PullMerged || p.State != builds.PullMerged && p.Updated.Before(last.Updated) {
			return nil
		}
		return &Received{Pull: p, Early: !lacked}
	}
	if !lacked || slices.ContainsFunc(x.Pending, func(w pending) bool { return w.News.Pull != nil && w.News.Pull.Number == p.Number }) {
		return nil
	}
	return &Received{Pull: p, Quiet: last.Told}
}
