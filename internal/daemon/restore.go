package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/backup"
	"orchestrator/internal/broker"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/feed"
	"orchestrator/internal/holds"
	"orchestrator/internal/login"
	"orchestrator/internal/turn"
	"orchestrator/internal/verify"
)

// Restore fills the store that a daemon with these options would open, and returns what then waits for an operator.
func Restore(ctx context.Context, o Options, file *backup.Checked, progress backup.Progress) (held holds.Status, err error) {
	var nats *broker.Broker
	switch {
	case o.Remote.URL != "":
		nats, err = broker.Dial(ctx, o.Remote)
	case o.Replicas > 1:
		err = fault.Invalid("--replicas needs a NATS cluster; give its address with --nats-url")
	default:
		var dir *dataDir
		if dir, err = lockEmpty(o.DataDir); err != nil {
			return held, err
		}
		defer dir.unlock()
		nats, err = broker.Embed(ctx, broker.Options{Dir: storeDir(o.DataDir), Listen: "127.0.0.1:0"})
	}
	if err != nil {
		return held, err
	}
	defer nats.Close()
	if err := nats.CheckDurable(ctx, o.Replicas); err != nil {
		return held, err
	}
	var into *eventlog.Import
	err = broker.Settle(ctx, func() (err error) {
		into, err = eventlog.NewImport(ctx, nats.Conn(), o.Replicas)
		return err
	})
	if err != nil {
		return held, broker.ExplainReplicas(err, o.Replicas)
	}
	if err = file.Fill(ctx, into, progress); err == nil {
		held, err = placeHolds(ctx, into.Log, file.Contents)
	}
	if err == nil && o.Remote.URL == "" {
		err = settleTally(ctx, o.DataDir, into.Log)
	}
	if err == nil {
		err = into.Finish(ctx)
	}
	if err != nil {
		return held, fmt.Errorf("%w; no daemon will open what was stored so far, and the restore can be run again", err)
	}
	return held, nil
}

// settleTally replaces any tally that an earlier store left, which would count what the backup lacks as lost.
func settleTally(ctx context.Context, dataDir string, log *eventlog.Log) error {
	tally, err := verify.OpenTally(storeDir(dataDir))
	if err != nil {
		return err
	}
	defer tally.Close()
	return tally.Settle(ctx, log)
}

// lockEmpty lets a store pass, since only its streams can say whether it is what an interrupted restore left.
func lockEmpty(path string) (*dataDir, error) {
	entries, err := os.ReadDir(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if slices.Contains([]string{"lock", "store", "lost+found"}, entry.Name()) {
			continue
		}
		lock := flock.New(filepath.Join(path, "lock"), flock.SetFlag(os.O_RDONLY))
		free, err := lock.TryRLock()
		if lock.Close(); err == nil && !free {
			return nil, fault.Refused("it is in use by a daemon; choose an empty directory with --data-dir")
		}
		return nil, fault.Refused("it is not empty: it has %s; move it aside, or choose an empty directory with --data-dir", entry.Name())
	}
	return lockDataDir(path)
}

func placeHolds(ctx context.Context, log *eventlog.Log, from backup.Contents) (holds.Status, error) {
	set := aggregate.NewSet(log)
	engine := turn.New(set, turn.Config{Feed: new(feed.Hub)}) // never started
	defer engine.Stop(ctx)
	held, logins := holds.New(set, engine), login.New(set, nil, login.Site{})
	if err := set.Load(ctx); err != nil {
		return holds.Status{}, err
	}
	err := errors.Join(held.Place(ctx, from.TakenAt, from.Position), logins.Clear(ctx))
	return held.Status(access.Principal{}), err
}
