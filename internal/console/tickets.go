package console

import (
	"cmp"
	"slices"

	"orchestrator/internal/tickets"
)

type ticketsView struct {
	tickets.ListResult
	Repo  place
	State string
	Tabs  []navLink
}

func ticketsPage(v *visit, repo place) error {
	in := args{"repo": repo, "state": v.Query("state"), "cursor": v.Query("cursor"), "limit": listRows}
	if label := v.Query("label"); label != "" {
		in["labels"] = []string{label}
	}
	list, err := call[tickets.ListResult](v, "tickets.list", in)
	if err != nil {
		return err
	}
	state := cmp.Or(v.Query("state"), list.TriageState)
	return v.page("tickets", "Tickets", ticketsView{list, repo, state, tabsOf(v, "state", state, append(slices.Clip(list.States), "all")...)})
}

type ticketView struct {
	tickets.Result
	Repo place
	// Board has the names of the states.
	Board tickets.ListResult
}

func ticketPage(v *visit, repo place) (err error) {
	page := ticketView{Repo: repo}
	if page.Result, err = call[tickets.Result](v, "tickets.get", args{"repo": repo, "id": v.r.PathValue("id")}); err != nil {
		return err
	}
	if page.Board, err = peek[tickets.ListResult](v, "tickets.list", args{"repo": repo, "state": "all", "limit": 1}); err != nil {
		return err
	}
	slices.Reverse(page.Ticket.Occurrences)
	return v.page("ticket", page.Ticket.ID+" "+page.Ticket.Title, page)
}

func moveTicket(v *visit, repo place) error {
	id := v.r.PathValue("id")
	return repo.submit(v, "tickets.move", args{"id": id, "state": v.field("state")}, repo.Ticket(id), ticketPage)
}

// Failed reports whether a build has failed for the ticket's cause, which then has a page.
func (t ticketView) Failed() bool {
	return slices.ContainsFunc(t.Ticket.Occurrences, func(o tickets.Occurrence) bool { return o.Build != "" })
}
