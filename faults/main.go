// Command faults runs three daemons and three NATS servers under load and a seeded
// schedule of faults, and checks what they promised. See docs/reliability.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
)

type options struct {
	seed              uint64
	faults, takeovers int
	without           string
	keep              bool
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the schedule and the clients")
	length := flag.Duration("for", time.Minute, "run as many faults as take about this long")
	flag.IntVar(&o.faults, "faults", 0, "run this many faults, in place of -for")
	flag.IntVar(&o.takeovers, "takeovers", 3, "how often to time a takeover after SIGKILL, and after SIGTERM")
	flag.StringVar(&o.without, "without", "", "take a guard out of the daemon: "+guardNames())
	flag.BoolVar(&o.keep, "keep", false, "keep the logs and stores of a run that passes too")
	flag.Parse()
	if o.faults == 0 {
		o.faults = int(*length / pace)
	}
	if o.faults < 1 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout, os.Stderr)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "faults:", err)
		os.Exit(1)
	}
}

// run fails unless the cluster kept every promise, and then keeps all that the run wrote.
func run(ctx context.Context, o options, out, progress io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "orchestrator-faults-")
	if err != nil {
		return err
	}
	defer func() {
		if err == nil && !o.keep {
			err = os.RemoveAll(dir)
		} else {
			fmt.Fprintln(progress, "The logs, stores and history are in", dir)
		}
	}()
	log, err := os.Create(filepath.Join(dir, "faults.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	slog.SetDefault(slog.New(slog.NewMultiHandler(slog.NewTextHandler(progress, nil), slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))))

	r := &rig{dir: dir}
	defer r.close()
	if err := r.start(ctx, o.without); err != nil {
		return err
	}
	l := &load{rig: r, seed: o.seed, stopping: make(chan struct{}), served: map[int64]bool{}}
	f := &figures{seed: o.seed}
	for range o.takeovers {
		killed, err := l.takeover(ctx, syscall.SIGKILL)
		if err != nil {
			return err
		}
		stopped, err := l.takeover(ctx, syscall.SIGTERM)
		if err != nil {
			return err
		}
		f.afterKill, f.afterTerm = append(f.afterKill, killed), append(f.afterTerm, stopped)
	}
	stormErr := storm(ctx, l, schedule(o.seed, o.faults), f)
	h, err := l.settle(ctx)
	history, _ := json.Marshal(h) // it came from JSON
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, "history.json"), history, 0o600)); err != nil {
		return errors.Join(stormErr, err)
	}
	f.tally(h)
	violations := append(check(h), f.shortfalls()...)
	if f.print(out, violations); len(violations) > 0 {
		return errors.Join(stormErr, fmt.Errorf("%d violations", len(violations)))
	}
	return stormErr
}

// storm runs the clients through the faults, and returns once all is healed and they have their answers.
func storm(ctx context.Context, l *load, waves [][]fault, f *figures) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	in, began := &injector{rig: l.rig, load: l, done: map[kind]int{}}, time.Now()
	l.start(ctx)
	err := in.run(ctx, waves)
	f.faults, f.took, f.noQuorum = in.done, time.Since(began), in.noQuorum
	if close(l.stopping); err != nil {
		cancel()
	}
	defer time.AfterFunc(patience, cancel).Stop()
	l.running.Wait()

	for second := range int64(f.took.Seconds()) {
		if !l.served[began.Unix()+second] {
			f.silent += time.Second
		}
	}
	f.retries = int(l.retries.Load())
	for i, m := range l.rig.daemons {
		m.toLose.Store(0)
		f.lostAcks += int(m.lost.Load())
		f.refusedStarts += int(m.refusedStarts.Load())
		f.refusedWrites += l.rig.servers[i].refusedWrites()
	}
	return errors.Join(err, ctx.Err())
}
