package knowledge

import (
	"context"
	"fmt"
	"strings"

	"orchestrator/internal/text"
)

const (
	kindDoc, kindNote, kindTicket, kindFailure = "doc", "note", "ticket", "failure"
	// maxBytes and maxRecords bound each kind in one repository's index.
	maxBytes, maxRecords = 16 << 20, 50_000
	maxError             = 2000
)

// allowance is what a kind has used of its bounds.
type allowance struct{ bytes, records int }

func (a *allowance) take(size int) bool {
	if a.bytes+size > maxBytes || a.records == maxRecords {
		return false
	}
	a.bytes, a.records = a.bytes+size, a.records+1
	return true
}

func leftOut(n int, kind string) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf("Size limits kept %d of the %ss out of the search.", n, kind)
}

// An origin is a kind whose records are in the log. Its version is that of its aggregate, so writes do nothing for search.
type origin struct {
	kind    string
	version func(repo string) uint64
	// records are in the order in which they get room.
	records func(ctx context.Context, repo string) ([]record, error)
}

func (s *Service) origins() []origin {
	return []origin{{kindNote, s.Notes.Version, s.notes}, {kindTicket, s.Tickets.Version, s.tickets}, {kindFailure, s.Failures.Version, s.failures}}
}

// mark is how far the index has followed an origin.
type mark struct {
	version uint64
	gap     string
}

func (s *Service) sync(ctx context.Context, sh *shelf, o origin) (gap string, _ error) {
	version := o.version(sh.repo) // before the read, so that a write between them is seen next time
	if m := sh.marks[o.kind]; m.version == version {
		return m.gap, nil
	}
	all, err := o.records(ctx, sh.repo)
	if err != nil {
		return "", err
	}
	var room allowance
	for _, r := range all {
		if !room.take(len(r.title) + len(r.body) + len(r.tags)) {
			break
		}
	}
	err = sh.index.replace(ctx, o.kind, all[:room.records], func(seq int64) (string, error) {
		reported, err := s.Failures.ErrorOf(ctx, sh.repo, seq)
		return text.Cut(s.Masker.Scrub(reported), maxError), err
	})
	if err == nil {
		sh.marks[o.kind] = mark{version, leftOut(len(all)-room.records, o.kind)}
	}
	return sh.marks[o.kind].gap, err
}

func (s *Service) notes(ctx context.Context, repo string) ([]record, error) {
	n, err := s.Notes.Current(ctx, repo)
	return []record{{source: "notes", body: n.Document}}, err
}

func (s *Service) tickets(ctx context.Context, repo string) ([]record, error) {
	texts, err := s.Tickets.Texts(ctx, repo)
	all := make([]record, len(texts))
	for i, t := range texts {
		all[i] = record{source: t.ID, title: t.Title, state: t.State, body: t.Body, tags: t.Cause + " " + strings.Join(t.Labels, " ")}
	}
	return all, err
}

func (s *Service) failures(ctx context.Context, repo string) ([]record, error) {
	texts, err := s.Failures.Texts(ctx, repo)
	all := make([]record, len(texts))
	for i, f := range texts {
		body := strings.Join(append([]string{f.Cause}, f.Tests...), "\n") + "\nLast failed in build " + f.Seen.Build + "."
		all[i] = record{source: f.Cause, body: body, tags: f.Seen.Phase + " " + f.Seen.Branch, detail: f.Seq}
	}
	return all, err
}
