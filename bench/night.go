package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const onCall = "https://example.com/bench/night"

// night measures what a year on call rests on, with the default context window.
func (b *bench) night() error {
	b.Kill()
	b.Config = strings.Replace(b.Config, unbounded, "", 1) + fmt.Sprintf("[[repos]]\nurl = %q\nsession = \"oncall\"\n", onCall)
	for _, measure := range []func() error{b.Start, b.storm, b.bigLog, b.oldSession} {
		if err := measure(); err != nil {
			return err
		}
	}
	return nil
}

func failingLog(test string, run int) string {
	return fmt.Sprintf("--- FAIL: %s (%d.%02ds)\n    store_test.go:41: dial tcp 127.0.0.1:%d: connection refused\nFAIL\nFAIL\texample.com/bench/store\t0.%03ds\n",
		test, run%9, run%100, 30000+run, run%1000)
}

func (b *bench) fail(log string) error {
	return b.do("builds.report", in{"repo": onCall, "slug": b.newID(), "type": "phase.failed", "branch": "main",
		"payload": in{"phase": "test", "error": file}, "artifacts": in{"log": log}})
}

// until polls, since no one reply covers work that is spread over sessions.
func (b *bench) until(what string, done func() (bool, error)) error {
	for start := time.Now(); time.Since(start) < 2*time.Minute; b.rest(2 * time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return errors.New("gave up waiting for " + what)
}

func (b *bench) quietened() (bool, error) {
	running, err := b.call("sessions.list", in{"status": "running"})
	return running.Get("sessions.#").Int() == 0, err
}

func (b *bench) storm() error {
	const failures, causes = 1000, 10
	var tickets, occurrences int64
	took, err := timed(func() error {
		if err := b.parallel(8, failures, func(i int) error { return b.fail(failingLog(fmt.Sprint("TestCause", string(rune('A'+i%causes))), i)) }); err != nil {
			return err
		}
		return errors.Join(b.until("every failure to be on a ticket", func() (bool, error) {
			list, err := b.call("tickets.list", in{"repo": onCall, "state": "triage"})
			tickets, occurrences = list.Get("tickets.#").Int(), 0
			for _, n := range list.Get("tickets.#.occurrenceCount").Array() {
				occurrences += n.Int()
			}
			return occurrences >= failures, err
		}), b.until("the turns to end", b.quietened))
	})
	report(fmt.Sprintf("%d failures of %d causes", failures, causes), "%d tickets with %d occurrences, %d model calls (2 a triage), %s",
		tickets, occurrences, b.model.calls.Load(), ms(took))
	return err
}

func (b *bench) bigLog() error {
	const line = "=== RUN   TestOrders/a_case_that_passes\n--- PASS: TestOrders/a_case_that_passes (0.01s)\n"
	half := strings.Repeat(line, 15<<20/len(line))
	var stored time.Duration
	test := 'A'
	took, err := median(3, func() (time.Duration, error) {
		name := "TestBuried" + string(test)
		log := half + failingLog(name, 1) + half
		test++
		took, err := timed(func() error {
			return errors.Join(b.fail(log), b.until("the cause", func() (bool, error) {
				list, err := b.call("failures.list", in{"repo": onCall})
				return strings.Contains(list.Raw, name), err
			}))
		})
		return took, errors.Join(err, b.until("the turn to end", b.quietened))
	})
	if err == nil {
		stored, err = median(3, func() (time.Duration, error) {
			log := half + b.newID() + half
			return timed(func() error {
				return b.do("builds.report", in{"repo": quiet, "slug": b.newID(), "type": "phase.started", "artifacts": in{"log": log}})
			})
		})
	}
	report("a 30 MB log, from its report to its cause", "%s (to send and store one, %s)", ms(took), ms(stored))
	return err
}

// oldSession averages the turns up to each mark, since a turn's cost rises and falls between compactions.
func (b *bench) oldSession() error {
	const window = 500
	marks := []int{500, 1000, 5000}
	var spent time.Duration
	for turn := 1; turn <= slices.Max(marks); turn++ {
		took, err := timed(func() error {
			_, err := b.turn("old", repoOf(0), work)
			return err
		})
		if err != nil {
			return err
		}
		if spent += took; slices.Contains(marks, turn) {
			report(fmt.Sprintf("a turn, mean of turns %d to %d", turn-window+1, turn), "%s (%d compactions so far)", ms(spent/window), b.model.summaries.Load())
			if err := b.coldTurn(turn); err != nil {
				return err
			}
		}
		if turn%window == 0 {
			spent = 0
		}
	}
	return nil
}

func (b *bench) coldTurn(turns int) error {
	b.Kill()
	if err := b.Start(); err != nil {
		return err
	}
	took, err := b.toModel("old", func() error {
		_, err := b.turn("old", repoOf(0), talk)
		return err
	})
	report(fmt.Sprintf("post to model after SIGKILL, %d turns", turns), "%s", ms(took))
	return err
}
