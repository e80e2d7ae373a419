package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// prose is 120 made-up words, of which a few are very common, as in real text.
func prose(seed int) string {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, uint64(seed))), 1.1, 2, 20_000) //nolint:gosec // it must repeat
	var s strings.Builder
	for range 120 {
		fmt.Fprintf(&s, "w%ding ", zipf.Uint64())
	}
	return s.String()
}

// knowledge searches 10,000 documents: half of them files, and half tickets.
func (b *bench) knowledge() error {
	const repo, half = "https://example.com/bench/knowledge", 5000
	dir := filepath.Join(b.Dir, "documented")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for i := range half {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".md")), []byte(prose(i)), 0o600); err != nil {
			return err
		}
	}
	for _, args := range [][]string{{"init", "-q", "-b", "main"}, {"add", "."}, {"commit", "-q", "-m", "Start"}} {
		args = append([]string{"-C", dir, "-c", "user.name=bench", "-c", "user.email=bench@example.com"}, args...)
		if out, err := exec.CommandContext(b.ctx, "git", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("git: %w: %s", err, out)
		}
	}
	b.Kill()
	b.Config += fmt.Sprintf("\n[[repos]]\nurl = %q\npath = %q\n", repo, dir)
	if err := b.Start(); err != nil {
		return err
	}
	file := func(i int) error {
		return b.do("tickets.create", in{"repo": repo, "title": b.newID(), "body": prose(half + i)})
	}
	if err := b.parallel(16, half, file); err != nil {
		return err
	}
	for _, c := range []struct {
		what, query string
		runs        int
		write       bool
	}{
		{"the first search of 10,000 documents", "w100ing", 1, false},
		{"a search for three rare words", "w100ing w200ing w300ing", 31, false},
		{"a search for the eight commonest words", "w0ing w1ing w2ing w3ing w4ing w5ing w6ing w7ing", 31, false},
		{"a search after a new ticket", "w100ing w200ing w300ing", 31, true},
	} {
		took, err := median(c.runs, func() (time.Duration, error) {
			if c.write {
				if err := file(0); err != nil {
					return 0, err
				}
			}
			return timed(func() error {
				r, err := b.call("knowledge.search", in{"repo": repo, "query": c.query})
				if err == nil && (r.Get("results.#").Int() != 5 || r.Get("note").Exists()) {
					err = fmt.Errorf("a search gave %.300s", r.Raw)
				}
				return err
			})
		})
		if err != nil {
			return err
		}
		report(c.what, "%s", ms(took))
	}
	used, err := b.usage()
	if err == nil {
		report("memory with the index", "%d MiB", used.rssMiB)
	}
	return err
}
