package usage

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/config"
	"orchestrator/internal/fault"
	"orchestrator/internal/projection"
	"orchestrator/internal/registry"
)

// Ops returns usage.report and usage.calls.
func (l *Ledger) Ops() []*registry.Op {
	return []*registry.Op{registry.Define(registry.Spec{
		Name: "usage.report", Description: "Sums the tokens and cost of model calls, by model, task, session, build and UTC day.",
		Returns: "`{total, byModel, byTask, bySession, byBuild, byDay, omitted}`; `cost` is null where a call had no price",
		Level:   access.Viewer, Hints: registry.Read,
	}, l.report), registry.Define(registry.Spec{
		Name: "usage.calls", Description: "Lists model calls, failed ones too, oldest first.",
		Returns: "`{calls, cursor}`", Level: access.Viewer, Hints: registry.Read,
	}, l.list)}
}

// Filter chooses calls.
type Filter struct {
	registry.OptionalRepo
	Session string `json:"session,omitzero" jsonschema:"pattern=^[A-Za-z0-9_-]+$,maxLength=64" jsonschema_description:"Only this session's calls, even if it has been purged."`
	Since   string `json:"since,omitzero" jsonschema:"maxLength=64" jsonschema_description:"Only calls from then on: an RFC 3339 time, a UTC date, or an age such as 12h or 7d."`
}

func (f *Filter) wants(call *registry.Call, repo, session string) bool {
	return cmp.Or(f.Repo, repo) == repo && cmp.Or(f.Session, session) == session && call.Caller.Sees(repo)
}

// Input is the input of usage.report.
type Input struct {
	Filter
	Limit int  `json:"limit,omitzero" jsonschema:"minimum=1,maximum=500,default=100" jsonschema_description:"The most rows in each list."`
	Brief bool `json:"brief,omitzero" jsonschema_description:"Leave out the lists by session and by build, which take a reading of every call."`
}

// Sum adds up calls.
type Sum struct {
	Calls        int   `json:"calls"`
	FailedCalls  int   `json:"failedCalls"`
	InputTokens  int64 `json:"inputTokens"`
	OutputTokens int64 `json:"outputTokens"`
	CachedTokens int64 `json:"cachedTokens"`
	// Cost is nil if any call had no price. PricedCost is that of the others.
	Cost          *float64 `json:"cost"`
	PricedCost    float64  `json:"pricedCost"`
	UnpricedCalls int      `json:"unpricedCalls"`
}

func (s *Sum) add(c *Call) {
	s.Calls++
	s.InputTokens += c.InputTokens
	s.OutputTokens += c.OutputTokens
	s.CachedTokens += c.CachedTokens
	if c.Outcome == Failed {
		s.FailedCalls++
	}
	if c.unpriced() {
		s.UnpricedCalls++
	} else if c.Cost != nil {
		s.PricedCost += *c.Cost
	}
}

func (s *Sum) merge(more Sum) {
	s.Calls += more.Calls
	s.FailedCalls += more.FailedCalls
	s.InputTokens += more.InputTokens
	s.OutputTokens += more.OutputTokens
	s.CachedTokens += more.CachedTokens
	s.PricedCost += more.PricedCost
	s.UnpricedCalls += more.UnpricedCalls
}

func (s Sum) closed() Sum {
	s.PricedCost, _ = strconv.ParseFloat(strconv.FormatFloat(s.PricedCost, 'g', 10, 64), 64) // further digits come of adding floats
	if s.UnpricedCalls == 0 {
		s.Cost = new(s.PricedCost)
	}
	return s
}

// Total sums calls.
func Total(calls []Call) (s Sum) {
	for i := range calls {
		s.add(&calls[i])
	}
	return s.closed()
}

// Group says what a row sums. Sessions and builds come with their repository.
type Group struct {
	Model   string `json:"model,omitzero"`
	Task    string `json:"task,omitzero"`
	Session string `json:"session,omitzero"`
	Build   string `json:"build,omitzero"`
	Day     string `json:"day,omitzero"`
	Repo    string `json:"repo,omitzero"`
}

