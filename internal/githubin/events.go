package githubin

import (
	"time"

	"orchestrator/internal/builds"
	"orchestrator/internal/event"
)

// Catalog lists the events of a repository's inbox.
var Catalog = event.Closed(
	event.Define[Began]("The daemon began to follow the repository. Runs that ended before are history.", event.System),
	event.Define[Received]("A webhook or a poll brought news of a run or a pull request.", event.System),
	event.Define[Handled]("The builds have a piece of news.", event.System),
	event.Define[Polled]("A poll has seen every run up to this one.", event.System),
)

// Began is written once.
type Began struct {
	At time.Time `json:"at"`
}

// Received has a run or a pull request.
type Received struct {
	Run  *Run  `json:"run,omitzero"`
	Pull *Pull `json:"pull,omitzero"`
	// Quiet says that it is old news, which wakes nobody.
	Quiet bool `json:"quiet,omitzero"`
	// Early says that no build was yet in need of the pull request's state.
	Early bool `json:"early,omitzero"`
}

// Handled names the seq of a Received.
type Handled struct {
	Seq int64 `json:"seq"`
}

// Polled is where the next poll may stop paging.
type Polled struct {
	Through int64 `json:"through"`
	// History is set by the first poll.
	History History `json:"history,omitzero"`
}

// History is the highest id and the latest time of the runs that had ended
// before the daemon began. Both are GitHub's, so the two clocks need not agree later.
type History struct {
	Run     int64     `json:"run"`
	Updated time.Time `json:"updated"`
}

// Run is what is kept of a workflow run.
type Run struct {
	builds.External
	Stage      builds.Stage `json:"stage"`
	Conclusion string       `json:"conclusion,omitzero"`
	WorkflowID int64        `json:"workflowId"`
	Path       string       `json:"path,omitzero"`
	// Merged says that it built a pull request merged with its base, and not the commit alone.
	Merged        bool      `json:"merged,omitzero"`
	Commit        string    `json:"commit"`
	Branch        string    `json:"branch,omitzero"`
	DefaultBranch string    `json:"defaultBranch,omitzero"`
	URL           string    `json:"url,omitzero"`
	Updated       time.Time `json:"updated"`
}

// Pull is what is kept of a pull request.
type Pull struct {
	builds.PullRequest
	Updated time.Time `json:"updated"`
}

// EventType implements event.Payload.
func (*Began) EventType() string { return "github.began" }

// EventType implements event.Payload.
func (*Received) EventType() string { return "github.received" }

// EventType implements event.Payload.
func (*Handled) EventType() string { return "github.handled" }

// EventType implements event.Payload.
func (*Polled) EventType() string { return "github.polled" }
