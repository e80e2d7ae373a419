package builds

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
)

// The types that the daemon's own runner adds. They mean nothing in a reported build.
const (
	TypeSetupFailed   = "runner.setup-failed"
	TypeAnswerApplied = "runner.answer-applied"
	TypeVerified      = "build.verified"
	TypeConsentLapsed = "build.consent-lapsed"
	TypeBaseMerged    = "build.base-merged"
	TypeMerging       = "build.merging"
)

// The kinds of the runner's escalations. Only a review's can be dismissed.
const (
	KindCheck  = "check"
	KindReview = "review"
)

// dispatched is the part of the fold that only a build of the daemon's own runner has.
type dispatched struct {
	ticket   string
	progress jsontext.Value
	// unapplied is the answer that the runner has yet to act on.
	unapplied *Answered
	// consent is the commit that auto-merge was turned on for, if the build was green then.
	consent        string
	green, merging bool
}

func (b *Build) applyRun(e event.Event, p gjson.Result) {
	if b.ticket == "" || b.stage.Finished() {
		return
	}
	b.merging = e.Type == TypeMerging
	switch e.Type {
	case TypeCreated:
		b.autoMerge = p.Get("autoMerge").Bool()
	case TypeAnswerApplied:
		b.unapplied, b.green = nil, false
	case TypeVerified:
		b.green, b.phase = true, "awaiting-consent"
	case TypePhaseStarted:
		b.green = false
	case TypeMerging, TypeBaseMerged:
		b.phase = "merge"
	case TypeConsentLapsed:
		b.autoMerge, b.consent = false, ""
	}
}

// checkOutsider refuses a report that could stand in for the runner's own progress.
// It lets a person end an abort that no runner is left to acknowledge.
func (b *Build) checkOutsider(eventType string) error {
	if b.ticket == "" || eventType == TypeAborted && b.pendingAction() == Abort {
		return nil
	}
	return fault.Refused("build %s is run by the daemon itself, and takes no reports; choose another slug", b.slug)
}

// Run is a build as the daemon's runner sees it. Seq is 0 if there is no such build.
type Run struct {
	Seq int64
	// Ticket is empty if the build is not the runner's.
	Ticket  string
	Status  Status
	Outcome string
	Pending Action
	// Answer is the one that has yet to be acted on.
	Answer    *Answered
	AutoMerge bool
	// Consent is the green commit that auto-merge was turned on for. Turned on sooner, it covers any.
	Consent string
	PR      *PullRequest
	// Logs is the latest revision of the log.
	Logs     int
	Progress jsontext.Value
}

func (b *Build) run() Run {
	return Run{Seq: b.seq, Ticket: b.ticket, Status: b.Status(), Outcome: b.outcome, Pending: b.pendingAction(), Answer: b.unapplied,
		AutoMerge: b.autoMerge, Consent: b.consent, PR: b.pr, Logs: len(b.artifacts["log"]), Progress: b.progress}
}

// Facts is the payload of an event of the runner.
type Facts struct {
	Ticket     string     `json:"ticket,omitzero"`
	Queued     bool       `json:"queued,omitzero"`
	AutoMerge  bool       `json:"autoMerge,omitzero"`
	Phase      string     `json:"phase,omitzero"`
	Command    string     `json:"command,omitzero"`
	Cause      string     `json:"cause,omitzero"`
	Recheck    bool       `json:"recheck,omitzero"`
	Error      string     `json:"error,omitzero"`
	LogRev     int        `json:"logRev,omitzero"`
	Next       string     `json:"next,omitzero"`
	ID         string     `json:"id,omitzero"`
	Kind       string     `json:"kind,omitzero"`
	Question   string     `json:"question,omitzero"`
	Rounds     int        `json:"rounds,omitzero"`
	Resolution Resolution `json:"resolution,omitzero"`
	Summary    string     `json:"summary,omitzero"`
	Commit     string     `json:"commit,omitzero"`
	Base       string     `json:"base,omitzero"`
	Files      []string   `json:"files,omitzero"`
	Number     int64      `json:"number,omitzero"`
	URL        string     `json:"url,omitzero"`
	Outcome    string     `json:"outcome,omitzero"`
}

// Entry is one event of the runner.
type Entry struct {
	Type      string
	Facts     Facts
	Artifacts map[string]string
}

// Advance is one commit of the runner. With no entries it writes nothing.
type Advance struct {
	Entries []Entry
	// Ticket is set by the commit that creates the build.
	Ticket, Commit, Branch string
	// Progress is stored where no report can write, and comes back in Run.
	Progress jsontext.Value
}

// Run returns a build's state for the runner.
func (s *Service) Run(ctx context.Context, repo, slug string) (Run, error) {
	return aggregate.View(ctx, s.store, ID(repo, slug), func(b *Build) (Run, error) { return b.run(), nil })
}

// Advance commits what decide returns, against the very state that it was shown.
func (s *Service) Advance(ctx context.Context, repo, slug string, decide func(Run) (Advance, error)) error {
	id := ID(repo, slug)
	return s.store.Update(ctx, id, func(tx *aggregate.Tx[*Build]) error {
		b := tx.State
		a, err := decide(b.run())
		if err != nil {
			return err
		}
		for i, entry := range a.Entries {
			m := meta{Repo: repo, Slug: slug}
			if b.seq == 0 {
				m.Order, m.Ticket, m.Branch = s.index.nextOrder(tx.Now), a.Ticket, a.Branch
			}
			if a.Commit != b.commit {
				m.Commit = a.Commit
			}
			if i == len(a.Entries)-1 {
				m.Progress = a.Progress
			}
			if err := s.enter(ctx, tx, id, entry, m); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Service) enter(ctx context.Context, tx *aggregate.Tx[*Build], id string, entry Entry, m meta) error {
	for _, kind := range slices.Sorted(maps.Keys(entry.Artifacts)) {
		data := []byte(s.masker.Scrub(entry.Artifacts[kind]))
		if _, err := s.log.PutBlob(ctx, s.store.Name(id), data); err != nil {
			return err
		}
		blob := eventlog.BlobOf(data)
		m.Artifacts = append(m.Artifacts, upload{Artifact: Artifact{Kind: kind, Size: blob.Size}, Hash: blob.Hash})
	}
	payload, err := json.Marshal(&entry.Facts, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	plan, err := tx.State.report(entry.Type, s.masker.ScrubJSON(payload), m)
	if err != nil {
		return err
	}
	return tx.Do(plan)
}

// Read returns the whole of one revision of an artifact, or of the latest if rev is 0.
func (s *Service) Read(ctx context.Context, repo, slug, kind string, rev int) ([]byte, error) {
	id := ID(repo, slug)
	u, err := aggregate.View(ctx, s.store, id, func(b *Build) (upload, error) {
		all := b.artifacts[kind]
		if rev == 0 {
			rev = len(all)
		}
		if rev < 1 || rev > len(all) {
			return upload{}, fmt.Errorf("build %s has no revision %d of its %s", slug, rev, kind)
		}
		return all[rev-1], b.available(all[rev-1])
	})
	if err != nil || u.Size == 0 {
		return nil, err
	}
	return s.readBlob(ctx, id, u, 0, u.Size)
}

// OnChange registers f, before the set is loaded, for each commit to a repository's
// builds whose slugs have the prefix. It must not block.
func (s *Service) OnChange(repo, prefix string, f func()) {
	s.store.Observe(func(c aggregate.Commit[Summary]) {
		if c.Summary.Repo == repo && strings.HasPrefix(c.Summary.Slug, prefix) {
			f()
		}
	})
}
