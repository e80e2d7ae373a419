package main

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// concurrent compares 2,000 turns at once with the time that their model alone takes.
func (b *bench) concurrent() error {
	const (
		clients, rounds = 2000, 4
		ideal           = 3 * time.Second
	)
	b.model.delay.Store(int64(time.Second))
	for _, shape := range []struct {
		name   string
		spread time.Duration
		rounds int
	}{{"starting over 3 s, 4 turns each", ideal, rounds}, {"all starting at once", 0, 1}} {
		var total atomic.Int64
		err := b.parallel(clients, clients, func(i int) error {
			b.rest(shape.spread * time.Duration(i) / clients)
			id := b.newID()
			for range shape.rounds {
				took, err := timed(func() error { _, err := b.turn(id, repoOf(i), work); return err })
				if total.Add(int64(took)); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		mean := time.Duration(total.Load()) / time.Duration(clients*shape.rounds)
		report("2,000 clients "+shape.name, "%s a turn, %.1f%% over the model's 3 s", ms(mean), 100*(mean-ideal).Seconds()/ideal.Seconds())
	}
	used, err := b.usage()
	report("peak memory", "%d MiB", used.peakMiB)
	return err
}

// overload offers ten times the turns that the daemon holds, kills it, and looks for every one that it acknowledged.
func (b *bench) overload() error {
	const offered = 10 * (4096 + 4096)
	b.model.delay.Store(int64(20 * time.Second))
	var mu sync.Mutex
	var accepted []string
	var refusal string
	took, err := timed(func() error {
		return b.parallel(512, offered, func(i int) error {
			id := b.newID()
			r, err := b.Do(b.ctx, "sessions.post", in{"session": id, "repo": repoOf(i), "text": talk})
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err != nil:
			case r.Status == http.StatusOK:
				accepted = append(accepted, id)
			case r.Status == http.StatusTooManyRequests:
				refusal = r.Get("error").Str
			default:
				err = fmt.Errorf("a post gave %d %s", r.Status, r.Raw)
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	if refusal == "" {
		return errors.New("nothing was refused, so this was no overload")
	}
	used, err := b.usage()
	if err != nil {
		return err
	}
	report(fmt.Sprintf("%d posts in %.1f s, to a model that takes 20 s", offered, took.Seconds()), "%d accepted, peak %d MiB", len(accepted), used.peakMiB)
	report("the rest were refused with", "%q", refusal)

	b.model.delay.Store(0)
	if err := b.restart(); err != nil {
		return err
	}
	took, err = timed(func() error {
		return b.parallel(16, len(accepted), func(i int) error {
			r, err := b.call("sessions.get", in{"session": accepted[i], "waitSeconds": 120})
			if err == nil && r.Get("text").Str != answer {
				err = fmt.Errorf("an acknowledged turn ended as %s", r.Raw)
			}
			return err
		})
	})
	if err == nil {
		report("every accepted turn completed, after", "%s", ms(took))
	}
	return err
}
