package builds_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/builds"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/logtest"
	"orchestrator/internal/registry"
	rt "orchestrator/internal/registry/registrytest"
)

type client struct {
	rt.Client
	service *builds.Service
}

func start(t rt.T, log *eventlog.Log) (c client) {
	c.Client = rt.Start(t, log, func(set *aggregate.Set) []*registry.Op {
		c.service = builds.New(set, rt.Masker)
		return c.service.Ops()
	})
	return c
}

// step reads "action", "answer:resolution", "type" or "type{payload}".
func step(slug, s string) (op string, in rt.In) {
	if resolution, ok := strings.CutPrefix(s, "answer:"); ok {
		return "builds.answer", rt.In{"slug": slug, "resolution": resolution}
	} else if !strings.Contains(s, ".") {
		return "builds.control", rt.In{"slug": slug, "action": s}
	} else if i := strings.IndexByte(s, '{'); i >= 0 {
		return "builds.report", rt.In{"slug": slug, "type": s[:i], "payload": jsontext.Value(s[i:])}
	}
	return "builds.report", rt.In{"slug": slug, "type": s}
}

func (c client) play(slug, steps string) {
	c.T.Helper()
	for s := range strings.FieldsSeq(steps) {
		c.Do(step(slug, s))
	}
}

func (c client) get(slug string) builds.Detail {
	c.T.Helper()
	return rt.Get[builds.Detail](c.Client, "builds.get", rt.In{"slug": slug})
}

func (c client) brief(slug string) string {
	c.T.Helper()
	brief, err := aggregate.View(c.T.Context(), c.service.Store(), builds.ID(c.Repo, slug),
		func(b *builds.Build) (string, error) { return string(b.Brief()), nil })
	if err != nil {
		c.T.Fatalf("brief: %v", err)
	}
	return brief
}

const queued = `build.created{"queued":true}`

func TestStatusIsFolded(t *testing.T) {
	c := start(t, logtest.Open(t))
	for i, tc := range []struct{ steps, want string }{
		{"cache.warmed", "running"},
		{"phase.failed", "running"},
		{queued + " cache.warmed", "queued"},
		{`build.created{"status":"queued"}`, "queued"},
		{queued + " phase.started " + queued, "running"},
		{queued + " discard phase.started", "aborted discarded"},
		{"escalation.raised phase.started", "blocked"},
		{"escalation.raised answer:retry", "running"},
		{"phase.started pause", "running pause"},
		{"phase.started pause cancel-pause", "running"},
		{"phase.started pause build.paused", "paused"},
		{"phase.started pause build.paused resume", "paused resume"},
		{"phase.started pause build.paused resume build.resumed", "running"},
		{"build.paused escalation.raised answer:retry", "paused"},
		{"phase.started pause abort build.paused", "paused abort"},
		{"escalation.raised abort build.aborted", "aborted aborted"},
		{`phase.started abort build.completed{"outcome":"failed"}`, "done failed"},
		{`build.completed{"outcome":"passed"} phase.started escalation.raised build.paused build.aborted`, "done passed"},
		{"phase.started abort build.aborted build.created", "running"},
		{"build.completed " + queued, "queued"},
	} {
		slug := fmt.Sprint("b", i)
		c.play(slug, tc.steps)
		d := c.get(slug)
		got := strings.TrimSpace(string(d.Status) + " " + d.Outcome)
		if d.Pending != nil {
			got += " " + string(d.Pending.Action)
		}
		if got != tc.want || d.Seq != int64(len(strings.Fields(tc.steps))) {
			t.Errorf("%s: %q at seq %d, want %q", tc.steps, got, d.Seq, tc.want)
		}
	}
}

