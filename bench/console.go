package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"orchestrator/internal/harness"
)

// console times every page on the large store: its first visit after a restart, then the median.
func (b *bench) console() error {
	if err := b.filled(); err != nil {
		return err
	}
	// A daemon does this by itself in a quiet moment, which the filling has not left it.
	behind, err := timed(func() error {
		return errors.Join(b.do("usage.report", in{"brief": true}), b.do("audit.list", in{"limit": 1}))
	})
	if err != nil {
		return err
	}
	report("usage and audit catch up with the filling", "%s", ms(behind))
	const cause = "TestConsole"
	// One cause that recurs, among as many others.
	err = b.parallel(16, 2000, func(i int) error {
		return b.do("builds.report", in{"repo": repoOf(1), "slug": b.newID(), "type": "phase.failed",
			"payload": in{"phase": "test", "cause": []string{cause, fmt.Sprint(cause, i)}[i%2]}})
	})
	approvals, listErr := b.call("approvals.list", in{"limit": 1})
	events, eventsErr := b.call("sessions.events", in{"session": "long"})
	step := events.Get(`events.#(type=="step.completed").seq`).String()
	notes, notesErr := b.call("notes.write", in{"repo": busy, "document": prose(int(b.ids.Add(1)))})
	if err = errors.Join(err, listErr, eventsErr, notesErr, b.restart()); err != nil {
		return err
	}
	link, err := b.ConsoleLink()
	if err != nil {
		return err
	}
	visitor := harness.NewVisitor()
	// Logging in leads to the inbox, whose first visit is still to be timed.
	visitor.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	if _, err := visitor.Visit(b.ctx, link, nil); err != nil {
		return err
	}
	visitor.CheckRedirect = nil
	inBusy, inFailing := "?repo="+url.QueryEscape(busy), "?repo="+url.QueryEscape(repoOf(1))
	for _, p := range []struct{ what, path string }{
		{"the inbox", "/"},
		{"an approval", "/approvals/" + approvals.Get("approvals.0.id").Str},
		{"sessions", "/sessions"},
		{"the long session", "/sessions/long"},
		{"its first request", "/sessions/long/steps/" + step + "/request"},
		{"builds", "/builds" + inBusy},
		{"the build with the large log", "/builds/big" + inBusy},
		{"that log", "/builds/big/log" + inBusy},
		{"failures", "/failures" + inFailing},
		{"a failure", "/failures/" + cause + inFailing},
		{"tickets", "/tickets" + inBusy},
		{"a ticket", "/tickets/T-1" + inBusy},
		{"notes", "/notes" + inBusy},
		{"a revision of the notes", "/notes/" + notes.Get("revision").String() + inBusy},
		{"usage", "/usage"},
		{"audit", "/audit"},
	} {
		var page harness.Page
		visit := func() (time.Duration, error) {
			return timed(func() (err error) {
				if page, err = visitor.Visit(b.ctx, b.URL+p.path, nil); err == nil && page.Status != http.StatusOK {
					err = fmt.Errorf("%s gave %d", p.path, page.Status)
				}
				return err
			})
		}
		first, err1 := visit()
		took, err2 := median(21, visit)
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		report(p.what, "%s (the first, %s), %d KiB", ms(took), ms(first), len(page.HTML)>>10)
	}
	return nil
}
