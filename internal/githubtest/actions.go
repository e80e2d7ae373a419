package githubtest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

const completed = "completed"

// Run is one attempt of a workflow run. By default it is a push to the default branch that failed workflow "CI".
type Run struct {
	ID                           int64
	Number, Attempt              int
	Workflow, Branch, SHA, Event string
	Status, Conclusion           string
	Actor, TriggeringActor       string
	Fork                         bool
	Pulls                        []int
	Jobs                         []Job
	Created, Started, Updated    time.Time
}

// Job is a job of a run, whose status and conclusion it has by default.
type Job struct {
	ID                            int64
	Name, Status, Conclusion, Log string
	// Expired makes the log answer 410.
	Expired bool
}

func madeUpSHA(id int64) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, id)))[:40] }

// AddRun adds a run, and returns it with its defaults filled in.
func (r *Repo) AddRun(run Run) Run {
	defer r.s.lock()()
	run.ID, run.Number, run.Attempt = cmp.Or(run.ID, r.s.newID()), cmp.Or(run.Number, len(r.runs)+1), max(run.Attempt, 1)
	run.Workflow, run.Branch, run.Event = cmp.Or(run.Workflow, "CI"), cmp.Or(run.Branch, r.DefaultBranch), cmp.Or(run.Event, "push")
	run.SHA, run.Status, run.Actor = cmp.Or(run.SHA, madeUpSHA(run.ID)), cmp.Or(run.Status, completed), cmp.Or(run.Actor, Someone)
	run.TriggeringActor, run.Created = cmp.Or(run.TriggeringActor, run.Actor), cmp.Or(run.Created, run.Updated, now())
	run.Started, run.Updated = cmp.Or(run.Started, run.Created), cmp.Or(run.Updated, run.Created)
	r.settle(&run)
	r.runs = append(r.runs, &run)
	return run
}

func (r *Repo) settle(run *Run) {
	if run.Status == completed {
		run.Conclusion = cmp.Or(run.Conclusion, "failure")
	}
	run.Jobs = each(run.Jobs, func(j Job) Job {
		j.ID, j.Name = cmp.Or(j.ID, r.s.newID()), cmp.Or(j.Name, "test")
		return j
	})
}

// ChangeRun changes a run's latest attempt.
func (r *Repo) ChangeRun(id int64, change func(*Run)) Run {
	defer r.s.lock()()
	run := r.run(id)
	run.Updated, run.Jobs = now(), slices.Clone(run.Jobs)
	change(run)
	r.settle(run)
	return *run
}

// Finish completes a run's latest attempt.
func (r *Repo) Finish(id int64, conclusion string) Run {
	return r.ChangeRun(id, func(run *Run) { run.Status, run.Conclusion = completed, conclusion })
}

// Rerun starts a new attempt in somebody's name.
func (r *Repo) Rerun(id int64, login string) Run {
	defer r.s.lock()()
	r.rerun(r.run(id), login)
	return *r.run(id)
}

// Run returns a run's latest attempt.
func (r *Repo) Run(id int64) Run {
	defer r.s.lock()()
	return *r.run(id)
}

func (r *Repo) run(id int64) *Run { return find(r.runs, func(run *Run) bool { return run.ID == id }) }

func (r *Repo) rerun(run *Run, login string) {
	r.attempts = append(r.attempts, new(*run))
	run.Attempt++
	run.Status, run.Conclusion, run.TriggeringActor, run.Started, run.Updated = "queued", "", login, now(), now()
	run.Jobs = each(run.Jobs, func(j Job) Job {
		if j.ID = r.s.newID(); j.Conclusion != "success" {
			j.Status, j.Conclusion = "", ""
		}
		return j
	})
}

func (r *Repo) runJSON(run *Run) Object {
	return Object{"id": run.ID, "run_number": run.Number, "run_attempt": run.Attempt, "name": run.Workflow, "display_title": run.Workflow,
		"workflow_id": crc32.ChecksumIEEE([]byte(run.Workflow)), "path": ".github/workflows/" + strings.ToLower(run.Workflow) + ".yml",
		"event": run.Event, "status": run.Status, "conclusion": orNull(run.Conclusion), "head_sha": run.SHA, "head_branch": orNull(run.Branch),
		"head_commit": Object{"id": run.SHA, "message": "Change something"}, "repository": r.json(), "head_repository": r.source(run.Fork).json(),
		"actor": user(run.Actor), "triggering_actor": user(run.TriggeringActor),
		"created_at": run.Created, "run_started_at": run.Started, "updated_at": run.Updated,
		"html_url": fmt.Sprint(r.URL(), "/actions/runs/", run.ID), "url": fmt.Sprint(r.apiURL(), "/actions/runs/", run.ID),
		"pull_requests": each(run.Pulls, func(n int) Object {
			return Object{"number": n, "head": Object{"ref": run.Branch, "sha": run.SHA, "repo": Object{"id": r.ID}},
				"base": Object{"ref": r.DefaultBranch, "repo": Object{"id": r.ID}}}
		})}
}

