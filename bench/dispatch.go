package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"time"
)

// dispatch times a ticket from ready to its first step, by the step's own clock: the claim, the clone and the sandbox are all in it.
func (b *bench) dispatch() error {
	const repo = "https://example.com/bench/dispatch"
	dir := filepath.Join(b.Dir, "dispatched")
	for _, args := range [][]string{
		{"init", "-q", "-b", "main", dir},
		{"-C", dir, "-c", "user.name=bench", "-c", "user.email=bench@example.com", "commit", "-q", "--allow-empty", "-m", "Start"},
	} {
		if out, err := exec.CommandContext(b.ctx, "git", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("git: %w: %s", err, out)
		}
	}
	b.Kill()
	b.Config += fmt.Sprintf("\n[[repos]]\nurl = %q\npath = %q\n[[repos.steps]]\nname = \"clock\"\nrun = \"date +%%s%%N\"\n", repo, dir)
	if err := b.Start(); err != nil {
		return err
	}
	if status, err := b.call("repository.status", in{"repo": repo}); err != nil {
		return err
	} else if !status.Get("dispatcher.available").Bool() {
		return fmt.Errorf("nothing can be dispatched: %s", status.Get("dispatcher.reason"))
	}
	took, err := median(11, func() (time.Duration, error) {
		start := time.Now()
		filed, err := b.call("tickets.create", in{"repo": repo, "title": b.newID(), "state": "ready"})
		if err != nil {
			return 0, err
		}
		for time.Since(start) < time.Minute && b.ctx.Err() == nil {
			b.rest(100 * time.Millisecond)
			ticket, err := b.call("tickets.get", in{"repo": repo, "id": filed.Get("ticket.id").Str})
			if err != nil {
				return 0, err
			}
			// This fails until the step has ended.
			if log, err := b.call("builds.artifact", in{"repo": repo, "slug": ticket.Get("build.slug").Str, "kind": "log"}); err == nil {
				var nanos int64
				_, err := fmt.Sscan(log.Get("content").Str, &nanos)
				return time.Unix(0, nanos).Sub(start), err
			}
		}
		return 0, fmt.Errorf("the step of %s did not end", filed.Get("ticket.id"))
	})
	if err == nil {
		report("a ready ticket to its first step", "%s", ms(took))
	}
	return err
}
