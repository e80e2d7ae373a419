package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/access"
	"orchestrator/internal/backup"
	"orchestrator/internal/broker"
	"orchestrator/internal/config"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/holds"
	"orchestrator/internal/httpface"
	"orchestrator/internal/verify"
)

const (
	// The first scrub keeps out of the way of the start.
	firstScrub = 5 * time.Second
	scrubEvery = 24 * time.Hour
)

func storeDir(dataDir string) string { return filepath.Join(dataDir, "store") }

// guardStore checks an embedded store's files before its server opens them, and keeps checking while the daemon runs.
func (d *Daemon) guardStore(dataDir string) (*verify.Tally, error) {
	store := storeDir(dataDir)
	tally, err := verify.OpenTally(store)
	if err != nil {
		return nil, err
	}
	d.onStop(tally.Close)
	if err := tally.Inspect(false); err != nil {
		return nil, err
	}
	d.background(func(ctx context.Context) {
		for wait := firstScrub; ; wait = scrubEvery {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				return
			}
			err := verify.Scrub(ctx, store)
			if _, damaged := errors.AsType[verify.Damage](err); damaged {
				d.fail(err) // reads pass over a bad record, so to go on would be to give wrong answers
			} else if err != nil && ctx.Err() == nil {
				slog.Error("the store's files cannot be checked", "error", err)
			}
		}
	})
	return tally, nil
}

// blameStore names the damage, if that is what an embedded store failed to load from.
func blameStore(ctx context.Context, o Options, err error) error {
	if o.Remote.URL == "" {
		if damage, found := errors.AsType[verify.Damage](verify.Scrub(ctx, storeDir(o.DataDir))); found {
			return damage
		}
	}
	return err
}

// Verification is one line of the answer to GET /v1/verify. The last has a report or an error.
type Verification struct {
	Progress *verify.Progress `json:"progress,omitzero"`
	Report   *verify.Report   `json:"report,omitzero"`
	Error    *fault.Error     `json:"error,omitzero"`
}

func (a *app) wireVerify(_ context.Context, o Options) error {
	if a.verifier = verify.New(a.set); o.Remote.URL == "" && o.DataDir != "" {
		a.verifier.Store = storeDir(o.DataDir)
	}
	busy := make(chan struct{}, 1) // one at a time, to keep the bound on memory
	a.mounts = append(a.mounts, func(face *httpface.Face) {
		face.Handle("GET /v1/verify", func(w http.ResponseWriter, r *http.Request, caller access.Principal) error {
			if err := requireWholeAdmin(caller, "a check of the store"); err != nil {
				return err
			}
			select {
			case busy <- struct{}{}:
				defer func() { <-busy }()
			case <-r.Context().Done():
				return r.Context().Err()
			}
			w.Header().Set("Content-Type", "application/x-ndjson")
			send := func(v Verification) {
				// If the client has gone, the context ends the run.
				_ = json.MarshalWrite(w, v)
				_, _ = w.Write([]byte{'\n'})
				_ = http.NewResponseController(w).Flush()
			}
			report, err := a.verifier.Run(r.Context(), func(p verify.Progress) { send(Verification{Progress: &p}) })
			if err != nil {
				send(Verification{Error: fault.From(err)})
			} else {
				send(Verification{Report: &report})
			}
			return nil
		})
	})
	return nil
}

// ErrNoStore means that a data directory has no embedded store.
var ErrNoStore = errors.New("the data directory has no store")

// closedStore is an embedded store that no daemon is using, held under the data directory's lock.
type closedStore struct {
	*verify.Tally
	dataDir string
}

func withClosedStore(dataDir string, use func(closedStore) error) error {
	if _, err := os.Stat(storeDir(dataDir)); errors.Is(err, fs.ErrNotExist) {
		return ErrNoStore
	}
	dir, err := lockDataDir(dataDir)
	if err != nil {
		return err
	}
	defer dir.unlock()
	tally, err := verify.OpenTally(storeDir(dataDir))
	if err != nil {
		return err
	}
	defer tally.Close()
	return use(closedStore{tally, dataDir})
}

