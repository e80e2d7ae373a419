package natsface

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"orchestrator/internal/broker"
	"orchestrator/internal/tokens"
)

var clientPermissions = &server.Permissions{Publish: &server.SubjectPermission{Allow: []string{broker.PublicPrefix + ">"}}}

// embedded makes seats on the daemon's own server, as clients come.
type embedded struct {
	face   *Face
	server *server.Server
	// The server mirrors each subscription to a feed into feeds. That account has no
	// other use, so its count of subscriptions says whether anyone is listening.
	calls, feeds *server.Account
	idle         int
	lastSeat     int // guarded by face.mu
}

func newEmbedded(f *Face) (_ *embedded, err error) {
	e := &embedded{face: f, server: f.cfg.Broker.Server()}
	if e.calls, err = e.server.RegisterAccount("calls"); err != nil {
		return nil, err
	}
	if e.feeds, err = e.server.RegisterAccount("feeds"); err != nil {
		return nil, err
	}
	const calls = broker.CallPrefix + ">"
	return e, errors.Join(e.calls.AddServiceExport(calls, nil), e.calls.SetServiceExportResponseThreshold(calls, broker.ReplyWindow),
		e.feeds.AddStreamExport(broker.FeedPrefix+">", nil))
}

func (e *embedded) connect(name string) (*nats.Conn, error) {
	account, err := e.server.LookupAccount(name)
	if err != nil {
		return nil, err
	}
	return e.face.cfg.Broker.Connect(name, account)
}

func (e *embedded) open(context.Context) error {
	e.idle = e.feeds.TotalSubs()
	if err := e.face.take(true); err != nil {
		return err
	}
	e.face.cfg.Broker.Admit(e.admit)
	return nil
}

// shut leaves the subscription, since no other daemon could tell a late caller that this one is stopping.
func (*embedded) shut(context.Context) {}

func (e *embedded) admit(c server.ClientAuthentication) bool {
	credential, err := e.face.cfg.Tokens.Verify(c.GetOpts().Token)
	if err != nil {
		return false
	}
	var account *server.Account
	s, err := e.face.seat(credential, func() (string, error) { return e.register(credential) })
	if err == nil {
		account, err = e.server.LookupAccount(s.id)
	}
	if err != nil {
		if e.face.life.Err() == nil {
			slog.Error("cannot make a NATS account", "principal", credential.Principal.Name, "error", err)
		}
		// Its token is good, so it gets no verdict that would stop it reconnecting.
		_ = e.server.DisconnectClientByID(c.GetID())
		return false
	}
	c.RegisterUser(&server.User{Username: credential.Principal.Name, Account: account, Permissions: clientPermissions})
	// Checked again now that it is in the account, or a revocation in between would miss it.
	return credential.Err() == nil
}

func (e *embedded) register(credential *tokens.Credential) (id string, _ error) {
	e.lastSeat++
	id = credential.Principal.Name + ":" + strconv.Itoa(e.lastSeat)
	account, err := e.server.RegisterAccount(id)
	if err != nil {
		return "", err
	}
	if err = account.AddServiceImport(e.calls, broker.PublicPrefix+">", broker.CallPrefix+id+".>"); err == nil && getsFeeds(credential) {
		err = account.AddMappedStreamImport(e.feeds, broker.FeedPrefix+id+".>", broker.PublicFeedPrefix+">")
	}
	return id, err
}

func (e *embedded) occupant(id string, _ *nats.Subscription) (*seat, error) {
	return e.face.seatAt(id), nil
}

func (e *embedded) evict(s *seat, forget func()) {
	defer forget()
	clients, err := e.server.Connz(&server.ConnzOptions{Account: s.id, Limit: math.MaxInt32})
	if err != nil {
		slog.Error("cannot list the NATS clients of an ended token", "principal", s.credential.Principal.Name, "error", err)
		return
	}
	for _, c := range clients.Conns {
		_ = e.server.DisconnectClientByID(c.Cid) // fails only if it has gone already
	}
}

func (e *embedded) listening() bool                { return e.feeds.TotalSubs() > e.idle }
func (e *embedded) subscribed(subject string) bool { return e.feeds.SubscriptionInterest(subject) }