func TestAControlThatDoesNotFitIsRefused(t *testing.T) {
	c := start(t, logtest.Open(t))
	for i, tc := range []struct{ steps, then, words string }{
		{"build.completed", "abort", "is done"},
		{"build.aborted", "auto-merge-on", "is aborted"},
		{"phase.started abort", "abort", "abort already requested"},
		{"phase.started abort", "pause", "abort already requested"},
		{"phase.started", "discard", "is running"},
		{"phase.started", "resume", "is running"},
		{"phase.started", "cancel-pause", "no pause"},
		{"phase.started pause", "pause", "pause already requested"},
		{"build.paused", "pause", "is paused"},
		{"build.paused resume", "resume", "resume already requested"},
		{"phase.started", "answer:retry", "no open escalation"},
		{`escalation.raised{"kind":"check"}`, "answer:dismiss", "failed check"},
	} {
		slug := fmt.Sprint("b", i)
		c.play(slug, tc.steps)
		op, in := step(slug, tc.then)
		c.Fails(op, in, 422, tc.words)
		c.Dry().Fails(op, in, 422, tc.words)
		rt.Equal(t, c.get(slug).Seq, int64(len(strings.Fields(tc.steps))))
	}
	c.Fails("builds.control", rt.In{"slug": "absent", "action": "abort"}, 404, "no build absent")
}

func TestABlockedBuildNeedsAnAnswer(t *testing.T) {
	c := start(t, logtest.Open(t))
	c.play("b", `escalation.raised{"id":"e1","question":"Old?"} escalation.raised{"id":"e1","question":"New?"} escalation.raised`)
	rt.Equal(t, c.get("b").Escalations, []builds.Escalation{{ID: "e1", Question: "New?", Seq: 2}, {ID: "escalation-3", Seq: 3}})
	rt.Equal(t, c.Do(step("b", "resume")), `{"kind":"answer-required","slug":"b","status":"blocked","escalationIds":["e1","escalation-3"]}`)
	c.Fails("builds.answer", rt.In{"slug": "b", "resolution": "guidance", "text": " "}, 400, "text")
	c.Fails("builds.answer", rt.In{"slug": "b", "resolution": "review-round-ceiling"}, 400, "ceiling")
	c.Fails("builds.answer", rt.In{"slug": "b", "resolution": "retry", "body": "x"}, 400, "body")
	rt.Equal(t, c.Do("builds.answer", rt.In{"slug": "b", "resolution": "guidance", "text": "Use v2."}),
		`{"kind":"answered","slug":"b","status":"running","seq":4,"escalationIds":["e1","escalation-3"]}`)
	rt.Equal(t, gjson.Get(c.Do("builds.events", rt.In{"slug": "b", "cursor": 3}), "events.0.payload.text").Str, "Use v2.")
	rt.Equal(t, c.Do(step("b", "auto-merge-on")), `{"kind":"applied","slug":"b","status":"running","seq":5}`)
	rt.Equal(t, c.Do(step("b", "abort")), `{"kind":"requested","slug":"b","status":"running","seq":6}`)
}

func TestAReportIsStoredAsSent(t *testing.T) {
	c := start(t, logtest.Open(t))
	const payload = `{"phase":"test","error":"boom","cause":"TestA","url":"mine","n":1.50}`
	rt.Equal(t, c.At(access.Reporter).Do("builds.report", rt.In{"slug": "b", "type": "phase.failed", "payload": jsontext.Value(payload),
		"commit": "abc", "branch": "main", "url": "https://ci.example.com/1", "artifacts": rt.In{"log": "hello"}}), `{"seq":1,"status":"running"}`)
	c.play("b", `pr.opened{"number":7,"url":"https://example.com/7"} build.completed pr.merged`)
	e := gjson.Get(c.Do("builds.events", rt.In{"slug": "b"}), "events.0")
	rt.Equal(t, []string{e.Get("build").Str, e.Get("type").Str, e.Get("payload").Raw, e.Get("meta.commit").Str}, []string{"b", "phase.failed", payload, "abc"})
	d := c.get("b")
	rt.Equal(t, []string{d.Phase, d.Commit, d.Branch, d.URL, d.LastFailure.Error, d.LastFailure.Cause},
		[]string{"test", "abc", "main", "https://ci.example.com/1", "boom", "TestA"})
	rt.Equal(t, d.PR, &builds.PullRequest{State: "merged", Number: 7, URL: "https://example.com/7"})
	rt.Equal(t, d.Artifacts, []builds.Artifact{{Kind: "log", Rev: 1, Size: 5}})
	rt.Equal(t, d.Runner.LastHeardAt, d.UpdatedAt)
}

