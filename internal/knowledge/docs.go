package knowledge

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"orchestrator/internal/checkout"
	"orchestrator/internal/fault"
	"orchestrator/internal/text"
)

const (
	maxFileKiB = 1024
	// fetchEvery is the least time between two fetches from a remote, and fetchWait how long a search waits for docs.
	fetchEvery, fetchWait = 30 * time.Second, 10 * time.Second
)

// docs follows the base branch of one repository.
type docs struct {
	// commit is what the index holds. The tips and the time are those of the latest look.
	commit, tips string
	looked       time.Time
	// reading is set from the start of a look until its result is taken.
	reading chan reading
	// gap is what the commit's docs lack, and failure why the latest look failed.
	gap, failure string
}

type reading struct {
	commit  string
	records []record
	left    int
	err     error
}

// syncDocs returns what a caller should know is missing. A local repository is checked at each search;
// a remote is fetched behind the search, which waits only if there are no docs yet.
func (s *Service) syncDocs(ctx context.Context, sh *shelf) (gap string, _ error) {
	source, err := s.Sources.Source(sh.repo)
	if err != nil {
		return "No docs were searched: " + err.Error() + ".", nil //nolint:nilerr // the other kinds still answer
	}
	d := &sh.docs
	tips, local, err := source.LocalTips(ctx)
	if err != nil {
		tips = "" // the look says why
	}
	// The second round is for a commit that came after an earlier search's look began.
	for range 2 {
		var patience time.Duration
		if d.reading == nil {
			if local && tips == d.tips && d.commit != "" && d.failure == "" || tips == d.tips && time.Since(d.looked) < fetchEvery {
				break
			}
			if local || d.looked.IsZero() {
				patience = fetchWait
			}
			result, known := make(chan reading, 1), d.commit
			d.reading, d.tips, d.looked = result, tips, time.Now()
			s.work.Go(func() { result <- readDocs(sh.ctx, source, known) })
		}
		if !d.await(ctx, patience) {
			if local || d.commit == "" {
				return "The latest docs are still being read; search again soon.", ctx.Err()
			}
			break
		}
		if err := d.take(ctx, sh.index); err != nil {
			return "", err
		}
	}
	return cmp.Or(d.failure, d.gap), nil
}

// await reports whether the look has ended, and leaves its result to be taken.
func (d *docs) await(ctx context.Context, patience time.Duration) bool {
	select {
	case r := <-d.reading:
		d.reading <- r
	case <-time.After(patience):
	case <-ctx.Done():
	}
	return len(d.reading) > 0
}

func (d *docs) take(ctx context.Context, x *index) error {
	r := <-d.reading
	if r.err != nil {
		d.reading, d.failure = nil, fmt.Sprintf("Docs are missing or out of date: %s.", text.Line(x.masker.Scrub(fault.From(r.err).Message), 300))
		return nil //nolint:nilerr // the other kinds still answer
	}
	if r.commit != d.commit {
		if err := x.replace(ctx, kindDoc, r.records, nil); err != nil {
			d.reading <- r // for the next search
			return err
		}
		d.commit, d.gap = r.commit, leftOut(r.left, kindDoc)
	}
	d.reading, d.failure = nil, ""
	return nil
}

func readDocs(ctx context.Context, source *checkout.Source, known string) (r reading) {
	if _, r.commit, r.err = source.Base(ctx); r.err != nil || r.commit == known {
		return r
	}
	files, err := source.Files(ctx, r.commit)
	if err != nil {
		return reading{err: err}
	}
	files, r.left = choose(files)
	contents, err := source.Read(ctx, files)
	if err != nil {
		return reading{err: err}
	}
	for i, content := range contents {
		switch body, err := text.Decode(strings.NewReader(content), 2*maxFileKiB); {
		case err != nil:
			r.left++
		case !slices.Contains(body, 0): // else it is not text, whatever its name says
			r.records = append(r.records, record{source: files[i].Path, body: string(body)})
		}
	}
	return r
}

// choose returns the docs that fit, and counts the others. Plain text goes last, since it is often data.
func choose(files []checkout.File) (chosen []checkout.File, left int) {
	files = slices.DeleteFunc(files, func(f checkout.File) bool { return rank(f.Path) == 0 })
	slices.SortStableFunc(files, func(a, b checkout.File) int {
		return cmp.Or(rank(b.Path)-rank(a.Path), strings.Count(a.Path, "/")-strings.Count(b.Path, "/"))
	})
	var room allowance
	chosen = slices.DeleteFunc(files, func(f checkout.File) bool { return f.Size > maxFileKiB<<10 || !room.take(f.Size) })
	return chosen, len(files) - len(chosen)
}

// rank is 0 for a file that is not among the repository's own docs.
func rank(file string) int {
	dir, name := path.Split(strings.ToLower(file))
	if strings.Contains("/"+dir, "/node_modules/") || strings.Contains("/"+dir, "/vendor/") {
		return 0
	}
	switch path.Ext(name) {
	case ".md", ".markdown", ".mdx", ".rst", ".adoc":
		return 2
	case ".txt", ".text":
		return 1
	}
	if slices.Contains([]string{"readme", "changelog", "contributing"}, name) {
		return 2
	}
	return 0
}
