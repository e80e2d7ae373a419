package natsface

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"

	"orchestrator/internal/broker"
	"orchestrator/internal/fault"
	"orchestrator/internal/gate"
	"orchestrator/internal/tokens"
)

const (
	// replyGrace is how long an ended token's clients stay, deaf and mute, since another daemon may owe one a reply.
	replyGrace = time.Second
	// maxKnocking bounds the clients whose tokens are being checked.
	maxKnocking = 1024

	seatsTopic = "seats"
	// tellWait is how long a new client waits for the other daemons to learn of its seat. One that is later follows the chart.
	tellWait = broker.AuthWait / 4
)

// pool seats clients in the accounts that existing servers have in their config.
// The daemons agree on who sits where through the chart.
type pool struct {
	face   *Face
	size   int
	chart  *chart
	resign func(context.Context)

	door     *nats.Subscription
	knocking *gate.Gate
	claiming sync.Mutex
	// changed and strays wake the goroutines that read the chart and disconnect clients.
	changed, strays chan struct{}

	// batch is the messages that were waiting when receive last synced, and so share that.
	batch struct {
		from   *nats.Subscription
		last   int64
		err    error
		looked bool
	}
}

func newPool(f *Face, size int) *pool {
	return &pool{face: f, size: size, knocking: gate.New(maxKnocking, 0), changed: make(chan struct{}, 1), strays: make(chan struct{}, 1)}
}

func (p *pool) connect(name string) (*nats.Conn, error) { return p.face.cfg.Broker.Another(name) }

func (p *pool) open(ctx context.Context) (err error) {
	f := p.face
	if p.chart, err = openChart(ctx, f.cfg.Broker.Conn(), f.cfg.Replicas); err != nil {
		return err
	}
	f.cfg.Node.Serve(seatsTopic, func(ctx context.Context, _ []byte) ([]byte, error) { return nil, p.refresh(ctx) })
	if err := broker.Settle(ctx, func() error { return p.refresh(ctx) }); err != nil {
		return err
	}
	stop, err := p.chart.watch(ctx, func() { nudge(p.changed) })
	if err != nil {
		return err
	}
	f.watchers.Go(func() { defer stop(); p.attend(p.changed, "read the NATS seats", p.refresh) })
	f.watchers.Go(func() { p.attend(p.strays, "disconnect the NATS clients of ended tokens", p.sweep) })
	nudge(p.strays) // a token may have ended while no daemon ran
	if p.door, err = f.conn.QueueSubscribe(broker.CalloutSubject, daemons, p.knock); err != nil {
		return err
	}
	if err := f.conn.FlushTimeout(flushWait); err != nil {
		return err
	}
	// One daemon takes all the calls, since the servers would deal a client's out at random, and so lose their order.
	p.resign, err = f.cfg.Node.Volunteer(ctx, f.take)
	return err
}

