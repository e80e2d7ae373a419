package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/synadia-io/orbit.go/natsext"
	"github.com/tidwall/gjson"
)

const (
	// varzSubject is the system account's. No other account can learn whether a server syncs.
	varzSubject = "$SYS.REQ.SERVER.PING.VARZ"
	userSubject = "$SYS.REQ.USER.INFO"
	// clusterWait is how long after one server's answer the next may come.
	clusterWait = 250 * time.Millisecond

	remedy = "run it with the config that `orchestrator nats-config` prints"
)

// CheckDurable fails if a power cut could lose an acknowledged write to a store
// with that many replicas. A server without accounts has no way to say, and gets a warning.
func (b *Broker) CheckDurable(ctx context.Context, replicas int) error {
	if b.server != nil || replicas > 1 {
		return nil
	}
	known := false
	// Any server of a cluster may be given the one replica.
	for _, varz := range b.ask(ctx, varzSubject, b.conn.ConnectedClusterName() != "") {
		config := varz.Get("data.jetstream.config")
		if config.Exists() && !config.Get("sync_always").Bool() {
			return fmt.Errorf("the NATS server at %s (%.60q) does not sync each write, so a power cut would lose acknowledged events; "+
				"set `sync_interval: always` in its jetstream block, or use --replicas 3 on a cluster", b.url, varz.Get("server.name").Str)
		}
		known = known || config.Exists()
	}
	if known {
		return nil
	}
	if user := b.ask(ctx, userSubject, false); len(user) > 0 && user[0].Get("data.account").Str == server.DEFAULT_GLOBAL_ACCOUNT {
		slog.Warn("DURABILITY IS NOT VERIFIED: this NATS server has no accounts, so it cannot say whether it syncs. "+
			"Unless it has `sync_interval: always`, a power cut loses up to two minutes of acknowledged events; "+remedy, "url", b.url)
		return nil
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("cannot tell whether the NATS server at %s syncs each write; %s, "+
		"which sets `sync_interval: always` and lets this account import %s, or use --replicas 3 on a cluster", b.url, remedy, varzSubject))
}

// ask returns the servers' answers, which are none if this account may not ask.
func (b *Broker) ask(ctx context.Context, subject string, all bool) (answers []gjson.Result) {
	ctx, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	until := natsext.RequestManyMaxMessages(1)
	if all {
		until = natsext.RequestManyStall(clusterWait)
	}
	replies, err := natsext.RequestMany(ctx, b.conn, subject, nil, until)
	if err != nil {
		return nil
	}
	for m, err := range replies {
		if err != nil {
			break
		}
		answers = append(answers, gjson.ParseBytes(m.Data))
	}
	return answers
}

// ConfigOptions fill in ServerConfig. Each has a default.
type ConfigOptions struct {
	Listen   string // 127.0.0.1:4222
	StoreDir string // /var/lib/nats
	Password string // a new random one
}

// ServerConfig returns a nats-server config that passes CheckDurable and keeps other clients out of the log.
func ServerConfig(opts ConfigOptions) string {
	listen, password := cmp.Or(opts.Listen, "127.0.0.1:4222"), cmp.Or(opts.Password, rand.Text())
	address := url.URL{Scheme: "nats", User: url.UserPassword("orchestrator", password), Host: listen}
	return fmt.Sprintf(`# This file holds a password: keep it readable by the NATS server alone.
#
#   nats-server -c THIS_FILE
#   orchestrator serve --nats-url %s

listen: %q

jetstream {
  store_dir: %q
  # The default is every two minutes, which can lose acknowledged events.
  sync_interval: always
}

system_account: SYS

accounts {
  SYS {
    exports: [{service: %[5]q, response_type: stream, accounts: [ORCHESTRATOR]}]
  }
  # Whoever is in this account can read and write the whole log. Add no users to it.
  ORCHESTRATOR {
    jetstream: enabled
    users: [{user: orchestrator, password: %[4]q}]
    # Lets the daemon check that the server syncs.
    imports: [{service: {account: SYS, subject: %[5]q}}]
  }
}
`, &address, listen, cmp.Or(opts.StoreDir, "/var/lib/nats"), password, varzSubject)
}
