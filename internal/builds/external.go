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
