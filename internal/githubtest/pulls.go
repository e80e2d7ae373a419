package githubtest

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
)

// Pull is a pull request. With Repo.Git, an open one's SHA follows its branch.
type Pull struct {
	Issue
	Head, Base, SHA, MergeSHA, MergedBy string
	Merged, Draft, Fork                 bool
	// Conflict, and Blocked as by a required check, make a merge answer 405.
	Conflict, Blocked bool
}

// AddPull adds a pull request, and returns it with its defaults filled in.
func (r *Repo) AddPull(p Pull) Pull {
	defer r.s.lock()()
	return *r.addPull(&p)
}

func (r *Repo) addPull(p *Pull) *Pull {
	r.addIssue(&p.Issue)
	p.Head, p.Base, p.SHA = cmp.Or(p.Head, fmt.Sprint("change-", p.Number)), cmp.Or(p.Base, r.DefaultBranch), cmp.Or(p.SHA, madeUpSHA(p.ID))
	r.pulls = append(r.pulls, p)
	r.follow(p)
	return p
}

// ChangePull changes a pull request. Setting Merged closes it.
func (r *Repo) ChangePull(number int, change func(*Pull)) Pull {
	defer r.s.lock()()
	p := r.pull(number)
	p.change(func() { change(p) })
	r.follow(p)
	return *p
}

// Pulls lists the pull requests, oldest first.
func (r *Repo) Pulls() []Pull {
	defer r.s.lock()()
	return each(r.pulls, func(p *Pull) Pull { return *r.follow(p) })
}

// DeletedRefs lists the refs that were deleted, such as "heads/fix".
func (r *Repo) DeletedRefs() []string {
	defer r.s.lock()()
	return slices.Clone(r.deleted)
}

func (r *Repo) pull(n int) *Pull { return find(r.pulls, func(p *Pull) bool { return p.Number == n }) }

func (r *Repo) git(args ...string) (string, error) {
	args = append([]string{"--git-dir", r.Git, "-c", "user.name=GitHub", "-c", "user.email=noreply@example.com"}, args...)
	out, err := exec.CommandContext(context.Background(), "git", args...).Output()
	return strings.TrimSpace(string(out)), err
}

// tip is the commit of a branch, or empty.
func (r *Repo) tip(branch string) (sha string) {
	if r.Git != "" {
		sha, _ = r.git("rev-parse", "--quiet", "--verify", "refs/heads/"+branch)
	}
	return sha
}

// follow brings up to date what depends on other fields, or on git.
func (r *Repo) follow(p *Pull) *Pull {
	if p.Merged {
		p.State, p.MergeSHA, p.MergedBy = closed, cmp.Or(p.MergeSHA, madeUpSHA(-p.ID)), cmp.Or(p.MergedBy, Someone)
		p.settle()
	}
	if p.State == open {
		if sha := r.tip(p.Head); sha != "" && sha != p.SHA {
			p.SHA, p.Updated = sha, now()
		}
	}
	return p
}

// mergedTree returns what a merge would hold, if there is a git repository.
func (r *Repo) mergedTree(p *Pull) (tree string, clean bool) {
	if p.Conflict || r.tip(p.Head) == "" {
		return "", !p.Conflict
	}
	tree, err := r.git("merge-tree", "--write-tree", "refs/heads/"+p.Base, p.SHA)
	return tree, err == nil
}

func (p *Pull) mergedAt() any {
	if p.Merged {
		return p.Closed
	}
	return nil
}

// listedPullJSON lacks merged and mergeable, as the items of GitHub's lists do.
func (r *Repo) listedPullJSON(p *Pull) Object {
	o, source := r.follow(p).json(), r.source(p.Fork)
	o["html_url"], o["url"] = fmt.Sprint(r.URL(), "/pull/", p.Number), fmt.Sprint(r.apiURL(), "/pulls/", p.Number)
	o["head"] = Object{"ref": p.Head, "sha": p.SHA, "label": source.Owner + ":" + p.Head, "repo": source.json()}
	o["base"] = Object{"ref": p.Base, "sha": cmp.Or(r.tip(p.Base), madeUpSHA(r.ID)), "label": r.Owner + ":" + p.Base, "repo": r.json()}
	o["draft"], o["merged_at"], o["merge_commit_sha"] = p.Draft, p.mergedAt(), orNull(p.MergeSHA)
	return o
}

func (r *Repo) pullJSON(p *Pull) Object {
	o := r.listedPullJSON(p)
	o["merged"], o["merged_by"], o["mergeable"], o["mergeable_state"] = p.Merged, nil, nil, "unknown"
	if p.Merged {
		o["merged_by"] = user(p.MergedBy)
	}
	if p.State == open {
		_, clean := r.mergedTree(p)
		switch o["mergeable"] = clean; {
		case !clean:
			o["mergeable_state"] = "dirty"
		case p.Blocked:
			o["mergeable_state"] = "blocked"
		default:
			o["mergeable_state"] = "clean"
		}
	}
	return o
}

func onPull(answer func(*call, *Pull) reply) func(*call) reply {
	return func(c *call) reply {
		if p := c.repo.pull(int(c.number("n"))); p != nil {
			return answer(c, c.repo.follow(p))
		}
		return notFound
	}
}

