// Package broker provides the NATS server that holds the log: an embedded one,
// or a connection to one that exists.
package broker

import (
	"log/slog"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Broker is a NATS server with JetStream.
type Broker struct {
	conn *nats.Conn
	url  string
	// server and door are nil unless the server is embedded.
	server *server.Server
	door   *door
	close  sync.Once
	// connect and password are set unless it is.
	connect  func(name string) (*nats.Conn, error)
	password string
}

// Conn is the log's connection. Other traffic on it would delay commits.
func (b *Broker) Conn() *nats.Conn { return b.conn }

// URL is where clients reach the server. It has no credentials.
func (b *Broker) URL() string { return b.url }

// Server returns the embedded server, or nil.
func (b *Broker) Server() *server.Server { return b.server }

// Close closes the connection, and returns once an embedded server has stopped.
func (b *Broker) Close() {
	b.close.Do(func() {
		if b.conn != nil {
			b.conn.Close()
		}
		if b.server != nil {
			close(b.door.closing)
			b.server.Shutdown()
			b.server.WaitForShutdown()
		}
	})
}

// lasting are the options of a connection that the daemon cannot do without.
func lasting(name string) []nats.Option {
	return []nats.Option{
		nats.Name("orchestrator " + name), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.NoEcho(), nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			slog.Warn("lost the connection to NATS; reconnecting", "connection", name, "error", err)
		}),
		nats.ReconnectHandler(func(*nats.Conn) { slog.Info("reconnected to NATS", "connection", name) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			slog.Error("NATS reported an error", "connection", name, "error", err)
		}),
		nats.ReconnectWait(reconnectWait),
	}
}
