package tickets_test

import (
	"fmt"
	"strings"
	"testing"

	rt "orchestrator/internal/registry/registrytest"
	"orchestrator/internal/tickets"
)

func do(c rt.Client, verb string, in rt.In) tickets.Result {
	c.T.Helper()
	return rt.Get[tickets.Result](c, "tickets."+verb, in)
}

// listed follows the cursor to the end.
func listed(c rt.Client, in rt.In) (ids []string, pages int) {
	c.T.Helper()
	for {
		page := rt.Get[tickets.ListResult](c, "tickets.list", in)
		for _, t := range page.Tickets {
			ids = append(ids, t.ID)
		}
		if pages++; page.Cursor == "" {
			return ids, pages
		}
		in["cursor"] = page.Cursor
	}
}

func TestATicketsLife(t *testing.T) {
	onBoth(t, func(t *testing.T, k *store) {
		c := k.start(tickets.States{})
		made := do(c, "create", rt.In{"title": " Fix\nthe build ", "body": "It fails.", "labels": []string{"CI", " ci", "flaky"}})
		rt.Equal(t, []any{made.Filed, made.Ticket.ID, made.Ticket.Title, made.Ticket.State, made.Ticket.Labels, made.Build},
			[]any{true, k.ids("T-1"), "Fix the build", "triage", []string{"CI", "flaky"}, nil})
		do(c, "create", rt.In{"title": "Release", "state": "READY", "blockedBy": []string{"#1", "t-1"}})
		edited := do(c, "update", rt.In{"id": "1", "body": "", "labels": []string{}}).Ticket
		rt.Equal(t, []any{edited.Title, edited.Body, edited.Labels, edited.State}, []any{"Fix the build", "", []string{}, "triage"})
		rt.Equal(t, do(c, "get", rt.In{"id": k.ids("T-2")}).Blockers, []tickets.Blocker{{ID: k.ids("T-1"), Title: "Fix the build", State: "triage", Open: true}})
		do(c, "move", rt.In{"id": "t-1", "state": "Done"})

		k.renameLabel("ready", "To Do")
		c = k.start(tickets.States{Ready: "To Do", Done: "Shipped"})
		got := do(c, "get", rt.In{"id": "#2"})
		rt.Equal(t, []any{got.Ticket.State, got.Blockers}, []any{"To Do", []tickets.Blocker{{ID: k.ids("T-1"), Title: "Fix the build", State: "Shipped"}}})
		rt.Equal(t, do(c, "get", rt.In{"id": "1"}).Ticket.Labels, nil)
		list := rt.Get[tickets.ListResult](c, "tickets.list", rt.In{"state": "to do"})
		rt.Equal(t, []any{list.States, list.TriageState, list.ReadyState, len(list.Tickets)}, []any{[]string{"triage", "To Do", "doing", "Shipped"}, "triage", "To Do", 1})
		rt.Equal(t, do(c, "unblock", rt.In{"id": "2", "blockerIds": []string{"1"}}).Blockers, nil)
		c.Repo = "https://github.com/acme/other"
		c.Fails("tickets.get", rt.In{"id": "1"}, 404, "no ticket")
	})
}

func TestBadInputChangesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, k *store) {
		c := k.start(tickets.States{})
		do(c, "create", rt.In{"title": "a"})
		do(c, "create", rt.In{"title": "b", "blockedBy": []string{"1"}})
		do(c, "create", rt.In{"title": "c", "blockedBy": []string{"2"}})
		before := c.Do("tickets.list", nil)
		c.Fails("tickets.create", rt.In{"title": " \x1b[0m"}, 400, "blank")
		c.Fails("tickets.create", rt.In{"title": strings.Repeat("x", 257)}, 400, "title")
		c.Fails("tickets.create", rt.In{"title": "x", "body": strings.Repeat("x", tickets.MaxBody+1)}, 413, "64 KiB")
		c.Fails("tickets.create", rt.In{"title": "x", "labels": []string{strings.Repeat("x", 65)}}, 400, "labels")
		c.Fails("tickets.create", rt.In{"title": "x", "labels": strings.Split(strings.Repeat("x", 21), "")}, 400, "labels")
		c.Fails("tickets.create", rt.In{"title": "x", "blockedBy": []string{"9"}}, 404, k.ids("T-9"))
		c.Fails("tickets.update", rt.In{"id": "1"}, 400, "one or more")
		c.Fails("tickets.update", rt.In{"id": "1", "state": "ready"}, 400, "unknown field")
		c.Fails("tickets.move", rt.In{"id": "1", "state": "redy"}, 400, "did you mean ready")
		c.Fails("tickets.move", rt.In{"id": "1", "state": " "}, 400, "no state")
		c.Fails("tickets.move", rt.In{"id": "1", "state": "all"}, 400, "no state")
		c.Fails("tickets.move", rt.In{"id": "T-0", "state": "done"}, 404, "T-0")
		c.Fails("tickets.get", rt.In{"id": "a.>"}, 404, "a.>")
		c.Fails("tickets.block", rt.In{"id": "3", "blockerIds": []string{"3"}}, 422, k.ids("T-3 -> T-3"))
		c.Fails("tickets.block", rt.In{"id": "1", "blockerIds": []string{"3"}}, 422, k.ids("T-1 -> T-3 -> T-2 -> T-1"))
		c.Fails("tickets.block", rt.In{"id": "3", "blockerIds": []string{"1", "7"}}, 404, k.ids("T-7"))
		c.Fails("tickets.list", rt.In{"cursor": "junk"}, 400, "cursor")
		rt.Equal(t, c.Do("tickets.list", nil), before)
	})
}

func TestBlockersAreBounded(t *testing.T) {
	onBoth(t, func(t *testing.T, k *store) {
		c := k.start(tickets.States{})
		var ids []string
		for range 51 {
			ids = append(ids, do(c, "create", rt.In{"title": "x"}).Ticket.ID)
		}
		do(c, "create", rt.In{"title": "x", "blockedBy": ids[:50]})
		c.Fails("tickets.block", rt.In{"id": "52", "blockerIds": ids[49:]}, 422, "limit of 50")
	})
}

func TestOneCauseIsOneTicketWhileItIsOpen(t *testing.T) {
	onBoth(t, func(t *testing.T, k *store) {
		c := k.start(tickets.States{})
		failure := func(n int) rt.In {
			return rt.In{"title": fmt.Sprint("Fails at c", n), "body": fmt.Sprint("Run ", n), "cause": "TestA"}
		}
		var last tickets.Result
		for n := 1; n <= 25; n++ {
			last = do(c.Agent(), "create", failure(n))
			rt.Equal(t, []any{last.Ticket.ID, last.Filed, last.Ticket.OccurrenceCount, last.Ticket.Body}, []any{k.ids("T-1"), n == 1, n, "Run 1"})
		}
		recent := last.Ticket.Occurrences
		rt.Equal(t, []any{len(recent), recent[0].Title, recent[19].Excerpt, recent[19].Author.Via}, []any{20, "Fails at c6", "Run 25", "triage"})
		rt.Equal(t, strings.HasPrefix(last.Note, "Nothing was filed"), true)

		consented := c.Propose("tickets.create", failure(26)).Basis
		do(c, "move", rt.In{"id": "1", "state": "done"})
		rt.Equal(t, c.Propose("tickets.create", failure(26)).Basis == consented, false)
		rt.Equal(t, do(c, "create", failure(26)).Ticket.ID, k.ids("T-2"))
		do(c, "move", rt.In{"id": "1", "state": "triage"})
		do(c, "move", rt.In{"id": "2", "state": "done"})
		rt.Equal(t, do(c, "create", failure(27)).Ticket.ID, k.ids("T-1"))
	})
}

