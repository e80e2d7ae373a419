package usage

import (
	"flag"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"orchestrator/internal/access"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/logtest"
	"orchestrator/internal/registry"
	rt "orchestrator/internal/registry/registrytest"
)

var _ = flag.Set("rapid.seed", "1")

func TestABriefReportHasTheSumsOfTheWholeOne(t *testing.T) {
	log := logtest.Open(t)
	ledger := New(log, filepath.Join(t.TempDir(), "usage.db"))
	call, start := &registry.Call{Caller: access.Principal{Level: access.Admin}}, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	moment := rapid.Custom(func(t *rapid.T) time.Time {
		return start.Add(time.Duration(rapid.IntRange(0, 12).Draw(t, "")) * 6 * time.Hour)
	})
	sessions := 0
	rapid.Check(t, func(r *rapid.T) {
		sessions++
		name, repo := eventlog.Name{Kind: sessionKind, ID: fmt.Sprint("s", sessions)}, rapid.SampledFrom([]string{"a", "b"})
		_, err := log.Append(name, 0, fmt.Appendf(nil, "{\"summary\":{\"repo\":%q}}\n"+
			`{"seq":1,"ts":%q,"type":"step.completed","payload":{"model":"m%d","usage":{"inputTokens":%d,"cost":0.25}}}`,
			repo.Draw(r, "repo"), moment.Draw(r, "at").Format(time.RFC3339), sessions%3, sessions))
		rt.Equal(t, err, nil)
		if rapid.Bool().Draw(r, "purged") {
			calls, _ := ledger.Of(t.Context(), name.ID)
			record, _ := json.Marshal(calls)
			_, err = log.Append(eventlog.Name{Kind: "purge", ID: name.ID}, 0, fmt.Appendf(nil, "{}\n"+`{"payload":{"calls":%s}}`, record))
			rt.Equal(t, err, nil)
		}
		in := Input{Limit: 500}
		in.Repo, in.Since = repo.Draw(r, "filter"), moment.Draw(r, "since").In(time.FixedZone("", -7*3600)).Format(time.RFC3339)
		whole, err := ledger.report(t.Context(), call, &in)
		rt.Equal(t, err, nil)
		in.Brief, whole.BySession = true, nil
		brief, err := ledger.report(t.Context(), call, &in)
		rt.Equal(t, err, nil)
		want, _ := json.Marshal(whole)
		got, _ := json.Marshal(brief)
		rt.Equal(t, string(got), string(want))
	})
	all, _ := ledger.report(t.Context(), call, &Input{Limit: 1, Brief: true})
	rt.Equal(t, all.Total.Calls, sessions)
	none, _ := ledger.report(t.Context(), call, &Input{Filter: Filter{Since: "9999-12-31T23:59:59Z"}, Limit: 1, Brief: true})
	rt.Equal(t, none.Total.Calls, 0)
}
