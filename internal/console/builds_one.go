package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/builds"
	"orchestrator/internal/event"
	"orchestrator/internal/text"
)

type buildView struct {
	builds.Detail
	Repo     place
	Timeline []moment
	// Cursor is where the timeline goes on.
	Cursor int64
	Log    *logView
}

func buildPage(v *visit, repo place) (err error) {
	page := buildView{Repo: repo}
	if page.Detail, err = call[builds.Detail](v, "builds.get", args{"repo": repo, "slug": v.r.PathValue("slug")}); err != nil {
		return err
	}
	if err := page.readTimeline(v); err != nil {
		return err
	}
	if slices.ContainsFunc(page.Artifacts, func(a builds.Artifact) bool { return a.Kind == "log" }) {
		page.Log = &logView{Repo: repo, Slug: page.Slug, Kind: "log"}
		page.Log.Problem = page.Log.read(v, args{"limit": logPreview})
	}
	return v.page("build", "Build "+page.Slug, page)
}

// readTimeline reads the latest events up to the page's cursor, newest first.
func (b *buildView) readTimeline(v *visit) error {
	last, err := wholeNumber("cursor", cmp.Or(v.Query("cursor"), "0"))
	if err != nil {
		return err
	}
	last = min(cmp.Or(last, b.Seq), b.Seq)
	b.Cursor = max(0, last-listRows)
	for at := b.Cursor; at < last; { // large events make a reply end early
		got, err := peek[struct {
			Events []event.Stored `json:"events"`
		}](v, "builds.events", args{"repo": b.Repo, "slug": b.Slug, "cursor": at, "limit": last - at})
		if err != nil || len(got.Events) == 0 {
			return err
		}
		for _, e := range got.Events {
			b.Timeline, at = append(b.Timeline, momentOf(e)), e.Seq
		}
	}
	slices.Reverse(b.Timeline)
	return nil
}

// moment is an event in a build's timeline.
type moment struct {
	event.Stored
	What, Subject, Words, Tone string
}

var momentTones = map[string]string{
	builds.TypePhaseCompleted: "ok", builds.TypePRMerged: "ok",
	builds.TypePhaseFailed: "bad", builds.TypeAborted: "bad", builds.TypePRConflicted: "bad",
	builds.TypeEscalation: "warn", builds.TypePaused: "warn",
}

func momentOf(e event.Stored) moment {
	what := strings.NewReplacer(".", " ", "-", " ").Replace(e.Type)
	if rest, ok := strings.CutPrefix(what, "pr "); ok {
		what = "pull request " + rest
	}
	return moment{e, what, firstOf(e.Payload, 80, "phase", "outcome", "resolution", "number"),
		firstOf(e.Payload, 300, "error", "question", "summary", "text", "reason"), momentTones[e.Type]}
}

func firstOf(payload jsontext.Value, runes int, fields ...string) string {
	for _, field := range fields {
		if s := gjson.GetBytes(payload, field).String(); s != "" {
			return text.Line(s, runes)
		}
	}
	return ""
}

// control is a button, with the question to ask first if there is one.
type control struct {
	Action                builds.Action
	Label, Class, Confirm string
}

var controls = []control{
	{builds.Resume, "Resume", "primary", ""},
	{builds.Pause, "Pause", "", ""},
	{builds.CancelPause, "Cancel the pause", "", ""},
	{builds.AutoMergeOn, "Turn auto-merge on", "", "Let this build merge by itself once it is green?"},
	{builds.AutoMergeOff, "Turn auto-merge off", "", ""},
	{builds.Abort, "Abort", "danger", "Abort this build? It cannot be resumed."},
	{builds.Discard, "Discard", "danger", "Discard this queued build?"},
}

// Buttons are the controls that fit the build.
func (b buildView) Buttons() []control {
	return slices.DeleteFunc(slices.Clone(controls), func(c control) bool { return !slices.Contains(b.Controls, c.Action) })
}

// Takes reports whether the build can be answered that way.
func (b buildView) Takes(r builds.Resolution) bool { return slices.Contains(b.Resolutions, r) }

// Rerunnable reports whether the build is a finished run on GitHub Actions that had a failure.
func (b buildView) Rerunnable() bool {
	return b.External != nil && b.Status.Finished() && b.LastFailure != nil
}

func writeBuild(v *visit, repo place, op string, in args) error {
	slug := v.r.PathValue("slug")
	in["slug"] = slug
	return repo.submit(v, op, in, repo.Build(slug), buildPage)
}

func controlBuild(v *visit, repo place) error {
	action := builds.Action(v.field("action"))
	in := args{"action": action}
	if action != builds.Pause && action != builds.AutoMergeOff { // a brake must work from a stale page too
		in["expected"] = v.field("expected")
	}
	return writeBuild(v, repo, "builds.control", in)
}

func rerunBuild(v *visit, repo place) error { return writeBuild(v, repo, "builds.rerun", args{}) }

// answerBuild takes one form with a button for each resolution, and passes on the fields that go with the one pressed.
func answerBuild(v *visit, repo place) error {
	resolution := builds.Resolution(v.field("resolution"))
	in := args{"resolution": resolution, "text": v.field("text"), "expected": v.field("expected")}
	if resolution == builds.ReviseSpec {
		in["body"] = v.field("body")
	}
	if resolution == builds.RoundCeiling {
		in["ceiling"] = v.field("ceiling") // the operation words the refusal of what is no number
		if n, err := wholeNumber("ceiling", v.field("ceiling")); err == nil {
			in["ceiling"] = n
		}
	}
	return writeBuild(v, repo, "builds.answer", in)
}
