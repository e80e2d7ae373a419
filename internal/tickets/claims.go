package tickets

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/repourl"
)

// Claim ties a ticket to the one build that is working on it, until Release.
type Claim struct {
	Ticket, Build string
	// Spec is the ticket's text as it was when claimed.
	Spec string

	seq int64
}

// Backlog is a repository's work.
type Backlog struct {
	// Claims are in the order that they were made.
	Claims []Claim
	// Ready has the ids of the tickets that can be claimed, oldest first.
	Ready []string
}

func (t *ticket) spec() string { return strings.TrimSpace(t.title+"\n\n"+t.body) + "\n" }

func (b *board) claimable(t *ticket) bool {
	_, claimed := b.claims[t.number]
	return t.role == Ready && !claimed && !t.unvouched() && !t.waitsAbroad() && !slices.ContainsFunc(t.blockedBy, func(n Number) bool { return b.at(n).role != Done })
}

func (b *board) backlog() (out Backlog) {
	out.Claims = slices.SortedFunc(maps.Values(b.claims), func(a, b Claim) int { return cmp.Compare(a.seq, b.seq) })
	for _, n := range slices.Sorted(maps.Keys(b.ready)) {
		if b.claimable(b.at(n)) {
			out.Ready = append(out.Ready, b.id(n))
		}
	}
	return out
}

// OnChange registers f, before the set is loaded, for each change to a repository's tickets. It must not block.
func (s *Service) OnChange(repo string, f func()) {
	key := repourl.Key(repo)
	observe := func(c aggregate.Commit[aggregate.None]) {
		if c.ID == key {
			f()
		}
	}
	s.store.Observe(observe)
	s.mirrors.Observe(observe)
}

// Backlog returns what is claimed and what could be.
func (s *Service) Backlog(ctx context.Context, repo string) (Backlog, error) {
	return aggregate.View(ctx, s.storeOf(repo), repourl.Key(repo), func(b *board) (Backlog, error) { return b.backlog(), nil })
}

// Spec returns a ticket's present text.
func (s *Service) Spec(ctx context.Context, repo, id string) (string, error) {
	if err := s.refresh(ctx, repo, id); err != nil {
		return "", err
	}
	return aggregate.View(ctx, s.storeOf(repo), repourl.Key(repo), func(b *board) (string, error) {
		t, err := b.find(id)
		if err != nil {
			return "", err
		} else if t.unvouched() {
			return "", fault.Refused("the author of %s is not a collaborator, and its present text has not been released; give the new spec in body", b.id(t.number))
		}
		return t.spec(), nil
	})
}

// Claim moves a ticket to doing for a build. It returns false if the ticket is not, or no longer, free to be built.
func (s *Service) Claim(ctx context.Context, repo, id, build string) (c Claim, ok bool, _ error) {
	if err := s.refresh(ctx, repo, id); err != nil {
		return c, false, err
	}
	err := s.change(ctx, repo, id, func(tx *aggregate.Tx[*board], t *ticket) {
		if ok = tx.State.claimable(t); ok {
			tx.Emit(event.Daemon, &Claimed{t.number, build}, &Moved{t.number, Doing})
			c = tx.State.claims[t.number]
		}
	})
	return c, ok && err == nil, err
}

// Settle moves a claimed ticket to done if its work was merged, and else back to
// triage, unless somebody has moved it on since. It is safe to repeat.
func (s *Service) Settle(ctx context.Context, repo string, c Claim, merged bool) error {
	return s.change(ctx, repo, c.Ticket, func(tx *aggregate.Tx[*board], t *ticket) {
		switch {
		case tx.State.claims[t.number].Build != c.Build:
		case merged && t.role != Done:
			tx.Emit(event.Daemon, &Moved{t.number, Done})
		case !merged && t.role == Doing:
			tx.Emit(event.Daemon, &Moved{t.number, Triage})
		}
	})
}

// Release ends a claim, after which the ticket can be built again. It is safe to repeat.
func (s *Service) Release(ctx context.Context, repo string, c Claim) error {
	return s.change(ctx, repo, c.Ticket, func(tx *aggregate.Tx[*board], t *ticket) {
		if tx.State.claims[t.number].Build == c.Build {
			tx.Emit(event.Daemon, &Released{t.number, c.Build})
		}
	})
}

func (s *Service) change(ctx context.Context, repo, id string, decide func(*aggregate.Tx[*board], *ticket)) error {
	defer s.Nudge(repo) // a tracker is owed the move
	return s.storeOf(repo).Update(ctx, repourl.Key(repo), func(tx *aggregate.Tx[*board]) error {
		t, err := tx.State.find(id)
		if t == nil { // one that is gone may still have a claim to end
			return err
		}
		decide(tx, t)
		return nil
	})
}