// Name is the group's model, task, session, build or day.
func (g Group) Name() string { return cmp.Or(g.Model, g.Task, g.Session, g.Build, g.Day) }

// Row is one line of a report.
type Row struct {
	Group
	Sum
}

// Report is the result of usage.report. Days are newest first, and other lists have the most tokens first.
type Report struct {
	Total     Sum   `json:"total"`
	ByModel   []Row `json:"byModel"`
	ByTask    []Row `json:"byTask"`
	BySession []Row `json:"bySession"`
	ByBuild   []Row `json:"byBuild"`
	ByDay     []Row `json:"byDay"`
	// Omitted counts the rows that each list had past the limit. The total includes them.
	Omitted map[string]int `json:"omitted,omitempty"`
}

// ParseSince reads the start of a period: a time, a date or an age. Empty means from the beginning.
func ParseSince(s string, now time.Time) (time.Time, error) {
	if s == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, s); err == nil {
			return t, nil
		}
	}
	var age config.Duration
	if age.UnmarshalText([]byte(s)) != nil {
		return now, fault.Invalid("since: %q is not a time such as 2026-01-31T09:00:00Z, a date such as 2026-01-31, or an age such as 7d", s)
	}
	return now.Add(-age.Duration), nil
}

func (l *Ledger) report(ctx context.Context, call *registry.Call, in *Input) (out Report, _ error) {
	since, err := ParseSince(in.Since, time.Now())
	if err != nil {
		return out, err
	}
	err = l.View(ctx, func(tx projection.Tx) error {
		out = summarise(partsFrom(tx, since, in.Brief && in.Session == ""), in, call)
		return nil
	})
	return out, err
}

type tally map[[2]string]*Sum

func (t tally) add(name, repo string, more Sum) {
	if name == "" {
		return
	}
	s := t[[2]string{name, repo}]
	if s == nil {
		s = new(Sum)
		t[[2]string{name, repo}] = s
	}
	s.merge(more)
}

func summarise(parts iter.Seq[Row], in *Input, call *registry.Call) Report {
	out, limit := Report{Omitted: map[string]int{}}, in.Limit
	models, tasks, sessions, builds, days := tally{}, tally{}, tally{}, tally{}, tally{}
	for p := range parts {
		if !in.wants(call, p.Repo, p.Session) {
			continue
		}
		out.Total.merge(p.Sum)
		models.add(cmp.Or(p.Model, "unknown"), "", p.Sum)
		tasks.add(p.Task, "", p.Sum)
		days.add(p.Day, "", p.Sum)
		if !in.Brief {
			sessions.add(p.Session, p.Repo, p.Sum)
			builds.add(p.Build, p.Repo, p.Sum)
		}
	}
	list := func(name string, t tally, group func(name, repo string) Group) (rows []Row) {
		for key, s := range t {
			rows = append(rows, Row{group(key[0], key[1]), s.closed()})
		}
		slices.SortFunc(rows, func(a, b Row) int {
			return cmp.Or(cmp.Compare(b.Day, a.Day), cmp.Compare(b.InputTokens+b.OutputTokens, a.InputTokens+a.OutputTokens),
				cmp.Compare(a.Name(), b.Name()), cmp.Compare(a.Repo, b.Repo))
		})
		if len(rows) > limit {
			out.Omitted[name] = len(rows) - limit
		}
		return rows[:min(len(rows), limit)]
	}
	out.Total = out.Total.closed()
	out.ByModel = list("byModel", models, func(name, _ string) Group { return Group{Model: name} })
	out.ByTask = list("byTask", tasks, func(name, _ string) Group { return Group{Task: name} })
	out.BySession = list("bySession", sessions, func(name, repo string) Group { return Group{Session: name, Repo: repo} })
	out.ByBuild = list("byBuild", builds, func(name, repo string) Group { return Group{Build: name, Repo: repo} })
	out.ByDay = list("byDay", days, func(name, _ string) Group { return Group{Day: name} })
	return out
}
