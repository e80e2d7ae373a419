package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"

	"orchestrator/internal/registry"
	"orchestrator/internal/text"
)

const (
	// MaxPayload leaves room above the largest request, so that one somewhat over
	// the limit gets a failure that names it and keeps its connection.
	MaxPayload = registry.MaxInput + 1<<20
	// noLimit leaves the limit to the disk. NATS would fix it at a share of what
	// is free at start-up, and so refuse writes while there is still room.
	noLimit = 1 << 60
)

// Options are those of an embedded server.
type Options struct {
	// Dir holds the store.
	Dir string
	// Listen is host:port. Port 0 picks a free one.
	Listen string
	// TLS, if set, is required of every client that comes over the network.
	TLS *tls.Config
}

// Embed starts a server that syncs every write. Clients wait at its door until Admit.
func Embed(ctx context.Context, opts Options) (*Broker, error) {
	if opts.Dir == "" {
		return nil, errors.New("the embedded NATS server needs a directory for its store")
	}
	addr, err := freeAddress(ctx, opts.Listen)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for NATS clients on %s: %w; pass --nats HOST:PORT for another address (port 0 picks a free one)", opts.Listen, err)
	}
	b := &Broker{door: newDoor()}
	b.server, err = server.NewServer(&server.Options{
		ServerName: "orchestrator", Host: addr.host, Port: addr.port, NoSigs: true, MaxPayload: MaxPayload,
		JetStream: true, StoreDir: opts.Dir, SyncAlways: true, JetStreamMaxStore: noLimit, JetStreamMaxMemory: noLimit,
		CustomClientAuthentication: b.door, TLSConfig: opts.TLS,
	})
	if err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	b.door.server = b.server
	log := &logger{masker: text.NewMasker()}
	b.server.SetLogger(log, false, false)
	// Start returns once the store is recovered and the port is open, so there is nothing to poll for.
	b.server.Start()
	if fatal := log.fatal.Load(); fatal != nil {
		b.Close()
		return nil, fmt.Errorf("start NATS on %s with its store in %s: %s", opts.Listen, opts.Dir, *fatal)
	}
	bound := *b.server.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		bound.IP = net.IPv4(127, 0, 0, 1)
	}
	if b.url = "nats://" + bound.String(); opts.TLS != nil {
		b.url = "tls://" + bound.String()
	}
	// The global account lets a plain nats-server open the same directory.
	if b.conn, err = b.Connect("log", b.server.GlobalAccount()); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

type address struct {
	host string
	port int
}

// freeAddress tries the address first, since NATS listens only after it has recovered the store.
func freeAddress(ctx context.Context, listen string) (address, error) {
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return address{}, err
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return address{}, fmt.Errorf("%q is not a port number", port)
	}
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", listen)
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return address{}, op.Err
	} else if err != nil {
		return address{}, err
	}
	if number == 0 {
		return address{host, server.RANDOM_PORT}, l.Close()
	}
	return address{host, int(number)}, l.Close()
}

// logger passes the server's warnings and errors to slog.
type logger struct {
	// masker hides a token that a client sent as its user name.
	masker *text.Masker
	fatal  atomic.Pointer[string]
}

func (*logger) Noticef(string, ...any) {}
func (*logger) Debugf(string, ...any)  {}
func (*logger) Tracef(string, ...any)  {}

func (l *logger) Warnf(format string, args ...any) {
	// MaxPayload is deliberate, and nothing that an operator could act on.
	if !strings.HasPrefix(format, "Maximum payloads over") {
		slog.Warn("NATS server", "message", l.line(format, args))
	}
}

func (l *logger) Errorf(format string, args ...any) {
	slog.Error("NATS server", "message", l.line(format, args))
}

// Fatalf is how Start reports that it gave up.
func (l *logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	l.fatal.CompareAndSwap(nil, new(l.line(format, args)))
}

func (l *logger) line(format string, args []any) string {
	return l.masker.Scrub(fmt.Sprintf(format, args...))
}