func (r *Repo) jobsJSON(run *Run) []Object {
	return each(run.Jobs, func(j Job) Object {
		status, conclusion := cmp.Or(j.Status, run.Status), orNull(cmp.Or(j.Conclusion, run.Conclusion))
		return Object{"id": j.ID, "run_id": run.ID, "run_attempt": run.Attempt, "name": j.Name, "status": status, "conclusion": conclusion,
			"head_sha": run.SHA, "head_branch": orNull(run.Branch), "workflow_name": run.Workflow, "started_at": run.Started,
			"html_url": fmt.Sprint(r.URL(), "/actions/runs/", run.ID, "/job/", j.ID),
			"steps":    []Object{{"number": 1, "name": "Run " + j.Name, "status": status, "conclusion": conclusion}}}
	})
}

// onRun finds the run, or the attempt, that the path names.
func onRun(answer func(*call, *Run) reply) func(*call) reply {
	return func(c *call) reply {
		run := find(slices.Concat(c.repo.runs, c.repo.attempts), func(run *Run) bool {
			return run.ID == c.number("id") && (c.PathValue("attempt") == "" || int64(run.Attempt) == c.number("attempt"))
		})
		if run == nil {
			return notFound
		}
		return answer(c, run)
	}
}

func (s *Server) actionRoutes() {
	s.handle("GET R/actions/runs", "actor branch event status created head_sha exclude_pull_requests"+paged, listRuns)
	get := onRun(func(c *call, run *Run) reply { return ok(c.repo.runJSON(run)) })
	s.handle("GET R/actions/runs/{id}", "exclude_pull_requests", get)
	s.handle("GET R/actions/runs/{id}/attempts/{attempt}", "exclude_pull_requests", get)
	jobs := onRun(func(c *call, run *Run) reply {
		earlier := where(c.repo.attempts, func(a *Run) bool { return a.ID == run.ID && c.query("filter") == "all" })
		all := slices.Concat(each(append(earlier, run), c.repo.jobsJSON)...)
		return ok(Object{"total_count": len(all), "jobs": page(c, all, func(o Object) Object { return o })})
	})
	s.handle("GET R/actions/runs/{id}/jobs", "filter=latest|all"+paged, jobs)
	s.handle("GET R/actions/runs/{id}/attempts/{attempt}/jobs", paged, jobs)
	s.handle("GET R/actions/jobs/{id}/logs", "", linkToLog)
	rerun := onRun(func(c *call, run *Run) reply {
		if run.Status != completed {
			return refuse(http.StatusForbidden, "This workflow is already running")
		}
		if run.Conclusion == "success" && strings.HasSuffix(c.Pattern, "-jobs") || time.Since(run.Created) > 30*24*time.Hour {
			return refuse(http.StatusForbidden, "This workflow run cannot be retried")
		}
		c.repo.rerun(run, c.login)
		return created(Object{})
	})
	s.handle("POST R/actions/runs/{id}/rerun-failed-jobs", "enable_debug_logging", rerun)
	s.handle("POST R/actions/runs/{id}/rerun", "enable_debug_logging", rerun)
	s.handle("POST R/actions/runs/{id}/cancel", "", onRun(func(_ *call, run *Run) reply {
		if run.Status == completed {
			return refuse(http.StatusConflict, "Cannot cancel a workflow run that is completed.")
		}
		run.Status, run.Conclusion, run.Updated = completed, "cancelled", now()
		return reply{http.StatusAccepted, Object{}}
	}))
}

// listRuns gives the newest first, by when they were created: a rerun does not move a run up.
func listRuns(c *call) reply {
	var since time.Time
	if filter := c.query("created"); filter != "" {
		var err error
		from := strings.TrimLeft(filter, ">=")
		if len(from) == len(time.DateOnly) {
			from += "T00:00:00Z"
		}
		if since, err = time.Parse(time.RFC3339, from); err != nil || filter[0] != '>' {
			return c.violation(http.StatusUnprocessableEntity, "the stand-in knows only > and >= for created")
		}
		if filter[1] != '=' {
			since = since.Add(time.Second)
		}
	}
	runs := where(c.repo.runs, func(r *Run) bool {
		return c.is("actor", r.Actor) && c.is("branch", r.Branch) && c.is("event", r.Event) && c.is("head_sha", r.SHA) &&
			c.is("status", r.Status, r.Conclusion) && !r.Created.Before(since)
	})
	slices.SortFunc(runs, func(a, b *Run) int { return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(b.ID, a.ID)) })
	return ok(Object{"total_count": len(runs), "workflow_runs": page(c, runs, c.repo.runJSON)})
}

// LinkSignature is in every link to a log, so that a test can check that none was kept.
const LinkSignature = "signed-log-link"

func linkToLog(c *call) reply {
	for _, run := range slices.Concat(c.repo.runs, c.repo.attempts) {
		if i := slices.IndexFunc(run.Jobs, func(j Job) bool { return j.ID == c.number("id") }); i >= 0 {
			j := run.Jobs[i]
			if j.Expired {
				return refuse(http.StatusGone, "Gone")
			}
			link := fmt.Sprint("/logs/", j.ID, "?sig=", LinkSignature)
			c.s.links[link] = j.Log
			c.header.Set("Location", c.s.blobs.URL+link)
			return reply{status: http.StatusFound}
		}
	}
	return notFound
}

func (s *Server) serveLog(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	log, found := s.links[r.URL.RequestURI()]
	if r.Header.Get("Authorization") != "" {
		s.violations, found = append(s.violations, "credentials were sent to the host of the logs"), false
	}
	s.mu.Unlock()
	if !found {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("Content-Length", fmt.Sprint(len(log)))
	_, _ = io.WriteString(w, log)
}
