package githubin

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	gh "github.com/google/go-github/v93/github"

	"orchestrator/internal/builds"
	"orchestrator/internal/fault"
	"orchestrator/internal/github"
	"orchestrator/internal/text"
)

const (
	// maxJobs bounds the failed jobs whose logs are kept, and maxJobLog how much of the end of each.
	maxJobs, maxJobLog = 8, 2 << 20
	// patience bounds how long one failure, and the news behind it, waits for its logs.
	patience = 2 * time.Minute
	retries  = 2
)

// explain fills in what a red attempt's failed jobs say, or why they could not be heard.
func (s *Service) explain(ctx context.Context, r *repo, run *Run, seen *builds.Sighting) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var log strings.Builder
	var names, missing []string
	jobs, err := persist(ctx, r, func() ([]*gh.WorkflowJob, error) { return failedJobs(ctx, r, run) })
	if err != nil {
		missing = append(missing, "The jobs could not be listed: "+s.why(r, err))
	} else if len(jobs) == 0 {
		missing = append(missing, "There is no log, because GitHub lists no red job. See "+run.URL)
	}
	for _, job := range jobs[:min(len(jobs), maxJobs)] {
		name := s.line(jobName(job), 200)
		names = append(names, name)
		data, err := persist(ctx, r, func() ([]byte, error) { return jobLog(ctx, r, job) })
		if err != nil {
			missing = append(missing, fmt.Sprintf("The log of %s could not be fetched: %s", name, s.why(r, err)))
			continue
		}
		body := string(data)
		if len(data) == maxJobLog { // the cut may have left half of a secret
			_, body, _ = strings.Cut(body, "\n")
			body = "(the start of this log is left out)\n" + body
		}
		fmt.Fprintf(&log, "== Job %s ==\n%s\n", name, strings.TrimSuffix(strings.TrimPrefix(body, "\ufeff"), "\n"))
	}
	if len(jobs) > maxJobs {
		missing = append(missing, fmt.Sprintf("The logs of %d more jobs are left out.", len(jobs)-maxJobs))
	}
	summary := run.Workflow + " ended in " + run.Conclusion
	if len(names) > 0 {
		summary += ": " + strings.Join(names, ", ")
	}
	if log.Len() == 0 { // or unrelated failures would share the cause that GitHub was down
		seen.Cause = summary
	}
	seen.Error = text.Cut(strings.Join(append([]string{summary}, missing...), "\n"), 8<<10)
	seen.Log = log.String() + strings.Join(missing, "\n")
}

func (s *Service) why(r *repo, err error) string { return s.line(r.Fault(err).Error(), 400) }

// persist tries again while GitHub is down, but not for long: a wake without a log is better than a late one.
func persist[T any](ctx context.Context, r *repo, get func() (T, error)) (T, error) {
	return backoff.RetryWithData(func() (T, error) {
		got, err := get()
		if err != nil && !fault.HasCode(r.Fault(err), github.CodeDown) {
			err = backoff.Permanent(err)
		}
		return got, err
	}, backoff.WithContext(backoff.WithMaxRetries(backoff.NewExponentialBackOff(), retries), ctx))
}

func failedJobs(ctx context.Context, r *repo, run *Run) (failed []*gh.WorkflowJob, _ error) {
	var cancelled []*gh.WorkflowJob
	options := &gh.ListOptions{PerPage: perPage}
	for range maxPages {
		page, resp, err := r.API.Actions.ListWorkflowJobsAttempt(ctx, r.Owner, r.Name, run.Run, int64(run.Attempt), options)
		if err != nil {
			return nil, err
		}
		for _, job := range page.Jobs {
			if builds.Red(job.GetConclusion()) {
				failed = append(failed, job)
			} else if job.GetConclusion() == "cancelled" {
				cancelled = append(cancelled, job)
			}
		}
		if options.Page = resp.NextPage; options.Page == 0 {
			break
		}
	}
	if len(failed) == 0 { // a job that ran out of time can show as cancelled
		return cancelled, nil
	}
	return failed, nil
}

func jobName(job *gh.WorkflowJob) string {
	name := cmp.Or(job.GetName(), "unnamed")
	for _, step := range job.Steps {
		if builds.Red(step.GetConclusion()) {
			return fmt.Sprintf("%s (step %s)", name, step.GetName())
		}
	}
	return name
}

func jobLog(ctx context.Context, r *repo, job *gh.WorkflowJob) ([]byte, error) {
	link, resp, err := r.API.Actions.GetWorkflowJobLogs(ctx, r.Owner, r.Name, job.GetID(), 3)
	if err != nil && resp != nil && resp.Response != nil && github.Status(err) == 0 {
		err = gh.CheckResponse(resp.Response) // this call's own error has no status to act on
		err = cmp.Or(err, error(fault.Refused("GitHub gave no link to the log")))
	}
	if err != nil {
		return nil, err
	}
	return r.Download(ctx, link, maxJobLog)
}
