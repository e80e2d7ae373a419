package daemon

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"orchestrator/internal/broker"
	"orchestrator/internal/cluster"
	"orchestrator/internal/config"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/httpface"
)

// join makes the daemon one of however many use an existing server, and fits the log's options to that.
func (d *Daemon) join(ctx context.Context, nats *broker.Broker, dir *dataDir, o Options, log *eventlog.Options) (err error) {
	if err := nats.CheckReplicas(ctx, o.Replicas); err != nil {
		return err
	}
	name, err := dir.daemonName()
	if err != nil {
		return err
	}
	host, _ := os.Hostname() // only for people
	info := cluster.Info{Host: host, URL: o.doors.url, Version: o.Version, Started: time.Now().UTC(), Config: configDigest(o.Config)}
	if d.node, err = cluster.Join(ctx, nats.Conn(), cluster.Options{Name: name, Info: info, Replicas: o.Replicas}); err != nil {
		return err
	}
	d.onStop(d.node.Leave)
	log.Daemon, log.Fence = name, d.node.Fence
	// A request to a server that has died gets no answer, and the next may reach its successor.
	log.AckWait, log.Patience = 2*time.Second, 15*time.Second
	return nil
}

// configDigest covers what decides whether a call is held and how much may be spent. Paths and addresses may differ by host.
func configDigest(cfg *config.Config) string {
	o := cfg.Orchestrator
	rules := []any{o.Approvals, o.ApprovalTimeout, o.Wake, o.MaxSteps, o.MaxWakeTurnsPerHour, o.MaxTokensPerDay, o.MaxCostPerDay}
	for _, repo := range cfg.Repos {
		rules = append(rules, repo.URL, repo.Mode, repo.Approvals == nil, repo.Approvals)
	}
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendln(nil, rules...)))
}

const wakesTopic = "wakes"

func (a *app) wireCluster(_ context.Context, o Options) error {
	if a.node != nil || o.describing {
		a.registry.Add(a.clusterStatusOp())
	}
	if a.node == nil {
		return nil
	}
	a.shareFeed()
	a.jobs = append(a.jobs, a.tokens.KeepAdmin)
	a.waker.Elsewhere = func(ctx context.Context, pos uint64) error {
		_, err := a.node.AskLead(ctx, wakesTopic, strconv.AppendUint(nil, pos, 10))
		return err
	}
	a.node.Serve(wakesTopic, func(ctx context.Context, question []byte) ([]byte, error) {
		pos, err := strconv.ParseUint(string(question), 10, 64)
		if err != nil {
			return nil, err
		}
		return nil, a.waker.Await(ctx, pos)
	})
	return nil
}

// leading makes a job wait until this daemon is the one that runs it.
func (a *app) leading(job func(context.Context)) func(context.Context) {
	if a.node == nil {
		return job
	}
	return func(ctx context.Context) {
		for a.node.AwaitLead(ctx) == nil && ctx.Err() == nil {
			if a.set.Sync(ctx) == nil {
				job(ctx)
				return
			}
		}
	}
}

// fresh lets a request see all that any daemon has acknowledged, a new or revoked token too.
func (a *app) fresh(face *httpface.Face) http.Handler {
	if a.node == nil {
		return face
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// These must answer while the store is down.
		if path := r.URL.Path; path != "/healthz" && path != "/readyz" && path != "/metrics" && !strings.HasPrefix(path, "/debug/") {
			if err := a.set.Sync(r.Context()); err != nil {
				face.Fallible(func(http.ResponseWriter, *http.Request) error { return err }).ServeHTTP(w, r)
				return
			}
		}
		face.ServeHTTP(w, r)
	})
}
