package broker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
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
	for _, varz := range b.askAll(ctx, varzSubject, nil) {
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
	if user := b.ask(ctx, userSubject, nil, false); len(user) > 0 && user[0].Get("data.account").Str == server.DEFAULT_GLOBAL_ACCOUNT {
		slog.Warn("DURABILITY IS NOT VERIFIED: this NATS server has no accounts, so it cannot say whether it syncs. "+
			"Unless it has `sync_interval: always`, a power cut loses up to two minutes of acknowledged events; "+remedy, "url", b.url)
		return nil
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("cannot tell whether the NATS server at %s syncs each write; %s, "+
		"which sets `sync_interval: always` and lets this account import %s, or use --replicas 3 on a cluster", b.url, remedy, varzSubject))
}

func (b *Broker) askAll(ctx context.Context, subject string, question []byte) []gjson.Result {
	return b.ask(ctx, subject, question, b.conn.ConnectedClusterName() != "")
}

// ask returns the servers' answers, which are none if this account may not ask.
func (b *Broker) ask(ctx context.Context, subject string, question []byte, all bool) (answers []gjson.Result) {
	ctx, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	until := natsext.RequestManyMaxMessages(1)
	if all {
		until = natsext.RequestManyStall(clusterWait)
	}
	replies, err := natsext.RequestMany(ctx, b.conn, subject, question, until)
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
