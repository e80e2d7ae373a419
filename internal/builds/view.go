package builds

import (
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Row is a build as lists show it.
type Row struct {
	Slug    string `json:"slug"`
	Status  Status `json:"status"`
	Outcome string `json:"outcome,omitzero"`
	Phase   string `json:"phase,omitzero"`
	Commit  string `json:"commit,omitzero"`
	Branch  string `json:"branch,omitzero"`
	// Requested is the control that the runner has yet to acknowledge.
	Requested Action    `json:"requested,omitzero"`
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt"`
}

// Summary is stored with each commit.
type Summary struct {
	Repo string `json:"repo"`
	// Order is higher for a build that was created later.
	Order int64 `json:"order"`
	Row
	// Observations counts the observation.recorded events of all attempts.
	Observations int `json:"observations,omitzero"`
	// Oldest is when the oldest artifact that could expire was stored, in Unix milliseconds. Earlier releases left it 0.
	Oldest int64 `json:"oldest,omitzero"`
	Link   Link  `json:"link,omitzero"`
}

// Summary implements aggregate.State.
func (b *Build) Summary() Summary {
	return Summary{b.repo, b.order, Row{
		Slug: b.slug, Status: b.Status(), Outcome: b.outcome, Phase: b.phase, Commit: b.commit, Branch: b.branch,
		Requested: b.pendingAction(), CreatedAt: b.created, UpdatedAt: b.updated,
	}, b.observations, b.oldestArtifact(), b.link()}
}

// Detail is the result of builds.get.
type Detail struct {
	Slug    string `json:"slug"`
	Status  Status `json:"status"`
	Outcome string `json:"outcome"`
	Phase   string `json:"phase"`
	Attempt int    `json:"attempt"`
	// Ticket is what the daemon's own runner is building.
	Ticket string `json:"ticket,omitzero"`
	Commit string `json:"commit,omitzero"`
	Branch string `json:"branch,omitzero"`
	URL    string `json:"url,omitzero"`
	// External is the GitHub Actions run that the build mirrors.
	External *External `json:"external,omitzero"`
	// Pending is the control that the runner has yet to acknowledge.
	Pending     *Request     `json:"pending"`
	AutoMerge   bool         `json:"autoMerge"`
	Runner      Runner       `json:"runner"`
	LastFailure *Failure     `json:"lastFailure"`
	PR          *PullRequest `json:"pr"`
	// Artifacts has the latest revision of each kind.
	Artifacts   []Artifact   `json:"artifacts"`
	Escalations []Escalation `json:"escalations"`
	// Controls and Resolutions are those of builds.control and builds.answer that would change the build now.
	Controls    []Action     `json:"controls,omitempty"`
	Resolutions []Resolution `json:"resolutions,omitempty"`
	// Basis is for the expected of those two operations.
	Basis string `json:"basis"`
	// Seq is the latest event, and so a cursor for builds.events.
	Seq       int64     `json:"seq"`
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt"`
}

// Runner says when the build last reported.
type Runner struct {
	LastHeardAt   time.Time `json:"lastHeardAt"`
	SilentSeconds int64     `json:"silentSeconds"`
}

func (b *Build) detail(now time.Time) Detail {
	return Detail{
		Slug: b.slug, Status: b.Status(), Outcome: b.outcome, Phase: b.phase, Attempt: b.number, Ticket: b.ticket, External: b.external,
		Commit: b.commit, Branch: b.branch, URL: b.url, Pending: b.pending, AutoMerge: b.autoMerge,
		Runner:      Runner{b.heard, max(0, int64(now.Sub(b.heard)/time.Second))},
		LastFailure: b.failure, PR: b.pr, Artifacts: b.latestArtifacts(), Escalations: b.escalations,
		Controls: b.controls(), Resolutions: b.resolutions(), Basis: b.basis(), Seq: b.seq, CreatedAt: b.created, UpdatedAt: b.updated,
	}
}

func (b *Build) kinds() []string { return slices.Sorted(maps.Keys(b.artifacts)) }

func (b *Build) latestArtifacts() (latest []Artifact) {
	for _, kind := range b.kinds() {
		revisions := b.artifacts[kind]
		latest = append(latest, revisions[len(revisions)-1].Artifact)
	}
	return latest
}

const maxBrief = 4 << 10

type brief struct {
	Slug            string       `json:"slug"`
	Status          Status       `json:"status"`
	Outcome         string       `json:"outcome,omitzero"`
	Phase           string       `json:"phase,omitzero"`
	Commit          string       `json:"commit,omitzero"`
	Branch          string       `json:"branch,omitzero"`
	URL             string       `json:"url,omitzero"`
	Requested       Action       `json:"requested,omitzero"`
	LastFailure     *Failure     `json:"lastFailure,omitzero"`
	Escalations     []Escalation `json:"escalations"`
	MoreEscalations int          `json:"moreEscalations,omitzero"`
	Artifacts       []Artifact   `json:"artifacts"`
	MoreArtifacts   int          `json:"moreArtifacts,omitzero"`
}

// Brief is the build's state for a wake, in at most 4 KiB. It depends on the events alone.
func (b *Build) Brief() jsontext.Value {
	for room := 1024; ; room /= 2 {
		data, _ := json.Marshal(b.briefWithin(room), jsontext.AllowInvalidUTF8(true)) // nothing else can fail
		if len(data) <= maxBrief {
			return data
		}
	}
}

// briefWithin gives each text room bytes, and lists a length in proportion.
func (b *Build) briefWithin(room int) brief {
	short := func(s string) string { return shorten(s, room) }
	out := brief{Slug: b.slug, Status: b.Status(), Outcome: short(b.outcome), Phase: short(b.phase),
		Commit: short(b.commit), Branch: short(b.branch), URL: short(b.url), Requested: b.pendingAction()}
	if f := b.failure; f != nil {
		out.LastFailure = &Failure{short(f.Phase), short(f.Error), short(f.Cause), f.Seq, f.At}
	}
	for _, e := range b.escalations[:min(len(b.escalations), room/64)] {
		out.Escalations = append(out.Escalations, Escalation{e.ID, short(e.Question), short(e.Kind), e.Seq, e.Rounds})
	}
	all := b.latestArtifacts()
	out.Artifacts = all[:min(len(all), room/32)]
	out.MoreEscalations, out.MoreArtifacts = len(b.escalations)-len(out.Escalations), len(all)-len(out.Artifacts)
	return out
}
