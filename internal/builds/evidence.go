package builds

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/fingerprint"
)

const (
	// lookBack is how many events before a failure may have brought its artifacts.
	lookBack = 64
	// sniffBytes is enough of an artifact to tell whether it is JUnit.
	sniffBytes = 4 << 10
)

// Scene is where a build stood at one of its events.
type Scene struct {
	Commit, Branch, Phase string
	// Command tells apart builds that run different commands.
	Command uint32
	// Failure is the seq of the attempt's latest phase.failed, or 0.
	Failure int64
	// Cancelled says that the build was aborted, or had been asked to.
	Cancelled bool
	// Default says whether the branch is the default one, if GitHub has told.
	Default *bool
}

// SceneAt returns the scene just after an event of a build.
func (s *Service) SceneAt(ctx context.Context, repo, slug string, e event.Event) (Scene, error) {
	return aggregate.ViewAt(ctx, s.store, ID(repo, slug), e.Seq, func(b *Build) (Scene, error) {
		scene := Scene{Commit: b.commit, Branch: b.branch, Command: b.command, Phase: cmp.Or(nameAt(factsOf(e), "phase"), b.phase),
			Cancelled: b.stage == Aborted || b.pendingAction() == Abort, Default: b.mirror.Default}
		if e.Type == TypeSetupFailed {
			scene.Phase = "setup"
		}
		if b.failure != nil {
			scene.Failure = b.failure.Seq
		}
		return scene, nil
	})
}

func factsOf(e event.Event) gjson.Result {
	if p, ok := e.Payload.(*event.Open); ok {
		return gjson.ParseBytes(p.Value)
	}
	return gjson.Result{}
}

// Passed reports whether the event says that a phase, or the whole build, succeeded.
func Passed(e event.Event) bool {
	return e.Type == TypePhaseCompleted || e.Type == TypeCompleted &&
		slices.Contains([]string{"success", "succeeded", "passed", "ok", "green", "merged"}, strings.ToLower(nameAt(factsOf(e), "outcome")))
}

// Evidence returns what a failure's cause is derived from. An artifact that is no longer in the store is left out.
func (s *Service) Evidence(ctx context.Context, repo, slug, phase string, e event.Event) (fingerprint.Evidence, error) {
	id, facts := ID(repo, slug), factsOf(e)
	out := fingerprint.Evidence{Cause: facts.Get("cause").Str, Phase: phase, Error: facts.Get("error").Str}
	if strings.TrimSpace(out.Cause) != "" {
		return out, nil
	}
	uploads, err := s.uploadsFor(ctx, id, e)
	if err != nil {
		return out, err
	}
	room := int64(2 * MaxReport)
	for _, kind := range slices.Sorted(maps.Keys(uploads)) {
		u := uploads[kind]
		if kind != "log" && u.Size > room {
			continue
		}
		data, err := s.log.ReadBlob(ctx, s.store.Name(id), u.blob(), 0, sniffBytes)
		junit := err == nil && fingerprint.IsJUnit(data)
		if err == nil && (junit || kind == "log") && u.Size > sniffBytes {
			data, err = s.log.ReadBlob(ctx, s.store.Name(id), u.blob(), 0, u.Size)
		}
		switch {
		case err != nil && (ctx.Err() != nil || fault.HasCode(err, fault.CodeUnavailable)):
			return out, err
		case err != nil:
		case junit:
			out.JUnit, room = append(out.JUnit, data), room-u.Size
		case kind == "log":
			out.Log = data
		}
	}
	return out, nil
}

// uploadsFor returns the latest artifact of each kind that came with a failure or during its
// phase. Those of an earlier phase or attempt would name the wrong cause.
func (s *Service) uploadsFor(ctx context.Context, id string, failure event.Event) (map[string]upload, error) {
	var earlier []event.Event
	if n := min(failure.Seq-1, lookBack); n > 0 {
		lines, err := s.store.Events(ctx, id, failure.Seq-1-n, int(n), 0)
		if err != nil {
			return nil, err
		}
		for _, line := range lines {
			if e, err := Catalog.Decode(line); err == nil {
				earlier = append(earlier, e)
			}
		}
	}
	uploads := map[string]upload{}
	for _, e := range append(earlier, failure) {
		if e.Type == TypeCreated || e.Type == TypePhaseStarted {
			clear(uploads)
		}
		var m meta
		if json.Unmarshal(e.Meta, &m) == nil {
			for _, u := range m.Artifacts {
				uploads[u.Kind] = u
			}
		}
		if e.Seq != failure.Seq && slices.Contains([]string{TypePhaseFailed, TypeSetupFailed, TypePhaseCompleted, TypeCompleted}, e.Type) {
			clear(uploads)
		}
	}
	return uploads, nil
}