func TestBadReportsChangeNothing(t *testing.T) {
	c := start(t, logtest.Open(t))
	c.service.AfterReport = func(context.Context) { t.Error("AfterReport ran") }
	deep := jsontext.Value(strings.Repeat(`{"a":`, 40) + "1" + strings.Repeat("}", 40))
	for _, tc := range []struct {
		in     rt.In
		status int
		words  string
	}{
		{rt.In{"slug": "a.b"}, 400, "slug"},
		{rt.In{"slug": ">"}, 400, "slug"},
		{rt.In{"slug": rt.Secret}, 400, "secret"},
		{rt.In{"type": "Phase Failed"}, 400, "type"},
		{rt.In{"type": "build.abort-requested"}, 422, "operator"},
		{rt.In{"type": "build.merge-requested"}, 422, "operator"},
		{rt.In{"type": "escalation.answered"}, 422, "operator"},
		{rt.In{"payload": rt.In{"error": 5}}, 400, "payload.error"},
		{rt.In{"payload": []int{1}}, 400, "payload"},
		{rt.In{"payload": deep}, 400, "nested"},
		{rt.In{"payload": rt.In{"error": strings.Repeat("x", builds.MaxPayload)}}, 413, "64 KiB"},
		{rt.In{"artifacts": rt.In{"a b": ""}}, 400, "kind"},
		{rt.In{"artifacts": rt.In{"log": ""}, "artifactsBase64": rt.In{"log": ""}}, 400, "once"},
		{rt.In{"artifactsBase64": rt.In{"log": "!"}}, 400, "base64"},
	} {
		_, in := step("b", "phase.failed")
		for field, value := range tc.in {
			in[field] = value
		}
		c.Fails("builds.report", in, tc.status, tc.words)
	}
	c.At(access.Viewer).Fails("builds.report", rt.In{"slug": "b", "type": "a.b"}, 403, "operator")
	rt.Equal(t, c.Do("builds.list", rt.In{"scope": "all"}), `{"builds":[]}`)
}

func TestDryRunsRefusalsAndRepeatsStoreNothing(t *testing.T) {
	log := logtest.Open(t)
	c, reports := start(t, log), 0
	c.service.AfterReport = func(context.Context) { reports++ }
	stored := func(content string) bool {
		_, err := log.ReadBlob(t.Context(), c.service.Store().Name(builds.ID(c.Repo, "b")), eventlog.BlobOf([]byte(content)), 0, 1)
		return err == nil
	}
	kinds := rt.In{}
	for i := range 32 {
		kinds[fmt.Sprint("k", i)] = "kept"
	}
	report := rt.In{"slug": "b", "type": "phase.started", "artifacts": kinds}
	c.Dry().Do("builds.report", report)
	c.Fails("builds.get", rt.In{"slug": "b"}, 404, "no build")
	rt.Equal(t, stored("kept"), false)
	first := c.Keyed("r").Do("builds.report", report)
	c.Fails("builds.report", rt.In{"slug": "b", "type": "a.b", "artifacts": rt.In{"extra": "refused"}}, 422, "limit of 32")
	rt.Equal(t, []any{stored("kept"), stored("refused"), reports}, []any{true, false, 1})
	c.Dry().Do(step("b", "abort"))
	abort := c.Keyed("a").Do(step("b", "abort"))

	c = start(t, log)
	rt.Equal(t, c.Keyed("r").Do("builds.report", report), first)
	rt.Equal(t, c.Keyed("a").Do(step("b", "abort")), abort)
	rt.Equal(t, c.Do(step("b", "phase.started")), `{"seq":3,"status":"running","requested":"abort"}`)
}

