// Package runner dispatches ready tickets, and takes each one's build through
// the repository's steps to a merge. What happens next is decided from the
// build's log alone, in progress.go and decide.go; the other files carry it out.
package runner

import (
	"slices"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/builds"
	"orchestrator/internal/config"
)

// progress is stored with each of the runner's commits. It names steps, and
// does not number them, because the config can change under a build.
type progress struct {
	// Commit is the work so far. It is empty until the build has a base.
	Commit string `json:"commit,omitzero"`
	// Base is the commit of the base branch that the work last took in, and Parcel the work since, if the store has it.
	Base   string `json:"base,omitzero"`
	Parcel parcel `json:"parcel,omitzero"`
	// Next is the step to run, and empty for the first. After the last, Through is set.
	Next    string            `json:"next,omitzero"`
	Through bool              `json:"through,omitzero"`
	Steps   map[string]record `json:"steps,omitempty"`
	// Failed is the step whose failure is being worked on, and FailureLog its log's revision.
	Failed     string `json:"failed,omitzero"`
	FailureLog int    `json:"failureLog,omitzero"`
	// Block is why the build last raised an escalation.
	Block  block `json:"block,omitzero"`
	Guided bool  `json:"guided,omitzero"`
	// Verified is the commit that was last green and published.
	Verified string `json:"verified,omitzero"`
	Landing  bool   `json:"landing,omitzero"`
	// Offered is the commit that was last published. It outlives a restart of the work.
	Offered string `json:"offered,omitzero"`
	// Unmerged is the green commit that the base was merged into, until the result is verified or built on.
	Unmerged string `json:"unmerged,omitzero"`
	// Starts counts the tries of one step that never ended, and Chases the merges of a moved base.
	Starts int `json:"starts,omitzero"`
	Chases int `json:"chases,omitzero"`
}

type block string

const (
	byStep     block = "step"
	byConflict block = "conflict"
	byLoss     block = "loss"
	byTrouble  block = "trouble" // with the workspace or the repository, and not with the work
)

// record is what one step has done in a build.
type record struct {
	// Passed is the commit that the step last passed on.
	Passed    string `json:"passed,omitzero"`
	Wrote     bool   `json:"wrote,omitzero"`
	Dismissed bool   `json:"dismissed,omitzero"`
	Rounds    int    `json:"rounds,omitzero"`
	Ceiling   int    `json:"ceiling,omitzero"`
}

// state is a build, its steps, and the events of the decision being made about it.
type state struct {
	builds.Run
	steps   []config.Step
	at      progress
	entries []builds.Entry
}

func stateOf(run builds.Run, steps []config.Step) (*state, error) {
	s := &state{Run: run, steps: steps, at: progress{Steps: map[string]record{}}}
	if run.Progress == nil {
		return s, nil
	}
	return s, json.Unmarshal(run.Progress, &s.at)
}

func (s *state) advance() (builds.Advance, error) {
	stored, err := json.Marshal(&s.at, json.Deterministic(true))
	return builds.Advance{Entries: s.entries, Commit: s.at.Commit, Progress: stored}, err
}

func (s *state) emit(eventType string, facts builds.Facts) {
	s.entries = append(s.entries, builds.Entry{Type: eventType, Facts: facts})
}

// attach gives the latest event an artifact.
func (s *state) attach(kind, content string) {
	s.entries[len(s.entries)-1].Artifacts = map[string]string{kind: content}
}

// emitLog is emit with a log, whose revision it returns.
func (s *state) emitLog(eventType string, facts builds.Facts, log string) int {
	s.Logs++
	facts.LogRev = s.Logs
	s.emit(eventType, facts)
	s.attach(artifactLog, log)
	return s.Logs
}

func (s *state) edit(step string, change func(*record)) {
	r := s.at.Steps[step]
	change(&r)
	s.at.Steps[step] = r
}

func (s *state) find(name string) int {
	return slices.IndexFunc(s.steps, func(step config.Step) bool { return step.Name == name })
}

// isCheck tells a step that judges the work from one that writes it. A check may
// leave files behind too, so having written is not enough to make a step an author.
func (s *state) isCheck(i int) bool {
	step := s.steps[i]
	switch {
	case step.Check != nil:
		return *step.Check
	case step.Review, step.OnFail != "" && step.OnFail != step.Name, i > 0 && i == len(s.steps)-1:
		return true
	}
	mends := slices.ContainsFunc(s.steps[i+1:], func(later config.Step) bool { return later.OnFail == step.Name })
	return !mends && !s.at.Steps[step.Name].Wrote
}
