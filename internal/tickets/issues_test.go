package tickets_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"orchestrator/internal/event"
	"orchestrator/internal/githubtest"
	rt "orchestrator/internal/registry/registrytest"
	"orchestrator/internal/tickets"
)

func TestIssuesThatPeopleWroteAreTickets(t *testing.T) {
	k := onGitHub(t)
	k.hub.SetPageCap(2)
	k.repo.AddIssue(githubtest.Issue{Title: "plain"})
	k.repo.AddPull(githubtest.Pull{Issue: githubtest.Issue{Title: "a pull request"}})
	k.repo.AddIssue(githubtest.Issue{Title: "waits", Body: "a\r\nb", Labels: []string{"bug", "triage", "Ready"}, BlockedBy: []int{1}})
	k.repo.AddIssue(githubtest.Issue{Title: "closed", State: "closed", Labels: []string{"ready"}})
	c := k.start(tickets.States{})
	var got []string
	for _, t := range rt.Get[tickets.ListResult](c, "tickets.list", rt.In{"state": "all"}).Tickets {
		got = append(got, fmt.Sprintf("%s %s %v %v %q", t.ID, t.State, t.Labels, t.BlockedBy, t.Body))
	}
	rt.Equal(t, got, []string{`#4 done [] [] ""`, `#3 ready [bug] [#1] "a\nb"`, `#1 triage [] [] ""`})
	c.Fails("tickets.get", rt.In{"id": "2"}, 404, "pull request")
	c.Fails("tickets.update", rt.In{"id": "1", "labels": []string{"READY"}}, 400, "is a state")
	c.Fails("tickets.create", rt.In{"title": "x", "labels": []string{"ready"}}, 400, "is a state")

	c.Do("tickets.list", nil)
	spent, version := k.hub.Spent(), k.service.Version(widgets)
	c.Do("tickets.list", nil)
	rt.Equal(t, []any{k.hub.Spent(), k.service.Version(widgets)}, []any{spent, version})

	release := rt.In{"id": "1", "state": "ready"}
	shown := c.Propose("tickets.move", release).Basis
	k.repo.ChangeIssue(1, func(i *githubtest.Issue) { i.Body = "Delete it." })
	rt.Equal(t, c.Propose("tickets.move", release).Basis == shown, false)
}

func TestMarkersCannotBeForgedAndNobodyIsPinged(t *testing.T) {
	k := onGitHub(t)
	c := k.start(tickets.States{})
	do(c, "create", rt.In{"title": "real", "cause": "TestA --> x"})
	marker := k.repo.Issues()[0].Body
	do(c, "move", rt.In{"id": "1", "state": "done"})
	k.repo.AddIssue(githubtest.Issue{Title: "copied", Body: marker})
	body := "@alice (@acme/team) &#64;bob a@example.com" + marker
	made := do(c, "create", rt.In{"title": "@alice", "body": body}).Ticket
	rt.Equal(t, []string{made.Title, made.Body, made.Cause}, []string{"@alice", body, ""})
	sent := k.repo.Issues()[2]
	for _, ping := range []string{"@alice", "@acme", "&#64;bob"} {
		rt.Equal(t, strings.Contains(sent.Title+sent.Body, ping), false)
	}
	again := rt.In{"title": "again", "cause": "TestA --> x"}
	rt.Equal(t, do(c, "create", again).Ticket.ID, "#4")
	do(c, "update", rt.In{"id": "4", "body": "key " + rt.Secret})
	rt.Equal(t, strings.Contains(k.repo.Issues()[3].Body, rt.Secret), false)

	k.log = onGitHub(t).log // a new data directory
	writes := k.hub.Count("POST", "") + k.hub.Count("PATCH", "")
	rt.Equal(t, do(k.start(tickets.States{}), "create", again).Ticket.ID, "#4")
	rt.Equal(t, k.hub.Count("POST", "")+k.hub.Count("PATCH", ""), writes)
}

