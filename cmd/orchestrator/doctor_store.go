package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/broker"
	"orchestrator/internal/client"
	"orchestrator/internal/daemon"
	"orchestrator/internal/fault"
	"orchestrator/internal/render"
	"orchestrator/internal/verify"
)

// showProgress prints at most a line a second, and none for a small store.
func (a *app) showProgress() func(verify.Progress) {
	shown := time.Now()
	return func(p verify.Progress) {
		if time.Since(shown) >= time.Second {
			shown = time.Now()
			a.log.Linef(render.Dim, "%s the store: position %d of %d", p.Stage, p.Done, p.Total)
		}
	}
}

// verifyStore goes to the server if one is named, else to the daemon, else to the data directory.
func (a *app) verifyStore(ctx context.Context, remote broker.Remote) (verify.Report, error) {
	progress := a.showProgress()
	if remote.URL != "" {
		return daemon.VerifyAt(ctx, remote, progress)
	}
	body, err := a.client.Get(ctx, "/v1/verify")
	if fault.HasCode(err, client.CodeUnreachable) && os.Getenv(envURL) == "" {
		dir, err := dataDir(a.dataDir, os.Getenv)
		if err != nil {
			return verify.Report{}, err
		}
		return daemon.Verify(ctx, dir, progress)
	} else if err != nil {
		return verify.Report{}, err
	}
	defer body.Close()
	for lines := jsontext.NewDecoder(body); ; {
		var line daemon.Verification
		switch err := json.UnmarshalDecode(lines, &line); {
		case err != nil:
			return verify.Report{}, fmt.Errorf("the daemon stopped before it had read the store: %w", err)
		case line.Error != nil:
			return verify.Report{}, line.Error
		case line.Report != nil:
			return *line.Report, nil
		case line.Progress != nil:
			progress(*line.Progress)
		}
	}
}

func (a *app) checkStore(ctx context.Context, remote broker.Remote) (*verify.Report, []check) {
	const name, most = "store", 20
	r, err := a.verifyStore(ctx, remote)
	switch {
	case errors.Is(err, daemon.ErrNoStore):
		return nil, []check{{name, skipped, "none in the data directory; for one on a NATS server, pass --nats-url", ""}}
	case client.IsKind(err, fault.Auth), fault.HasCode(err, client.CodeUnreachable):
		return nil, []check{{name, skipped, "needs the daemon, and the token of an admin of every repository", ""}}
	case err != nil:
		return nil, []check{{name, bad, "it could not be verified: " + err.Error(), ""}}
	}
	result := check{name, good, fmt.Sprintf("%d commits of %d aggregates, and %d blobs, are whole", r.Commits, r.Aggregates, r.Blobs), ""}
	if r.Purged+r.Accepted > 0 {
		result.Detail += fmt.Sprintf("; %d commits were purged, and %d accepted as lost", r.Purged, r.Accepted)
	}
	if len(r.Problems) > 0 {
		var lines []string
		for _, p := range r.Problems[:min(len(r.Problems), most)] {
			lines = append(lines, p.Detail)
		}
		if len(r.Problems) > most {
			lines = append(lines, fmt.Sprintf("and %d more, which --json lists", len(r.Problems)-most))
		}
		result = check{name, bad, strings.Join(lines, "\n"), verify.Remedy}
	}
	if r.Torn == "" {
		return &r, []check{result}
	}
	return &r, []check{result, {"torn write", warning, r.Torn, "It was cut off, and had not been acknowledged. Delete store/torn in the data directory to clear this."}}
}

// checkCluster says nothing unless a daemon answers that it shares its store.
func (a *app) checkCluster(ctx context.Context) []check {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	status, err := client.Call[daemon.ClusterStatus](ctx, a.client, "cluster.status", client.Input{})
	if err != nil {
		return nil
	}
	daemons := status.Value.Daemons
	lines := []string{render.Count(len(daemons), "daemon") + " on a store with " + render.Count(status.Value.Replicas, "replica")}
	for _, d := range daemons {
		line := fmt.Sprintf("%s at %s: version %s, config %s, %s", d.Name, d.URL, d.Version, d.Config, render.Count(d.Partitions, "partition"))
		if d.Leads {
			line += ", leads"
		}
		lines = append(lines, line)
	}
	result := check{"cluster", good, strings.Join(lines, "\n"), ""}
	if slices.ContainsFunc(daemons, func(d daemon.Peer) bool { return d.Config != daemons[0].Config }) {
		result.Status, result.Fix = bad, "The configs differ, so approval rules and budgets depend on which daemon runs a turn. Give all the same one, and restart them."
	} else if slices.ContainsFunc(daemons, func(d daemon.Peer) bool { return d.Version != daemons[0].Version }) {
		result.Status, result.Fix = warning, "The versions differ. Finish the upgrade."
	}
	return []check{result}
}

func (a *app) acceptLoss(ctx context.Context) error {
	dir, err := dataDir(a.dataDir, os.Getenv)
	if err != nil {
		return err
	}
	loss, err := daemon.AcceptLoss(ctx, dir, a.showProgress())
	if errors.Is(err, daemon.ErrNoStore) {
		return fault.Invalid("%s has no embedded store; restore a store on a NATS server from a backup", dir)
	} else if err != nil {
		return err
	}
	a.show(loss, func() {
		a.out.Linef(render.Plain, "The store goes on without %s and %s.", render.Count(int(loss.Commits), "commit"), render.Count(len(loss.Blobs), "blob"))
		for _, name := range loss.RolledBack {
			a.out.Linef(render.Plain, "%s now ends before its first gap.", name)
		}
		if loss.Aside != "" {
			a.out.Linef(render.Plain, "The files that were changed are kept as they were in %s.", loss.Aside)
		}
		if loss.Held.Waiting() {
			a.out.Linef(render.Yellow, "What was lost may have revoked tokens or finished work. Start the daemon, and check `%s` and `%s`.", a.hint("tokens list"), a.hint("resume"))
		}
	})
	return nil
}
