package natsface

import (
	"context"
	"math"

	"orchestrator/internal/access"
	"orchestrator/internal/gate"
	"orchestrator/internal/tokens"
)

// seat is the account of one credential. A rotated token gets a new seat, so that
// the old secret's clients can neither act nor listen as the new one's.
type seat struct {
	id         string
	credential *tokens.Credential
	// ctx ends with the credential or the face.
	ctx   context.Context
	calls *gate.Gate
	order *order
}

func getsFeeds(c *tokens.Credential) bool { return c.Principal.Level.Covers(access.Viewer) }

// seat returns a credential's seat. If it has none, assign names its account, and must be quick.
func (f *Face) seat(credential *tokens.Credential, assign func() (id string, _ error)) (*seat, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.life.Err(); err != nil {
		return nil, err
	}
	if s := f.seatOf[credential]; s != nil {
		return s, nil
	}
	id, err := assign()
	if err != nil {
		return nil, err
	}
	ctx, release := credential.Bind(f.life)
	s := &seat{id: id, credential: credential, ctx: ctx, calls: gate.New(math.MaxInt, 0), order: newOrder(f.limits.writes)}
	if getsFeeds(credential) {
		f.feeds.add(s)
	}
	f.seatOf[credential] = s
	f.seats.Store(s.id, s)
	f.watchers.Go(func() {
		defer release()
		<-ctx.Done()
		if f.life.Err() == nil {
			f.vacate(s)
		}
	})
	return s, nil
}

// seatAt returns the seat with an id, or nil.
func (f *Face) seatAt(id string) *seat {
	found, _ := f.seats.Load(id)
	s, _ := found.(*seat)
	return s
}

// vacate disconnects the clients of a credential that has ended. Its calls are
// answered first: one of them may be the rotation, with the only copy of the new secret.
func (f *Face) vacate(s *seat) {
	f.feeds.remove(s)
	s.calls.Close()
	ctx, cancel := context.WithTimeout(f.life, flushWait)
	defer cancel()
	_ = s.calls.Wait(ctx) // they go either way
	_ = f.conn.FlushTimeout(flushWait)
	f.venue.evict(s, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.seatOf, s.credential)
		f.seats.CompareAndDelete(s.id, s)
	})
}