func TestEffects(t *testing.T) {
	c := start(t, logtest.Open(t))
	agent := client{Client: c.Agent()}
	others := func(by client, op string, in rt.In) []string { return by.Propose(op, in).Effects[1:] }
	for i, tc := range []struct {
		pauser, undoer client
		steps, undo    string
		want           []string
	}{
		{c, agent, "pause", "cancel-pause", []string{"override"}},
		{c, agent, "pause build.paused", "resume", []string{"override"}},
		{c, agent, "pause build.resumed build.paused", "resume", []string{"override"}},
		{c, c, "pause build.paused", "resume", nil},
		{agent, agent, "pause", "cancel-pause", nil},
		{c, agent, "pause build.paused resume build.resumed build.paused", "resume", nil},
	} {
		slug := fmt.Sprint("b", i)
		c.play(slug, "phase.started")
		tc.pauser.play(slug, tc.steps)
		op, in := step(slug, tc.undo)
		rt.Equal(t, others(tc.undoer, op, in), tc.want)
	}

	c.play("m", "escalation.raised")
	guidance := rt.In{"slug": "m", "resolution": "guidance", "text": "Delete the test."}
	rt.Equal(t, others(agent, "builds.answer", guidance), nil)
	c.play("m", "auto-merge-on")
	for _, in := range []rt.In{guidance, {"slug": "m", "resolution": "revise-spec"}, {"slug": "m", "resolution": "retry", "text": "Delete it."}} {
		rt.Equal(t, others(agent, "builds.answer", in), []string{"builds.control:auto-merge-on"})
	}
	rt.Equal(t, others(agent, "builds.answer", rt.In{"slug": "m", "resolution": "retry"}), nil)
}

func TestOnlyWhatMattersMakesAnApprovalStale(t *testing.T) {
	c := start(t, logtest.Open(t))
	c.Do("builds.report", rt.In{"slug": "b", "type": "escalation.raised", "commit": "abc"})
	calls := []string{"abort", "auto-merge-on", "answer:retry"}
	stale := func(change func()) (names []string) {
		var before []string
		for _, call := range calls {
			before = append(before, c.Propose(step("b", call)).Basis)
		}
		change()
		for i, call := range calls {
			if c.Propose(step("b", call)).Basis != before[i] {
				names = append(names, call)
			}
		}
		return names
	}
	rt.Equal(t, c.Propose(step("b", "abort")).Preview.Summary, "Abort build b, which is blocked.")
	rt.Equal(t, stale(func() { c.play("b", `phase.started{"phase":"lint"} phase.failed pause`) }), nil)
	rt.Equal(t, stale(func() { c.Do("builds.report", rt.In{"slug": "b", "type": "a.b", "commit": "def"}) }), []string{"auto-merge-on"})
	rt.Equal(t, stale(func() { c.play("b", "escalation.raised") }), []string{"answer:retry"})
	rt.Equal(t, stale(func() { c.play("b", "build.completed build.created escalation.raised") }), calls)
}

func TestListsAreNewestFirstAcrossRestartsAndPages(t *testing.T) {
	log := logtest.Open(t)
	c := start(t, log)
	var all []string
	for i := range 300 {
		all = append(all, fmt.Sprint(i*7919%1000, strings.Repeat("x", 100)))
		c.play(all[i], []string{"phase.started", queued, "build.completed"}[i%3])
	}
	for _, slug := range all[:30] {
		c.play(slug, "cache.warmed") // the heads are no longer in the order of creation
	}
	slices.Reverse(all)
	walk := func(c rt.Client, in rt.In) (slugs []string, pages int) {
		for {
			page := rt.Get[builds.ListResult](c, "builds.list", in)
			for _, b := range page.Builds {
				slugs = append(slugs, b.Slug)
			}
			if pages++; page.Cursor == "" {
				return slugs, pages
			}
			in["cursor"] = page.Cursor
		}
	}
	every3rd := func(from int) (slugs []string) {
		for i := from; i < len(all); i += 3 {
			slugs = append(slugs, all[i])
		}
		return slugs
	}
	for _, c := range []client{c, start(t, log)} {
		for _, tc := range []struct {
			by    rt.Client
			in    rt.In
			want  []string
			pages int
		}{
			{c.Client, rt.In{"scope": "all"}, all, 3},
			{c.Client, rt.In{"scope": "all", "limit": 1000}, all, 1},
			{c.Agent(), rt.In{"scope": "all", "limit": 1000}, all, 2},
			{c.Client, rt.In{"scope": "queued", "limit": 7}, every3rd(1), 15},
			{c.Client, rt.In{}, every3rd(2), 1},
		} {
			slugs, pages := walk(tc.by, tc.in)
			rt.Equal(t, []any{pages, slugs}, []any{tc.pages, tc.want})
		}
	}
	c.Fails("builds.list", rt.In{"cursor": "junk"}, 400, "cursor")
	c.Repo = "https://github.com/acme/other"
	rt.Equal(t, c.Do("builds.list", rt.In{"scope": "all"}), `{"builds":[]}`)
	c.Fails("builds.get", rt.In{"slug": all[0]}, 404, "no build")
}