// shut leaves new clients and calls to the other daemons.
func (p *pool) shut(ctx context.Context) {
	p.resign(ctx)
	_ = errors.Join(p.door.Drain(), p.face.take(false)) // they fail only on a closed connection
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// attend runs job after each nudge, until it succeeds.
func (p *pool) attend(nudges chan struct{}, what string, job func(context.Context) error) {
	for ctx := p.face.life; ; {
		select {
		case <-nudges:
		case <-ctx.Done():
			return
		}
		pace := backoff.NewExponentialBackOff(backoff.WithMaxInterval(5*time.Second), backoff.WithMaxElapsedTime(0))
		_ = backoff.RetryNotify(func() error { return job(ctx) }, backoff.WithContext(pace, ctx), // it fails only when the face ends
			func(err error, _ time.Duration) { slog.Warn("cannot "+what+" yet", "error", err) })
	}
}

// read returns the chart, once this daemon knows the tokens in it.
func (p *pool) read(ctx context.Context) (seating, error) {
	s, err := p.chart.read(ctx)
	if err != nil {
		return s, err
	}
	return s, p.face.cfg.Sync(ctx)
}

// refresh takes in the seats that other daemons gave out. An old chart does no harm, since a valid credential never moves.
func (p *pool) refresh(ctx context.Context) error {
	s, err := p.read(ctx)
	if err != nil {
		return err
	}
	for i, h := range s.holders {
		if credential, err := p.face.cfg.Tokens.ByHash(h.Credential); err == nil {
			if _, err := p.seat(credential, i); err != nil {
				return err
			}
		}
	}
	return nil
}

func seatID(index int) string { return strconv.Itoa(index + 1) }

func (p *pool) seat(credential *tokens.Credential, index int) (*seat, error) {
	return p.face.seat(credential, func() (string, error) { return seatID(index), nil })
}

func (p *pool) knock(m *nats.Msg) {
	f := p.face
	// The lock keeps Drain from waiting for the goroutines while one is added.
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.life.Err() != nil || p.knocking.Enter(0) != nil {
		return // the server turns the client away
	}
	f.watchers.Go(func() {
		defer p.knocking.Leave(0)
		ctx, cancel := context.WithTimeout(f.life, broker.AuthWait)
		defer cancel()
		err := f.cfg.Broker.Vouch(m, func(token string) (string, string, error) { return p.admit(ctx, token) })
		if err != nil && !fault.HasCode(err, fault.CodeUnauthenticated) && f.life.Err() == nil {
			slog.Error("cannot let a NATS client in", "error", err)
		}
	})
}

func (p *pool) admit(ctx context.Context, token string) (name, id string, _ error) {
	f := p.face
	if err := f.cfg.Sync(ctx); err != nil {
		return "", "", err
	}
	credential, err := f.cfg.Tokens.Verify(token)
	if err != nil {
		return "", "", err
	}
	f.mu.Lock()
	s := f.seatOf[credential]
	f.mu.Unlock()
	if s == nil {
		if s, err = p.claim(ctx, credential); err != nil {
			return "", "", err
		}
		// Each daemon publishes its own items, so the feeds are whole only once all know the seat.
		ctx, cancel := context.WithTimeout(ctx, tellWait)
		defer cancel()
		f.cfg.Node.Prompt(ctx, seatsTopic)
	}
	return credential.Principal.Name, s.id, credential.Err()
}

func (p *pool) claim(ctx context.Context, credential *tokens.Credential) (*seat, error) {
	p.claiming.Lock()
	defer p.claiming.Unlock()
	valid := func(hash string) bool { _, err := p.face.cfg.Tokens.ByHash(hash); return err == nil }
	for {
		s, err := p.read(ctx)
		if err != nil {
			return nil, err
		}
		hash := credential.Principal.Credential
		if i := slices.IndexFunc(s.holders, func(h holder) bool { return h.Credential == hash }); i >= 0 {
			return p.seat(credential, i)
		}
		i, changed := s.give(hash, p.size, time.Now(), valid, p.deserted(ctx))
		if changed {
			if err = p.chart.write(ctx, s); errors.Is(err, errOvertaken) {
				continue
			} else if err != nil {
				return nil, err
			}
		}
		if i < 0 {
			return nil, errFull(credential.Principal.Name, p.size)
		}
		return p.seat(credential, i)
	}
}

// deserted returns a test of whether every server says that a seat has no clients. It asks at most once.
func (p *pool) deserted(ctx context.Context) func(index int) bool {
	ask := sync.OnceValues(func() ([]broker.Client, bool) {
		clients, answered := p.face.cfg.Broker.Clients(ctx)
		return clients, answered >= p.face.cfg.Broker.Servers(ctx)
	})
	return func(index int) bool {
		clients, all := ask()
		return all && !slices.ContainsFunc(clients, func(c broker.Client) bool { return c.Seat == seatID(index) })
	}
}

// occupant first syncs, so that a call sees all that was acknowledged before it was sent.
func (p *pool) occupant(id string, from *nats.Subscription) (*seat, error) {
	f, b := p.face, &p.batch
	// Both counts include the message in hand, and neither fails before the last is handled.
	if nth, _ := from.Delivered(); from != b.from || nth <= 0 || nth > b.last {
		waiting, _, _ := from.Pending()
		b.from, b.last, b.looked = from, nth+int64(waiting)-1, false
		b.err = f.cfg.Sync(f.life)
	}
	if b.err == nil && !b.looked && f.seatAt(id) == nil {
		b.looked = true
		if err := p.refresh(f.life); err != nil {
			b.err = fault.Unavailable(err)
		}
	}
	s := f.seatAt(id)
	if s == nil {
		nudge(p.strays)
	}
	return s, b.err
}

func (p *pool) evict(_ *seat, forget func()) {
	// The second sweep is for a client that was on its way in.
	for _, wait := range []time.Duration{replyGrace, broker.AuthWait} {
		select {
		case <-time.After(wait):
		case <-p.face.life.Done():
			return
		}
		forget()
		nudge(p.strays)
	}
}

// sweep disconnects the clients in seats that no valid credential holds.
func (p *pool) sweep(ctx context.Context) error {
	clients, answered := p.face.cfg.Broker.Clients(ctx)
	if answered == 0 {
		return errors.New("no server listed its clients")
	}
	// After the listing, so that the seat of each client in it is known.
	if err := p.refresh(ctx); err != nil {
		return err
	}
	var errs []error
	for _, c := range clients {
		if p.face.seatAt(c.Seat) == nil {
			errs = append(errs, p.face.cfg.Broker.Kick(ctx, c))
		}
	}
	return errors.Join(errs...)
}

// listening cannot see subscriptions, so the servers drop what nobody wants.
func (p *pool) listening() bool { return p.face.feeds.seated() }

// subscribed keeps a daemon that was cut off from publishing to a seat that has changed hands.
func (p *pool) subscribed(string) bool { return p.face.cfg.Node.Leased() }
