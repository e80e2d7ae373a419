package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	// busy has the builds, the tickets and the listening sessions.
	busy = "https://example.com/bench/busy"
	// quiet has one listening session.
	quiet = "https://example.com/bench/quiet"
)

// store fills a store, kills the daemon, and measures what follows.
func (b *bench) store() error {
	if err := b.filled(); err != nil {
		return err
	}
	for _, measure := range []func() error{b.restart, b.coldCalls, b.longSession, b.idle, b.wakes, b.faces, b.census, b.withoutCache} {
		if err := measure(); err != nil {
			return err
		}
	}
	return nil
}

// filled fills the store, unless an earlier part or run has.
func (b *bench) filled() error {
	if b.do("sessions.get", in{"session": "filled"}) == nil {
		return nil
	}
	took, err := timed(b.fill)
	if err == nil {
		report("fill", "%.0f s", took.Seconds())
	}
	return err
}

// fill mixes every kind of write, so that no aggregate's commits lie together.
func (b *bench) fill() error {
	s := b.size
	err := b.parallel(64, s.sessions, func(i int) (err error) {
		// due reports whether round i is one of n that are spread evenly over all the rounds.
		due := func(n int) bool { return (i+1)*n/s.sessions > i*n/s.sessions }
		id, repo, script := fmt.Sprint("s", i), repoOf(i), work
		if due(s.parked) {
			script = gate
		}
		if i%(s.sessions/s.listening) == 0 {
			repo = busy
			err = b.do("sessions.create", in{"id": id, "repo": busy, "wake": []string{"pr.conflicted", fmt.Sprint("custom.", i, ".*")}})
		}
		_, turnErr := b.turn(id, repo, script)
		if err = errors.Join(err, turnErr); err == nil && due(s.longTurns) {
			_, err = b.turn("long", repoOf(0), work)
		}
		if err == nil && due(s.items) {
			err = errors.Join(
				b.do("builds.report", in{"repo": busy, "slug": fmt.Sprint("b", i), "type": "phase.started", "payload": in{"phase": "test"}, "branch": "main"}),
				b.do("tickets.create", in{"repo": busy, "title": fmt.Sprint("TestCase", i, " fails on main"), "body": answer, "labels": []string{"ci"}}))
		}
		return err
	})
	const line = "2027-01-02T03:04:05Z ok  example.com/bench/pkg  0.012s  coverage: 81.5% of statements\n"
	return errors.Join(err,
		b.do("builds.report", in{"repo": busy, "slug": "big", "type": "phase.completed", "artifacts": in{"log": strings.Repeat(line, s.logBytes/len(line))}}),
		b.do("sessions.create", in{"id": "busy", "repo": busy, "wake": []string{"phase.failed"}}),
		b.do("sessions.create", in{"id": "quiet", "repo": quiet, "wake": []string{"phase.failed"}}),
		b.do("sessions.create", in{"id": "filled", "repo": quiet}))
}

func (b *bench) restart() error {
	b.Kill()
	took, err := timed(b.Start)
	report("ready after SIGKILL", "%s", ms(took))
	return err
}

func (b *bench) idle() error {
	const window = 10 * time.Second
	b.rest(2 * window)
	before, err1 := b.usage()
	b.rest(window)
	after, err2 := b.usage()
	report("idle, 20 to 30 s later", "%d MiB resident (peak %d), %.1f%% of a core", after.rssMiB, after.peakMiB, 100*(after.cpuSeconds-before.cpuSeconds)/window.Seconds())
	return errors.Join(err1, err2)
}

func (b *bench) coldCalls() error {
	took, err := timed(b.Command("approvals").Run)
	report("first `orchestrator approvals`", "%s", ms(took))
	for _, c := range reads {
		if err == nil {
			took, err = timed(func() error { return b.do(c.op, c.input) })
			report("first "+c.name, "%s", ms(took))
		}
	}
	return err
}

// toModel times f from its start to the model having read the session's request.
func (b *bench) toModel(session string, f func() error) (time.Duration, error) {
	start := time.Now()
	if err := f(); err != nil {
		return 0, err
	}
	err := b.do("sessions.get", in{"session": session, "waitSeconds": 60})
	took := time.Unix(0, b.model.arrival.Load()).Sub(start)
	if err == nil && took < 0 {
		err = errors.New("the model was not called")
	}
	return took, err
}

func (b *bench) longSession() error {
	var seq int64
	took, err := b.toModel("long", func() error {
		r, err := b.turn("long", repoOf(0), talk)
		seq = r.Get("seq").Int()
		return err
	})
	report(fmt.Sprintf("post to model, %d events not in memory", seq), "%s", ms(took))
	return err
}

func (b *bench) withoutCache() error {
	fmt.Println("\nWith cache.db deleted:")
	b.Kill()
	cache, aside := filepath.Join(b.DataDir(), "cache.db"), filepath.Join(b.Dir, "cache.db")
	if err := errors.Join(os.Rename(cache, aside), b.Start()); err != nil {
		return err
	}
	err := errors.Join(b.longSession(), b.coldCalls())
	b.Kill()
	return errors.Join(err, os.Rename(aside, cache)) // for the parts and runs that use the store next
}

func (b *bench) wakes() error {
	for _, w := range []struct {
		session, repo string
		others        int
	}{{"busy", busy, b.size.listening}, {"quiet", quiet, 0}} {
		wake := func() (time.Duration, error) {
			return b.toModel(w.session, func() error {
				return b.do("builds.report", in{"repo": w.repo, "slug": b.newID(), "type": "phase.failed", "payload": in{"error": talk}})
			})
		}
		first, err1 := wake()
		took, err2 := median(21, wake)
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		report(fmt.Sprintf("report to model, %d other listeners on the repository", w.others), "%s (the first, %s)", ms(took), ms(first))
	}
	return nil
}

// census shows that the store was as large as it was meant to be.
func (b *bench) census() error {
	var sessions, events, parked int64
	for input := (in{"limit": 1000}); input["cursor"] != ""; {
		page, err := b.call("sessions.list", input)
		if err != nil {
			return err
		}
		for _, s := range page.Get("sessions").Array() {
			sessions, events, parked = sessions+1, events+s.Get("seq").Int(), parked+s.Get("pendingApprovals.#").Int()
		}
		input["cursor"] = page.Get("cursor").Str
	}
	report("the store at the end", "%d sessions, %d approvals pending, %d session events", sessions, parked, events)
	return nil
}
