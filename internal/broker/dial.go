package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"orchestrator/internal/eventlog"
)

const (
	// MaxReplicas is JetStream's limit.
	MaxReplicas = 5

	reconnectWait = 250 * time.Millisecond
	// askWait is how long a question to the server may go unanswered.
	askWait = 2 * time.Second
	// AuthWait is how long a server with the printed config waits for a daemon to vouch for a client.
	AuthWait = 2 * time.Second
	// electionWait is how long a new stream may take to get a leader.
	electionWait = 20 * time.Second
	// minPayload is what the largest commit needs.
	minPayload = 1 << 20
)

// Dial connects to an existing server or cluster, once that can hold a store, and reconnects for ever.
func Dial(ctx context.Context, r Remote) (*Broker, error) {
	shown, user, err := r.addresses()
	if err != nil {
		return nil, err
	}
	options, err := r.options(user != nil)
	if err != nil {
		return nil, err
	}
	// A wrong password is refused only after AuthWait.
	options = append(options, nats.PingInterval(10*time.Second), nats.Timeout(AuthWait+AuthWait/4))
	b := &Broker{url: shown, password: r.Password, connect: func(name string) (*nats.Conn, error) {
		return nats.Connect(r.URL, append(lasting(name), options...)...)
	}}
	if password, ok := user.Password(); ok {
		b.password = password
	}
	if err := patiently(ctx, r.Wait, func() error { return b.reach(ctx) }); err != nil {
		return nil, err
	}
	return b, nil
}

// patiently tries again for as long as the error is not permanent and wait allows.
func patiently(ctx context.Context, wait time.Duration, try func() error) error {
	var once sync.Once
	// To backoff, zero means for ever.
	pace := backoff.NewExponentialBackOff(backoff.WithInitialInterval(50*time.Millisecond), backoff.WithMaxInterval(reconnectWait), backoff.WithMaxElapsedTime(max(wait, 1)))
	return backoff.RetryNotify(try, backoff.WithContext(pace, ctx), func(err error, _ time.Duration) {
		once.Do(func() { slog.Info("waiting for NATS", "limit", wait, "why", err) })
	})
}

func (b *Broker) reach(ctx context.Context) (err error) {
	if b.conn, err = b.connect("log"); err != nil {
		return b.explain(err)
	}
	if err = b.checkFeatures(ctx); err == nil {
		return nil
	}
	b.conn.Close()
	if err = fmt.Errorf("the NATS server at %s cannot hold the store: %w", b.url, err); !electing(err) {
		return backoff.Permanent(err)
	}
	return err
}

// explain says why a connection failed. The error is permanent unless the server may be starting.
func (b *Broker) explain(err error) error {
	refusal := func(format string, args ...any) error {
		return backoff.Permanent(fmt.Errorf("the NATS server at %s %w", b.url, fmt.Errorf(format, args...)))
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, nats.ErrAuthorization), strings.Contains(err.Error(), "Authentication Timeout"):
		return refusal("refused the credentials; set %s or %s, or pass --nats-creds or --nats-nkey", PasswordVariable, TokenVariable)
	case untrusted:
		return refusal("has a certificate that is not trusted: %w; pass its authority with --nats-ca, and use a host name that it lists", err)
	case errors.Is(err, nats.ErrSecureConnWanted):
		return refusal("does not offer TLS, which tls://, --nats-ca and --nats-cert require")
	case op != nil && op.Op == "remote error":
		return refusal("ended the TLS handshake: %w; pass a client certificate that it trusts with --nats-cert and --nats-key", err)
	}
	return fmt.Errorf("cannot connect to the NATS server at %s: %w; start it, or leave out --nats-url to use the embedded one", b.url, err)
}

// electing reports whether an error is how a cluster, or a stream in it, answers while it has no leader.
func electing(err error) bool {
	api, _ := errors.AsType[*jetstream.APIError](err)
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) ||
		api != nil && api.Code == http.StatusServiceUnavailable && api.ErrorCode == clusterNotAvailable
}

// JetStream's error codes.
const (
	noPeers               = 10005
	clusterNotAvailable   = 10008
	insufficientResources = 10023
)

func (b *Broker) checkFeatures(ctx context.Context) error {
	js, err := jetstream.New(b.conn)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	info, err := js.AccountInfo(ctx)
	switch {
	case electing(err):
		return fmt.Errorf("its JetStream has no leader (%w); a cluster needs more than half of its servers running", err)
	case err != nil:
		return fmt.Errorf("%w; turn JetStream on for this account, as `orchestrator nats-config` does", err)
	case info.API.Level < 2: // atomic batches
		return fmt.Errorf("it is version %s, and 2.12 or later is needed", b.conn.ConnectedServerVersion())
	case b.conn.MaxPayload() < minPayload:
		return fmt.Errorf("its max_payload is %d bytes; set it to 1MB or more", b.conn.MaxPayload())
	}
	return nil
}

// OpenLog opens the store, which other daemons may be creating at this moment.
func (b *Broker) OpenLog(ctx context.Context, options eventlog.Options) (log *eventlog.Log, err error) {
	err = Settle(ctx, func() (err error) {
		log, err = eventlog.Open(ctx, b.conn, options)
		return err
	})
	return log, ExplainReplicas(err, options.Replicas)
}

// Settle runs open, which creates streams or finds them, until those have leaders.
func Settle(ctx context.Context, open func() error) error {
	return patiently(ctx, electionWait, func() error {
		err := open()
		if err == nil || electing(err) || errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return err
		}
		return backoff.Permanent(err)
	})
}

// CheckReplicas fails at once if the servers say that there are too few of them, running or not.
func (b *Broker) CheckReplicas(ctx context.Context, replicas int) error {
	if replicas > 1 {
		if n := b.Servers(ctx); n < replicas {
			return fmt.Errorf("--replicas %d needs a NATS cluster of that many servers, and this has %d", replicas, n)
		}
	}
	return nil
}

// ExplainReplicas names --replicas if that is why a stream could not be made.
func ExplainReplicas(err error, replicas int) error {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok && replicas > 1 && (api.ErrorCode == noPeers || api.ErrorCode == insufficientResources) {
		return fmt.Errorf("--replicas %d needs that many NATS servers running, each with room for the store: %w", replicas, err)
	}
	return err
}