func TestRulesGuardEffects(t *testing.T) {
	onBoth(t, func(t *testing.T, k *store) {
		c := k.start(tickets.States{Ready: "Todo"})
		do(c, "create", rt.In{"title": "blocks a ready one", "cause": "TestA"})
		do(c, "create", rt.In{"title": "ready", "state": "todo", "blockedBy": []string{"1"}})
		do(c, "create", rt.In{"title": "blocks a triaged one"})
		do(c, "create", rt.In{"title": "triaged", "blockedBy": []string{"3"}})
		const ready = "tickets.move:ready tickets.move:Todo"
		check := func(verb string, in rt.In, want string) {
			t.Helper()
			rt.Equal(t, strings.Join(c.Propose("tickets."+verb, in).Effects[1:], " "), want)
		}
		check("move", rt.In{"id": "3", "state": " TODO"}, ready)
		check("move", rt.In{"id": "3", "state": "Ready"}, ready)
		check("create", rt.In{"title": "x"}, "tickets.create:triage")
		check("create", rt.In{"title": "x", "state": "todo"}, "tickets.create:ready tickets.create:Todo "+ready)
		check("create", rt.In{"title": "x", "state": "todo", "cause": "TestA"}, "")
		check("update", rt.In{"id": "2", "body": "new"}, ready)
		check("update", rt.In{"id": "4", "body": "new"}, "")
		check("unblock", rt.In{"id": "2", "blockerIds": []string{"1"}}, ready)
		check("unblock", rt.In{"id": "4", "blockerIds": []string{"3"}}, "")
		check("block", rt.In{"id": "2", "blockerIds": []string{"3"}}, "")
		check("move", rt.In{"id": "1", "state": "done"}, "tickets.move:done "+ready)
		check("move", rt.In{"id": "3", "state": "done"}, "tickets.move:done")
		do(c, "move", rt.In{"id": "2", "state": "doing"})
		check("move", rt.In{"id": "1", "state": "done"}, "tickets.move:done")
	})
}

func TestOnlyWhatWasShownMakesAnApprovalStale(t *testing.T) {
	onBoth(t, func(t *testing.T, k *store) {
		c := k.start(tickets.States{})
		do(c, "create", rt.In{"title": "a", "body": "Fix it.", "cause": "TestA"})
		release := rt.In{"id": "1", "state": "ready"}
		for _, tc := range []struct {
			verb  string
			in    rt.In
			stale bool
		}{
			{"create", rt.In{"title": "again", "cause": "TestA"}, false},
			{"create", rt.In{"title": "other"}, false},
			{"update", rt.In{"id": "1", "title": "a"}, false},
			{"update", rt.In{"id": "1", "title": "b"}, true},
			{"update", rt.In{"id": "1", "body": "Delete it."}, true},
			{"update", rt.In{"id": "1", "labels": []string{"x"}}, true},
			{"block", rt.In{"id": "1", "blockerIds": []string{"2"}}, true},
			{"update", rt.In{"id": "2", "title": "renamed"}, false},
			{"move", rt.In{"id": "1", "state": "doing"}, true},
		} {
			before := c.Propose("tickets.move", release).Basis
			do(c, tc.verb, tc.in)
			if stale := c.Propose("tickets.move", release).Basis != before; stale != tc.stale {
				t.Errorf("after %s %v: stale is %v", tc.verb, tc.in, stale)
			}
		}
		rt.Equal(t, strings.Contains(c.Dry().Do("tickets.move", release), `{"name":"Body","value":"Delete it."}`), true)
	})
}

func TestDryRunsAndRepeatsFileNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, k *store) {
		c := k.start(tickets.States{})
		create, stay := rt.In{"title": "a", "cause": "TestA"}, rt.In{"id": "1", "state": "triage"}
		c.Dry().Do("tickets.create", create)
		first := c.Keyed("create").Do("tickets.create", create)
		noop := c.Keyed("stay").Do("tickets.move", stay)
		do(c, "move", rt.In{"id": "1", "state": "doing"})
		c.Dry().Do("tickets.move", stay)

		c = k.start(tickets.States{})
		rt.Equal(t, c.Keyed("create").Do("tickets.create", create), first)
		rt.Equal(t, c.Keyed("stay").Do("tickets.move", rt.In{"id": k.ids("T-1"), "state": "triage"}), noop)
		all := rt.Get[tickets.ListResult](c, "tickets.list", rt.In{"state": "all"}).Tickets
		rt.Equal(t, []any{len(all), all[0].State, all[0].OccurrenceCount}, []any{1, "doing", 1})
	})
}

