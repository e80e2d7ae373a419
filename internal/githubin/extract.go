package githubin

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	gh "github.com/google/go-github/v93/github"

	"orchestrator/internal/builds"
	"orchestrator/internal/config"
	"orchestrator/internal/glob"
	"orchestrator/internal/text"
)

func (s *Service) line(raw string, runes int) string { return text.Line(s.masker.Scrub(raw), runes) }

// runOf returns nil for a run with no id. The repository is that of a delivery, or nil.
func (s *Service) runOf(w *gh.WorkflowRun, repo *gh.Repository) *Run {
	if w.GetID() <= 0 {
		return nil
	}
	r := &Run{
		External: builds.External{Run: w.GetID(), Attempt: max(1, w.GetRunAttempt()), Workflow: s.line(cmp.Or(w.GetName(), w.GetPath(), "workflow"), 128)},
		Stage:    builds.Waiting, WorkflowID: w.GetWorkflowID(), Path: s.line(w.GetPath(), 256), Merged: w.GetEvent() == "pull_request",
		Commit: s.line(w.GetHeadSHA(), 128), Branch: s.line(w.GetHeadBranch(), 256), DefaultBranch: s.line(repo.GetDefaultBranch(), 256),
		URL: s.line(w.GetHTMLURL(), 2048), Updated: w.GetUpdatedAt().UTC(),
	}
	switch w.GetStatus() {
	case "in_progress":
		r.Stage = builds.Working
	case "completed":
		r.Stage, r.Conclusion = builds.Concluded, s.line(w.GetConclusion(), 64)
		if r.Conclusion == "action_required" { // the same attempt goes on once somebody approves it
			r.Stage, r.Conclusion = builds.Waiting, ""
		}
	}
	home := cmp.Or(w.GetRepository().GetID(), repo.GetID())
	if w.HeadRepository == nil { // as when the fork has been deleted
		r.Fork = strings.HasPrefix(w.GetEvent(), "pull_request")
	} else {
		r.Fork = w.HeadRepository.GetID() != home
	}
	for _, pr := range w.PullRequests {
		// The list also has other repositories' pull requests from this branch.
		if base := pr.GetBase().GetRepo().GetID(); base == home || base == 0 {
			r.PullRequest = cmp.Or(r.PullRequest, pr.GetNumber())
		}
	}
	return r
}

// pullOf returns nil while GitHub has yet to work out whether an open pull request conflicts, unless it was just reopened.
func (s *Service) pullOf(pr *gh.PullRequest, reopened bool) *Pull {
	p := &Pull{builds.PullRequest{Number: int64(pr.GetNumber()), URL: s.line(pr.GetHTMLURL(), 2048)}, pr.GetUpdatedAt().UTC()}
	switch {
	case p.Number <= 0:
		return nil
	case pr.GetState() == "closed" && (pr.GetMerged() || pr.MergedAt != nil): // lists have only the time
		p.State = builds.PullMerged
	case pr.GetState() == "closed":
		p.State = builds.PullClosed
	case pr.GetMergeableState() == "dirty" || pr.Mergeable != nil && !*pr.Mergeable:
		p.State = builds.PullConflicted
	case pr.GetMergeable() || reopened:
		p.State = builds.PullOpen
	default:
		return nil
	}
	return p
}

func (r *Run) mark() builds.Mark { return builds.Mark{Attempt: r.Attempt, Stage: r.Stage} }

// command is the same for the runs whose results on one commit should agree.
func (r *Run) command() string {
	if r.Merged {
		return fmt.Sprintf("workflow %d, merged with the base", r.WorkflowID)
	}
	return fmt.Sprint("workflow ", r.WorkflowID)
}

// lane is the same for the runs of which a newer replaces an older.
func (r *Run) lane() string { return fmt.Sprint(r.command(), " ", r.Fork, " ", r.Branch) }

func (r *Run) wakes(c *config.GitHub) bool {
	allows := func(globs []string, name string) bool { return len(globs) == 0 || glob.MatchAny(globs, name) }
	return (!r.Fork || c.WakeForks) && allows(c.WakeBranches, r.Branch) &&
		(allows(c.WakeWorkflows, r.Workflow) || allows(c.WakeWorkflows, r.Path) || allows(c.WakeWorkflows, path.Base(r.Path)))
}