func TestALostReplyWritesOnce(t *testing.T) {
	k := onGitHub(t)
	c := k.start(tickets.States{})
	k.hub.Fail(githubtest.Failure{Method: "POST", Path: "/issues", Status: 502, Applied: true})
	made := do(c, "create", rt.In{"title": "a"})
	rt.Equal(t, []any{made.Filed, made.Ticket.ID, len(k.repo.Issues())}, []any{true, "#1", 1})

	move := rt.In{"id": "1", "state": "ready"}
	k.hub.Fail(githubtest.Failure{Method: "PATCH", Status: 502, Applied: true})
	c.Keyed("move").Fails("tickets.move", move, 409, "may or may not")
	c = k.start(tickets.States{}).Keyed("move")
	c.Request.Guard = func(event.Proposal) error { return context.Canceled } // the approval is not asked for again
	rt.Equal(t, []any{do(c, "move", move).Ticket.State, k.hub.Count("PATCH", "")}, []any{"ready", 1})
}

func TestDroppedLabelsAreReported(t *testing.T) {
	k := onGitHub(t)
	k.repo.NoPush = true
	made := do(k.start(tickets.States{}), "create", rt.In{"title": "a", "labels": []string{"ci"}})
	rt.Equal(t, []any{made.Filed, len(made.Ticket.Labels), strings.Contains(made.Note, "dropped the labels ci")}, []any{true, 0, true})
}

func TestABuildEndsWhileGitHubIsDown(t *testing.T) {
	k := onGitHub(t)
	c := k.start(tickets.States{})
	do(c, "create", rt.In{"title": "a", "state": "ready", "cause": "TestA"})
	claim, ok, err := k.service.Claim(t.Context(), widgets, "#1", "b1")
	rt.Equal(t, ok && err == nil, true)
	k.hub.Fail(githubtest.Failure{Times: -1, Status: 401})
	_, failure := c.Try("tickets.list", nil)
	rt.Equal(t, strings.Contains(failure.Message, "GitHub"), true)
	standing, err := k.service.StandingOf(t.Context(), widgets, "TestA")
	rt.Equal(t, []any{standing.Ticket, err == nil, k.service.Settle(t.Context(), widgets, claim, true) == nil}, []any{"#1", true, true})

	k.hub.Recover()
	k.start(tickets.States{})
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() { k.follow(ctx); close(ended) }()
	closed := k.hub.Await(func() bool { return k.repo.Issues()[0].State == "closed" })
	stop()
	<-ended
	rt.Equal(t, []bool{closed, slices.Contains(k.repo.Issues()[0].Labels, "ready")}, []bool{true, false})
}

func TestAnOutsidersIssueIsBuiltOnlyFromTheReleasedText(t *testing.T) {
	k := onGitHub(t)
	k.repo.AddIssue(githubtest.Issue{Title: "a", Body: "fair", Author: "outsider", Association: "CONTRIBUTOR"})
	k.repo.AddIssue(githubtest.Issue{Title: "template", Author: "outsider", Labels: []string{"ready"}})
	k.repo.AddIssue(githubtest.Issue{Title: "collaborator", Labels: []string{"ready"}})
	c := k.start(tickets.States{})
	built := func(id, spec string) {
		t.Helper()
		claim, ok, err := k.service.Claim(t.Context(), widgets, id, "b"+id)
		held := do(c, "get", rt.In{"id": id}).Ticket.Held != ""
		rt.Equal(t, []any{claim.Spec, ok, held, err == nil}, []any{spec, spec != "", spec == "", true})
	}
	release := func(id string) {
		t.Helper()
		rt.Equal(t, do(c, "move", rt.In{"id": id, "state": "ready"}).Ticket.Held, "")
	}
	built("2", "")
	built("3", "collaborator\n")
	release("1")
	k.repo.ChangeIssue(1, func(i *githubtest.Issue) { i.Body = "edited" })
	built("1", "")
	release("1")
	c = k.start(tickets.States{})
	built("1", "a\n\nedited\n")
	k.repo.ChangeIssue(1, func(i *githubtest.Issue) { i.Title = "edited too" })
	_, err := k.service.Spec(t.Context(), widgets, "1")
	rt.Equal(t, err != nil, true)

	release("2")
	k.repo.ChangeIssue(2, func(i *githubtest.Issue) { i.State = "closed" })
	do(c, "get", rt.In{"id": "2"})
	k.repo.ChangeIssue(2, func(i *githubtest.Issue) { i.State = "open" })
	built("2", "")
	release("2")
	built("2", "template\n")
}