func TestListsFilterAndPage(t *testing.T) {
	onBoth(t, func(t *testing.T, k *store) {
		c := k.start(tickets.States{})
		body := strings.Repeat("é", tickets.MaxBody/2)
		for n := 1; n <= 80; n++ {
			k.seed(c, body, fmt.Sprint("a", n%2), fmt.Sprint("b", n%20))
		}
		do(c, "move", rt.In{"id": "40", "state": "doing"})
		for _, tc := range []struct {
			in    rt.In
			want  string
			pages int
		}{
			{rt.In{"labels": []string{"A0", "b0"}}, k.ids("T-80 T-60 T-20"), 1},
			{rt.In{"labels": []string{"b0"}, "state": "All", "limit": 2}, k.ids("T-80 T-60 T-40 T-20"), 2},
			{rt.In{"labels": []string{"a1", "b0"}}, "", 1},
			{rt.In{"state": "DOING"}, k.ids("T-40"), 1},
		} {
			ids, pages := listed(c, tc.in)
			rt.Equal(t, []any{strings.Join(ids, " "), pages}, []any{tc.want, tc.pages})
		}
		for _, by := range []struct {
			rt.Client
			most int
			cut  bool
		}{{c, 4 << 20, false}, {c.Agent(), 49 << 10, true}} {
			ids, pages := listed(by.Client, rt.In{})
			page := by.Do("tickets.list", nil)
			rt.Equal(t, []any{len(ids), pages, len(page) <= by.most, strings.Contains(page, "(cut;")}, []any{79, 2, true, by.cut})
		}
	})
}

func TestStateNamesMustBeDistinct(t *testing.T) {
	for states, ok := range map[tickets.States]bool{
		{}: true, {Ready: "Todo", Done: "DONE"}: true,
		{Ready: "x", Doing: "X"}: false, {Triage: "Ready", Ready: "Go"}: false, {Done: "All"}: false,
	} {
		if err := states.Validate(); (err == nil) != ok {
			t.Errorf("%+v: %v", states, err)
		}
	}
}

func TestATicketIsClaimedOnceAndShowsItsBuild(t *testing.T) {
	onBoth(t, func(t *testing.T, k *store) {
		c := k.start(tickets.States{})
		s := k.service
		s.BuildOf = func(_, slug string) *tickets.Build { return &tickets.Build{Slug: slug, Status: "running"} }
		claim := func(id, build string, want bool) tickets.Claim {
			t.Helper()
			got, ok, err := s.Claim(t.Context(), c.Repo, id, build)
			if err != nil || ok != want {
				t.Fatalf("claim %s for %s: %v, %v", id, build, ok, err)
			}
			return got
		}
		do(c, "create", rt.In{"title": "a", "body": "text", "state": "ready"})
		do(c, "create", rt.In{"title": "b", "state": "ready", "blockedBy": []string{k.ids("T-1")}})
		claim(k.ids("T-2"), "blocked", false)
		first := claim(k.ids("T-1"), "b1", true)
		rt.Equal(t, do(c, "get", rt.In{"id": "1"}).Build, &tickets.Build{Slug: "b1", Status: "running"})

		do(c, "update", rt.In{"id": "1", "body": "edited"})
		do(c, "move", rt.In{"id": "1", "state": "ready"})
		claim(k.ids("T-1"), "twin", false)
		backlog, _ := s.Backlog(t.Context(), c.Repo)
		rt.Equal(t, backlog.Claims[0].Spec, "a\n\ntext\n")

		rt.Equal(t, s.Settle(t.Context(), c.Repo, first, false), nil)
		rt.Equal(t, s.Release(t.Context(), c.Repo, first), nil)
		second := claim(k.ids("T-1"), "b2", true) // the person's move outlasted the abort
		rt.Equal(t, s.Settle(t.Context(), c.Repo, first, true), nil)
		claim(k.ids("T-2"), "blocked", false)
		rt.Equal(t, s.Settle(t.Context(), c.Repo, second, true), nil)
		claim(k.ids("T-2"), "b3", true)
	})
}
