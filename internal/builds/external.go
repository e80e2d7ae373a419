package builds

// External ties a build to the GitHub Actions run that it mirrors. Only the daemon sets it.
type External struct {
	Run         int64  `json:"run"`
	Attempt     int    `json:"attempt"`
	Workflow    string `json:"workflow,omitzero"`
	PullRequest int    `json:"pullRequest,omitzero"`
	Fork        bool   `json:"fork,omitzero"`
}

// External is the run that the build mirrors, or nil. The result must not be changed.
func (b *Build) External() *External { return b.external }

const (
	// typeRerunRequested marks the attempt after it as the daemon's own doing.
	typeRerunRequested = "build.rerun-requested"
	// typeRerunWithdrawn takes that back, since GitHub started no attempt.
	typeRerunWithdrawn = "build.rerun-withdrawn"
)

// Stage is how far an attempt of a run has come.
type Stage int

// The stages, in order.
const (
	Waiting Stage = iota + 1
	Working
	Concluded
)

// Mark orders what is heard of one run, so that a build never goes back.
type Mark struct {
	Attempt int   `json:"attempt"`
	Stage   Stage `json:"stage"`
}

// After reports whether m is news to one who knows other.
func (m Mark) After(other Mark) bool {
	return m.Attempt > other.Attempt || m.Attempt == other.Attempt && m.Stage > other.Stage
}

// mirror is stored beside the events of a mirrored run, where no report can write.
type mirror struct {
	Mark
	Muted   bool  `json:"muted,omitzero"`
	Default *bool `json:"default,omitzero"`
}

// mirrored is the part of the fold that follows GitHub.
type mirrored struct {
	external *External
	mirror   mirror
	// rerunOf is the latest attempt that the daemon was asked to run again.
	rerunOf int
}

// Link is what a summary says of a build's ties to GitHub.
type Link struct {
	Run  int64 `json:"run,omitzero"`
	Mark Mark  `json:"mark,omitzero"`
	// Awaited says that more news of the run is due.
	Awaited   bool   `json:"awaited,omitzero"`
	Muted     bool   `json:"muted,omitzero"`
	Own       bool   `json:"own,omitzero"`
	Pull      int64  `json:"pull,omitzero"`
	PullState string `json:"pullState,omitzero"`
}

func (b *Build) link() (l Link) {
	if b.external != nil {
		l.Run, l.Mark, l.Muted = b.external.Run, b.mirror.Mark, b.mirror.Muted
		l.Awaited = l.Mark.Stage != Concluded || b.rerunOf == l.Mark.Attempt
	}
	if b.pr != nil && b.pr.Number > 0 {
		l.Pull, l.PullState, l.Own = b.pr.Number, b.pr.State, b.ticket != ""
	}
	return l
}