func (s *Server) pullRoutes() {
	s.handle("GET R/pulls", "head base "+listing, listPulls)
	s.handle("POST R/pulls", "title body head base draft maintainer_can_modify", createPull)
	s.handle("GET R/pulls/{n}", "", onPull(func(c *call, p *Pull) reply { return ok(c.repo.pullJSON(p)) }))
	s.handle("PATCH R/pulls/{n}", "title body base maintainer_can_modify state=open|closed", onPull(func(c *call, p *Pull) reply {
		if why := c.badText(""); why != "" {
			return invalid(why)
		}
		p.change(func() {
			c.set(map[string]*string{"title": &p.Title, "body": &p.Body, "state": &p.State, "base": &p.Base})
		})
		return ok(c.repo.pullJSON(p))
	}))
	s.handle("PUT R/pulls/{n}/merge", "commit_title commit_message sha merge_method=merge|squash|rebase", onPull(merge))
	s.handle("GET R/commits/{sha}/pulls", paged, func(c *call) reply {
		sha := c.PathValue("sha")
		return ok(page(c, where(c.repo.pulls, func(p *Pull) bool { return c.repo.follow(p).SHA == sha || p.MergeSHA == sha }), c.repo.listedPullJSON))
	})
	s.handle("DELETE R/git/refs/{ref...}", "", deleteRef)
}

func listPulls(c *call) reply {
	r, direction := c.repo, "desc"
	if c.query("sort") == "updated" {
		direction = "asc"
	}
	if head := c.query("head"); head != "" && !strings.Contains(head, ":") {
		return c.violation(http.StatusUnprocessableEntity, "head must be owner:branch")
	}
	pulls := where(r.pulls, func(p *Pull) bool { return c.is("head", r.source(p.Fork).Owner+":"+p.Head) && c.is("base", p.Base) })
	issues := c.listed(each(pulls, func(p *Pull) *Issue { return &r.follow(p).Issue }), direction)
	return ok(page(c, issues, func(i *Issue) Object { return r.listedPullJSON(r.pull(i.Number)) }))
}

func createPull(c *call) reply {
	r, p := c.repo, &Pull{Issue: Issue{Author: c.login}, Draft: c.body.Get("draft").Bool()}
	c.set(map[string]*string{"title": &p.Title, "body": &p.Body, "head": &p.Head, "base": &p.Base})
	p.Head = strings.TrimPrefix(p.Head, r.Owner+":")
	switch why := c.badText("title"); {
	case why != "":
		return invalid(why)
	case p.Head == "" || p.Base == "" || r.Git != "" && (r.tip(p.Head) == "" || r.tip(p.Base) == ""):
		return invalid("head or base is invalid")
	case r.Git != "" && r.tip(p.Head) == r.tip(p.Base):
		return invalid("No commits between " + p.Base + " and " + p.Head)
	case find(r.pulls, func(o *Pull) bool { return o.State == open && !o.Fork && o.Head == p.Head && o.Base == p.Base }) != nil:
		return invalid("A pull request already exists for " + r.Owner + ":" + p.Head + ".")
	}
	return created(r.pullJSON(r.addPull(p)))
}

func merge(c *call, p *Pull) reply {
	r := c.repo
	tree, clean := r.mergedTree(p)
	switch sha := c.body.Get("sha").Str; {
	case sha == "":
		return c.violation(http.StatusUnprocessableEntity, "a merge that is not pinned to a commit")
	case p.State != open || p.Draft || p.Blocked || !clean:
		return refuse(http.StatusMethodNotAllowed, "Pull Request is not mergeable")
	case sha != p.SHA:
		return refuse(http.StatusConflict, "Head branch was modified. Review and try the merge again.")
	}
	if tree != "" {
		base := r.tip(p.Base)
		args := []string{"commit-tree", tree, "-m", cmp.Or(c.body.Get("commit_title").Str, p.Title, "Merge"), "-p", base}
		if cmp.Or(c.body.Get("merge_method").Str, "merge") == "merge" {
			args = append(args, "-p", p.SHA)
		}
		commit, err := r.git(args...)
		if err == nil {
			_, err = r.git("update-ref", "refs/heads/"+p.Base, commit, base)
		}
		if err != nil {
			return c.violation(http.StatusInternalServerError, err.Error())
		}
		p.MergeSHA = commit
	}
	p.Merged, p.MergedBy, p.Updated = true, c.login, now()
	return ok(Object{"sha": r.follow(p).MergeSHA, "merged": true, "message": "Pull Request successfully merged"})
}

func deleteRef(c *call) reply {
	r, ref := c.repo, c.PathValue("ref")
	branch, isBranch := strings.CutPrefix(ref, "heads/")
	if !isBranch || r.Git != "" && r.tip(branch) == "" || r.Git == "" && slices.Contains(r.deleted, ref) {
		return refuse(http.StatusUnprocessableEntity, "Reference does not exist")
	}
	if r.Git != "" {
		if _, err := r.git("update-ref", "-d", "refs/"+ref); err != nil {
			return c.violation(http.StatusInternalServerError, err.Error())
		}
	}
	r.deleted = append(r.deleted, ref)
	for _, p := range where(r.pulls, func(p *Pull) bool { return p.State == open && !p.Fork && p.Head == branch }) {
		p.change(func() { p.State = closed })
	}
	return reply{status: http.StatusNoContent}
}
