package notes

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
)

// HistoryInput is the input of notes.history.
type HistoryInput struct {
	registry.Repo
	registry.Page
}

// History is the result of notes.history.
type History struct {
	Cursor    string     `json:"cursor,omitzero"`
	Revisions []Revision `json:"revisions"`
}

// Revision is a revision without its text.
type Revision struct {
	Revision int64 `json:"revision"`
	Metadata
	Bytes int `json:"bytes"`
}

func (s *Service) history(ctx context.Context, _ *registry.Call, in *HistoryInput) (out History, _ error) {
	current, err := s.Current(ctx, in.Repo.Repo)
	if err != nil {
		return out, err
	}
	last := current.Revision
	if in.Cursor != "" {
		before, err := strconv.ParseInt(in.Cursor, 10, 64)
		if err != nil || before < 1 || before > last {
			return out, fault.Invalid("cursor: %.40q is not from a page of revisions; leave it out to start again", in.Cursor)
		}
		last = before - 1
	}
	first := max(current.oldest(), last-int64(in.Limit)+1)
	if first > last {
		return out, nil
	}
	found, err := s.span(ctx, in.Repo.Repo, first, last)
	for _, n := range slices.Backward(found) {
		out.Revisions = append(out.Revisions, Revision{n.Revision, Metadata{n.Author, n.WrittenAt}, len(n.Document)})
	}
	if first > current.oldest() {
		out.Cursor = strconv.FormatInt(first, 10)
	}
	return out, err
}

// span reads the revisions from first to last, which must exist.
func (s *Service) span(ctx context.Context, repo string, first, last int64) (found []Note, _ error) {
	for next := first; next <= last; {
		lines, err := s.store.Events(ctx, repourl.Key(repo), next-1, int(last-next+1), 0)
		if err != nil {
			return nil, err
		}
		if len(lines) == 0 {
			return nil, fmt.Errorf("revision %d of the notes of %s is not in the log", next, repo)
		}
		for _, line := range lines {
			e, err := Catalog.Decode(line)
			if err != nil {
				return nil, err
			}
			found, next = append(found, noteOf(e)), e.Seq+1
		}
	}
	return found, nil
}
