package natsface

import (
	"context"
	"log/slog"
	"math"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"

	"orchestrator/internal/access"
	"orchestrator/internal/gate"
	"orchestrator/internal/tokens"
)

const (
	publicPrefix = "orch."
	inPrefix     = "in."
)

// seat is the account of one credential. A rotated token gets a new seat, so that
// the old secret's clients can neither act nor listen as the new one's.
type seat struct {
	id         string
	credential *tokens.Credential
	account    *server.Account
	// ctx ends with the credential or the face.
	ctx   context.Context
	calls *gate.Gate
	order *order
}

var clientPermissions = &server.Permissions{Publish: &server.SubjectPermission{Allow: []string{publicPrefix + ">"}}}

func (f *Face) admit(c server.ClientAuthentication) bool {
	credential, err := f.cfg.Tokens.Verify(c.GetOpts().Token)
	if err != nil {
		return false
	}
	s, err := f.seat(credential)
	if err != nil {
		if f.life.Err() == nil {
			slog.Error("cannot make a NATS account", "principal", credential.Principal.Name, "error", err)
		}
		// Its token is good, so it gets no verdict that would stop it reconnecting.
		_ = f.server.DisconnectClientByID(c.GetID())
		return false
	}
	c.RegisterUser(&server.User{Username: credential.Principal.Name, Account: s.account, Permissions: clientPermissions})
	// Checked again now that it is in the account, or a revocation in between would miss it.
	return credential.Err() == nil
}

func (f *Face) seat(credential *tokens.Credential) (*seat, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.life.Err(); err != nil {
		return nil, err
	}
	if s := f.seatOf[credential]; s != nil {
		return s, nil
	}
	f.lastSeat++
	s := &seat{id: credential.Principal.Name + ":" + strconv.Itoa(f.lastSeat), credential: credential,
		calls: gate.New(math.MaxInt, 0), order: newOrder(f.limits.writes)}
	var err error
	if s.account, err = f.server.RegisterAccount(s.id); err != nil {
		return nil, err
	}
	if err := s.account.AddServiceImport(f.account, publicPrefix+">", inPrefix+s.id+".>"); err != nil {
		return nil, err
	}
	if credential.Principal.Level.Covers(access.Viewer) {
		if err := f.feeds.add(s); err != nil {
			return nil, err
		}
	}
	ctx, release := credential.Bind(f.life)
	s.ctx = ctx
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

// vacate disconnects the clients of a credential that has ended. Its calls are
// answered first: one of them may be the rotation, with the only copy of the new secret.
func (f *Face) vacate(s *seat) {
	f.feeds.remove(s)
	s.calls.Close()
	ctx, cancel := context.WithTimeout(f.life, flushWait)
	defer cancel()
	_ = s.calls.Wait(ctx) // they go either way
	_ = f.conn.FlushTimeout(flushWait)

	clients, err := f.server.Connz(&server.ConnzOptions{Account: s.id, Limit: math.MaxInt32})
	if err != nil {
		slog.Error("cannot list the NATS clients of an ended token", "principal", s.credential.Principal.Name, "error", err)
		return
	}
	for _, c := range clients.Conns {
		_ = f.server.DisconnectClientByID(c.Cid) // fails only if it has gone already
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.seatOf, s.credential)
	f.seats.Delete(s.id)
}