// open serves the store to this process alone, and runs no work.
func (s closedStore) open(ctx context.Context, use func(*eventlog.Log, *verify.Verifier) error) error {
	nats, err := broker.Embed(ctx, broker.Options{Dir: storeDir(s.dataDir), Listen: "127.0.0.1:0"})
	if err != nil {
		return err
	}
	return withVerifier(ctx, nats, s.dataDir, use)
}

func withVerifier(ctx context.Context, nats *broker.Broker, dataDir string, use func(*eventlog.Log, *verify.Verifier) error) error {
	defer nats.Close()
	log, err := eventlog.Open(ctx, nats.Conn(), eventlog.Options{})
	if err != nil {
		return err
	}
	a, err := assemble(ctx, log, Options{Config: config.Default(), describing: true, Getenv: func(string) string { return "" }})
	if err != nil {
		return err
	}
	if dataDir != "" {
		a.verifier.Store = storeDir(dataDir)
	}
	return use(log, a.verifier)
}

// Verify checks the embedded store of a data directory that no daemon is using.
func Verify(ctx context.Context, dataDir string, progress func(verify.Progress)) (report verify.Report, err error) {
	err = withClosedStore(dataDir, func(s closedStore) error {
		if err := s.Inspect(true); err != nil {
			return err // to open it would cut off what follows the bad records
		}
		return s.open(ctx, func(log *eventlog.Log, v *verify.Verifier) error {
			lost, err := verify.ReportOf(s.Compare(ctx, log))
			if err == nil {
				report, err = v.Run(ctx, progress)
				report.Problems = append(lost.Problems, report.Problems...)
			}
			return err
		})
	})
	if err != nil {
		return verify.ReportOf(err)
	}
	return report, nil
}

// VerifyAt checks the store on an existing server, with no daemon's help.
func VerifyAt(ctx context.Context, remote broker.Remote, progress func(verify.Progress)) (report verify.Report, _ error) {
	nats, err := broker.Dial(ctx, remote)
	if err != nil {
		return report, err
	}
	err = withVerifier(ctx, nats, "", func(_ *eventlog.Log, v *verify.Verifier) (err error) {
		report, err = v.Run(ctx, progress)
		return err
	})
	return report, err
}

// Loss is what AcceptLoss gave up.
type Loss struct {
	verify.Accepted
	// RolledBack are the aggregates that now end before their first gap.
	RolledBack []string `json:"rolledBack"`
	// Aside has the files that were changed, as they were.
	Aside string       `json:"aside,omitzero"`
	Held  holds.Status `json:"held"`
}

// AcceptLoss makes a damaged embedded store whole again, without what it has lost.
func AcceptLoss(ctx context.Context, dataDir string, progress func(verify.Progress)) (loss Loss, err error) {
	aside := filepath.Join(dataDir, "damaged-"+time.Now().UTC().Format("20060102-150405"))
	err = withClosedStore(dataDir, func(s closedStore) error {
		// It may have copies of what is lost.
		if err := os.RemoveAll(filepath.Join(dataDir, "cache.db")); err != nil {
			return err
		}
		var halted []verify.Problem
		for {
			if err := s.Mend(halted, aside); err != nil {
				return err
			}
			err := s.open(ctx, func(log *eventlog.Log, v *verify.Verifier) error {
				report, err := v.Run(ctx, progress)
				halted = slices.DeleteFunc(slices.Clone(report.Problems), func(p verify.Problem) bool { return !p.Gap() })
				if err != nil || len(halted) > 0 {
					return err
				}
				// As after a restore, work may have been done that the log no longer knows of.
				if report.Unexplained > 0 {
					if loss.Held, err = placeHolds(ctx, log, backup.Contents{TakenAt: time.Now().UTC(), Position: log.Recent()}); err != nil {
						return err
					}
				}
				if loss.Accepted, err = v.Accept(ctx, report); err != nil {
					return err
				}
				return s.Settle(ctx, log)
			})
			if err != nil || len(halted) == 0 {
				return err
			} else if loss.RolledBack != nil {
				return fmt.Errorf("the store cannot be mended: %s; restore a backup", halted[0].Detail)
			}
			for _, p := range halted {
				loss.RolledBack = append(loss.RolledBack, p.Aggregate)
			}
		}
	})
	if _, err := os.Stat(aside); err == nil {
		loss.Aside = aside
	}
	return loss, err
}