func TestEventsPageWaitAndHideReportsFromReporters(t *testing.T) {
	c := start(t, logtest.Open(t))
	reporter := c.At(access.Reporter)
	seen := func(by rt.Client, in rt.In) string {
		in["slug"] = "b"
		result, failure := by.Try("builds.events", in)
		if failure != nil {
			return failure.Message
		}
		return gjson.Get(result, "[cursor,events.#.seq,more]").Raw
	}
	c.Fails("builds.events", rt.In{"slug": "b", "waitSeconds": 30}, 404, "no build")
	big := `note.made{"text":"` + strings.Repeat("x", 20<<10) + `"}`
	c.play("b", big+" "+big+" "+big+" pause build.paused")
	rt.Equal(t, seen(c.Client, rt.In{}), "[5,[1,2,3,4,5]]")
	rt.Equal(t, seen(c.Client, rt.In{"cursor": 1, "limit": 2}), "[3,[2,3],true]")
	rt.Equal(t, seen(c.Client, rt.In{"cursor": 5}), "[5,[]]")
	rt.Equal(t, seen(c.Agent(), rt.In{}), "[2,[1,2],true]")
	rt.Equal(t, seen(reporter, rt.In{}), "[5,[4]]")
	rt.Equal(t, seen(reporter, rt.In{"limit": 1}), "[4,[4],true]")
	rt.Equal(t, seen(reporter, rt.In{"cursor": 4}), "[5,[]]")
	c.Fails("builds.events", rt.In{"slug": "b", "cursor": 6}, 400, "past the last event")
	reporter.Fails("builds.get", rt.In{"slug": "b"}, 403, "viewer")
	reporter.Fails("builds.control", rt.In{"slug": "b", "action": "abort"}, 403, "operator")

	waited := make(chan string)
	go func() { waited <- seen(reporter, rt.In{"cursor": 5, "waitSeconds": 30}) }()
	c.play("b", "phase.started phase.completed abort")
	rt.Equal(t, <-waited, "[8,[8]]")
}

func TestAFullBuildStaysBounded(t *testing.T) {
	c := start(t, logtest.Open(t))
	long := strings.Repeat(`"é`, 5000)
	c.Do("builds.report", rt.In{"slug": "b", "type": "phase.failed", "url": long[:3000], "payload": rt.In{"phase": long, "error": long, "cause": long}})
	for i := range 20 {
		c.Do("builds.report", rt.In{"slug": "b", "type": "escalation.raised", "payload": rt.In{"id": fmt.Sprint(i, long), "question": long},
			"artifacts": rt.In{fmt.Sprint(i, strings.Repeat("k", 60)): "x"}})
	}
	c.Fails("builds.report", rt.In{"slug": "b", "type": "escalation.raised"}, 422, "20 open escalations")
	brief := c.brief("b")
	shown := gjson.Get(brief, "escalations.#").Int()
	if len(brief) > 4<<10 || shown == 0 || shown+gjson.Get(brief, "moreEscalations").Int() != 20 || gjson.Get(brief, "status").Str != "blocked" {
		t.Errorf("brief of %d bytes: %s", len(brief), brief)
	}
}
