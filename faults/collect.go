package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"orchestrator/internal/harness"
)

const pageSize = 1000

// settle returns the history once no more work is due, or the cluster has had its time. The clients have stopped.
func (l *load) settle(ctx context.Context) (h History, err error) {
	for deadline := time.Now().Add(patience); ; {
		_ = await(ctx, time.Until(deadline), "turns to end", func() bool { return l.rig.idle(ctx) }) // the checker names those that did not
		h, err = l.collect(ctx)
		// A wake may be on its way while every session is idle.
		due := err != nil || slices.ContainsFunc(check(h), func(v Violation) bool { return v.Rule == lostWake }) || !l.rig.idle(ctx) || !agree(h.Views)
		if !due || time.Now().After(deadline) || !sleep(ctx, time.Second) {
			return h, err
		}
	}
}

func (r *rig) idle(ctx context.Context) bool {
	for _, status := range []string{"running", "suspended"} {
		if found, err := r.ask(ctx, 0, "sessions.list", harness.In{"status": status, "limit": 1}); err != nil || found.Get("sessions.#").Int() > 0 {
			return false
		}
	}
	return true
}

func (l *load) collect(ctx context.Context) (History, error) {
	h := History{Told: l.told, Views: make([]View, size), Troubles: l.rig.model.Violations()}
	var reading errgroup.Group
	for i, m := range l.rig.daemons {
		h.Troubles = append(h.Troubles, m.troubles()...)
		reading.Go(func() (err error) {
			if h.Views[i], err = l.rig.view(ctx, i, l.repos); err != nil {
				return fmt.Errorf("read the store through %s: %w", m.name, err)
			}
			return nil
		})
	}
	if err := reading.Wait(); err != nil {
		return h, err
	}
	lines, err := os.ReadFile(l.rig.effectsFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return h, err
	}
	for line := range strings.Lines(string(lines)) {
		tool, input, _ := strings.Cut(line, " ")
		h.Effects = append(h.Effects, Effect{tool, gjson.Get(input, "title").Str})
	}
	return h, nil
}

func (r *rig) view(ctx context.Context, daemon int, repos []string) (View, error) {
	v := View{Sessions: map[string][]Event{}}
	sessions, err := r.list(ctx, daemon, "sessions.list", harness.In{}, "sessions")
	if err != nil {
		return v, err
	}
	for _, s := range sessions {
		id := s.Get("id").Str
		found, err := r.list(ctx, daemon, "sessions.events", harness.In{"session": id}, "events")
		if err != nil {
			return v, err
		}
		v.Sessions[id] = make([]Event, len(found))
		for i, e := range found {
			if err := json.Unmarshal([]byte(e.Raw), &v.Sessions[id][i]); err != nil {
				return v, err
			}
		}
	}
	for _, repo := range repos {
		tickets, err := r.list(ctx, daemon, "tickets.list", harness.In{"repo": repo, "state": "all"}, "tickets")
		if err != nil {
			return v, err
		}
		for _, t := range tickets {
			v.Tickets = append(v.Tickets, t.Get("title").Str)
		}
	}
	return v, nil
}

// list reads every page.
func (r *rig) list(ctx context.Context, daemon int, op string, in harness.In, field string) (all []gjson.Result, _ error) {
	for in["limit"] = pageSize; ; {
		page, err := r.ask(ctx, daemon, op, in)
		if err != nil {
			return nil, err
		}
		items, cursor := page.Get(field).Array(), page.Get("cursor")
		if all = append(all, items...); len(items) < pageSize || cursor.String() == "" {
			return all, nil
		}
		in["cursor"] = cursor.Value()
	}
}
