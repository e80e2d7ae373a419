package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"time"
)

// sandbox restarts the daemon with a repository of its own, and times commands in its sandbox.
func (b *bench) sandbox() error {
	const repo = "https://example.com/bench/sandbox"
	dir := filepath.Join(b.Dir, "sandbox-origin")
	for _, args := range [][]string{
		{"init", "-b", "main", dir},
		{"-C", dir, "-c", "user.name=bench", "-c", "user.email=bench@example.com", "commit", "--allow-empty", "--no-gpg-sign", "-m", "Start"},
	} {
		if out, err := exec.CommandContext(b.ctx, "git", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("git: %w: %s", err, out)
		}
	}
	b.Kill()
	b.Config += fmt.Sprintf("[[repos]]\nurl = %q\npath = %q\n", repo, dir)
	if err := b.Start(); err != nil {
		return err
	}
	run := func() (time.Duration, error) {
		return timed(func() error {
			r, err := b.call("sandbox.exec", in{"repo": repo, "command": "true"})
			if err == nil && r.Get("exitCode").Raw != "0" {
				err = fmt.Errorf("true ended as %s", r.Raw)
			}
			return err
		})
	}
	first, err := run()
	if err != nil {
		return err
	}
	warm, err := median(101, run)
	if err != nil {
		return err
	}
	report("first sandbox.exec, which clones an empty repository", "%s", ms(first))
	report("warm sandbox.exec of true, median", "%s", ms(warm))
	return nil
}
