package harvest

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/builds"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/repourl"
	"orchestrator/internal/text"
)

// A claim keeps the start of long texts; the build's event has all of them.
const (
	maxSummary = 500 // characters
	maxDetails = 500
)

// tally counts the observations of one repository's builds.
type tally struct {
	total  int
	builds map[string]count
}

type count struct {
	slug  string
	n     int
	order int64
}

func (s *Service) observe(c aggregate.Commit[builds.Summary]) {
	b := c.Summary
	if b.Observations == 0 {
		return
	}
	s.mu.Lock()
	t := s.tallies[b.Repo]
	if t == nil {
		t = &tally{builds: map[string]count{}}
		s.tallies[b.Repo] = t
	}
	more := b.Observations - t.builds[b.Slug].n
	t.total, t.builds[b.Slug] = t.total+more, count{b.Slug, b.Observations, b.Order}
	s.mu.Unlock()
	if more > 0 {
		s.nudge(b.Repo)
	}
}

func (s *Service) observed(repo string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tallies[repo]; t != nil {
		return t.total
	}
	return 0
}

// unclaimed reads what the next run would claim, from the oldest build on.
func (s *Service) unclaimed(ctx context.Context, repo string) (found []Observation, _ error) {
	type backlog struct {
		count
		from mark
	}
	behind, err := aggregate.View(ctx, s.store, repourl.Key(repo), func(st *state) (behind []backlog, _ error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if t := s.tallies[repo]; t != nil && t.total > st.summary.Claimed {
			for slug, c := range t.builds {
				if from := st.marks[slug]; c.n > from.count {
					behind = append(behind, backlog{c, from})
				}
			}
		}
		return behind, nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(behind, func(a, b backlog) int { return cmp.Or(cmp.Compare(a.order, b.order), cmp.Compare(a.slug, b.slug)) })
	for _, b := range behind {
		more, err := s.read(ctx, repo, b.slug, b.from.seq, min(b.n-b.from.count, maxClaim-len(found)))
		if fault.HasCode(err, fault.CodeDamaged) {
			slog.Error("a build's observations cannot be read", "build", b.slug, "error", err)
		} else if err != nil {
			return nil, err
		}
		if found = append(found, more...); len(found) == maxClaim {
			break
		}
	}
	return found, nil
}

// read returns a build's next n observations after seq.
func (s *Service) read(ctx context.Context, repo, slug string, after int64, n int) (found []Observation, _ error) {
	for {
		lines, err := s.Builds.Store().Events(ctx, builds.ID(repo, slug), after, 500, 0)
		if err != nil || len(lines) == 0 {
			return found, err
		}
		after += int64(len(lines))
		for _, line := range lines {
			if gjson.GetBytes(line, "type").Str != builds.TypeObservation {
				continue
			}
			var e event.Stored
			if err := json.Unmarshal(line, &e); err != nil {
				return nil, err
			}
			if found = append(found, observationOf(slug, e)); len(found) == n {
				return found, nil
			}
		}
	}
}

func observationOf(slug string, e event.Stored) Observation {
	o := Observation{Build: slug, Seq: e.Seq, At: e.TS}
	var rest []string
	for name, value := range gjson.ParseBytes(e.Payload).ForEach {
		if name.Str == "summary" {
			o.Summary = text.Line(value.String(), maxSummary)
		} else {
			rest = append(rest, name.Str+": "+value.String())
		}
	}
	o.Details = text.Line(strings.Join(rest, "; "), maxDetails)
	return o
}
