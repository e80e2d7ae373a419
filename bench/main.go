// Command bench times the real binary through HTTP, NATS and the CLI, on a small
// and a large store, against a scripted model. It reads /proc, so it needs Linux.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"orchestrator/internal/harness"
)

type in = harness.In

// size is how much a store holds.
type size struct {
	name string
	// Of the sessions, parked await approval and listening have wake globs.
	sessions, parked, listening int
	// longTurns is the length of one session, whose turns are spread over the whole store.
	longTurns int
	// items is how many builds, and how many tickets, one repository has.
	items, logBytes int
}

var sizes = []size{
	{"small", 100, 10, 10, 10, 50, 30 << 10},
	{"large", 102_000, 10_000, 10_200, 1_120, 50_000, 30 << 20},
}

// bench is one daemon under measurement.
type bench struct {
	*harness.Daemon
	ctx   context.Context
	model *model
	size  size
	ids   atomic.Int64
}

func main() {
	parts := flag.String("run", "small,large,console,concurrent,overload,sandbox,dispatch,night,knowledge,github,cluster", "the parts to run")
	keep := flag.String("dir", "", "keep the stores in this `directory`, and reuse those already there")
	flag.Parse()
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, strings.Split(*parts, ","), *keep)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, parts []string, keep string) error {
	scratch, err := os.MkdirTemp("", "orchestrator-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	binary, err := harness.Build(scratch)
	if err != nil {
		return err
	}
	for _, part := range parts {
		b := &bench{ctx: ctx, model: new(model), Daemon: &harness.Daemon{Binary: binary, Dir: filepath.Join(scratch, part)}}
		measure := map[string]func() error{"concurrent": b.concurrent, "overload": b.overload, "sandbox": b.sandbox, "dispatch": b.dispatch, "night": b.night,
			"knowledge": b.knowledge, "github": b.github, "small": b.store, "large": b.store, "console": b.console, "cluster": b.cluster}[part]
		store := map[string]string{"small": "small", "large": "large", "console": "large"}[part]
		if i := slices.IndexFunc(sizes, func(s size) bool { return s.name == store }); i >= 0 {
			b.size, b.Dir = sizes[i], filepath.Join(cmp.Or(keep, scratch), store)
		}
		if measure == nil {
			return fmt.Errorf("there is no part %q", part)
		}
		fmt.Printf("\n## %s\n\n", part)
		if err := b.with(measure); err != nil {
			return fmt.Errorf("%s: %w", part, err)
		}
	}
	return nil
}

const unbounded = "context_tokens = 10_000_000\n"

func (b *bench) with(measure func() error) error {
	server := httptest.NewServer(b.model)
	defer server.Close()
	defer b.Kill()
	// The model is free and its window unbounded, so neither budget may cut a run short.
	b.Config = fmt.Sprintf("[model]\nname = \"scripted\"\nbase_url = %q\n"+unbounded+
		"[orchestrator]\nmax_tokens_per_day = 0\nmax_wake_turns_per_hour = 100_000\n", server.URL+"/v1")
	b.ids.Store(time.Now().UnixMicro())
	if err := errors.Join(os.MkdirAll(b.Dir, 0o700), b.Start()); err != nil {
		return err
	}
	return measure()
}

func (b *bench) newID() string { return fmt.Sprint("n", b.ids.Add(1)) }

func (b *bench) call(op string, input any) (gjson.Result, error) { return b.Call(b.ctx, op, input) }

func (b *bench) do(op string, input any) error {
	_, err := b.call(op, input)
	return err
}

func repoOf(i int) string { return fmt.Sprint("https://example.com/bench/r", i%50) }

func post(session, repo, script string) in {
	return in{"session": session, "repo": repo, "text": script + " Please see to it.", "waitSeconds": 120}
}

// turn posts a message, and fails unless the turn ends as its script should.
func (b *bench) turn(session, repo, script string) (gjson.Result, error) {
	r, err := b.call("sessions.post", post(session, repo, script))
	if err == nil && r.Get("text").Str != answer && (script != gate || r.Get("status").Str != "suspended") {
		err = fmt.Errorf("a turn ended as %s", r.Raw)
	}
	return r, err
}

func report(what, format string, args ...any) {
	fmt.Printf("%-58s %s\n", what, fmt.Sprintf(format, args...))
}
