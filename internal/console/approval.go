package console

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"orchestrator/internal/builds"
	"orchestrator/internal/failures"
	"orchestrator/internal/session"
	"orchestrator/internal/sessions"
	"orchestrator/internal/tickets"
)

const (
	// maxListed is the most text that a card in a list carries. A larger call is answered on its own page, where all of it shows.
	maxListed = 32 << 10
	logEnd    = 3 << 10
)

type approvalCard struct {
	sessions.Approval
	// Back is the page to return to after an answer. It is empty on the approval's own.
	Back     string
	Evidence *evidence
	Fields   []editField
}

// approvalCards prepares approvals for the partial "approval".
func (v *visit) approvalCards(pending []session.PendingApproval, back string) (cards []approvalCard) {
	for _, a := range pending {
		card := approvalCard{Approval: sessions.Approval{PendingApproval: a}, Back: back}
		card.Asker.Access = v.Principal.Level // until the caller knows better
		cards = append(cards, card)
	}
	return cards
}

// Slug is the build that the call names.
func (c approvalCard) Slug() string {
	if !strings.HasPrefix(c.Tool, "builds.") {
		return ""
	}
	return gjson.GetBytes(c.Input, "slug").Str
}

// Long reports whether the card is in a list, and too long for one.
func (c approvalCard) Long() bool {
	size := len(c.Input) + len(c.Asker.Text)
	for _, change := range c.Preview.Changes {
		size += len(change.Before)
	}
	for _, detail := range c.Preview.Details {
		size += len(detail.Value)
	}
	return c.Back != "" && size > maxListed
}

// Status is the word on the card's badge.
func (c approvalCard) Status() string {
	if c.Answer == nil {
		return "pending"
	}
	return map[session.Decision]string{session.Approve: "approved", session.Deny: "denied", session.Expired: "expired"}[c.Answer.Decision]
}

// evidence is the build behind an approval, as it is now.
type evidence struct {
	builds.Detail
	Repo, Log string
}

// evidenceFor finds the build that a call names, or else the latest with the failure that its session is about.
// It is nil if that build is gone, which must not stand in the way of an answer.
func (v *visit) evidenceFor(c approvalCard) *evidence {
	slug := c.Slug()
	if slug == "" && c.Asker.Cause != "" {
		slug = v.latestBuildWith(c.Repo, c.Asker.Cause)
	}
	if slug == "" {
		return nil
	}
	build, err := peek[builds.Detail](v, "builds.get", args{"repo": c.Repo, "slug": slug})
	if err != nil {
		return nil
	}
	found := &evidence{Detail: build, Repo: c.Repo}
	if log, err := peek[builds.ArtifactResult](v, "builds.artifact", args{"repo": c.Repo, "slug": slug, "limit": logEnd}); err == nil && log.Content != nil {
		found.Log = *log.Content
	}
	return found
}

func (v *visit) loadApproval(id string) (approvalCard, error) {
	a, err := call[sessions.Approval](v, "approvals.get", args{"id": id})
	return approvalCard{Approval: a}, err
}

func approvalPage(v *visit) error {
	card, err := v.loadApproval(v.r.PathValue("id"))
	if err != nil {
		return err
	}
	card.Evidence = v.evidenceFor(card)
	// A late edit shows its form too, or what was typed would be lost.
	if v.Posted("edited") || v.Query("edit") != "" && card.Answer == nil && v.Can("approvals.answer") {
		card.Fields = v.editFields(card.PendingApproval)
	}
	return v.page("approval", "Approval", card)
}

func approvalEvidence(v *visit) error {
	card, err := v.loadApproval(v.r.PathValue("id"))
	if err != nil {
		return err
	}
	html, err := v.fragment("approval", "evidence", v.evidenceFor(card))
	if err != nil {
		return err
	}
	return v.send(html)
}

func answerApproval(v *visit) error {
	id := v.r.PathValue("id")
	in := args{"id": id, "decision": v.field("decision"), "reason": strings.TrimSpace(v.field("reason"))}
	if v.field("edited") != "" {
		card, err := v.loadApproval(id)
		if err != nil {
			return err
		}
		input, err := editedInput(card.Input, v.editFields(card.PendingApproval), v.r.PostForm)
		if err != nil {
			return v.retry(err, approvalPage)
		}
		if input != nil {
			in["input"] = input
		}
	}
	return v.submit("approvals.answer", in, afterAnswer(v.field("back"), id), approvalPage)
}

// afterAnswer is the page that the form was on, which is never another site's.
func afterAnswer(back, id string) string {
	to, err := url.Parse(back)
	switch {
	case err != nil:
	case to.Path == "/":
		return withQuery("/", to.Query(), []string{"answered", id})
	case strings.HasPrefix(to.Path, "/sessions/") && !strings.Contains(to.Path, ".."):
		return (&url.URL{Path: to.Path, RawQuery: to.RawQuery, Fragment: to.Fragment}).String()
	}
	return "/approvals/" + url.PathEscape(id)
}

func (v *visit) latestBuildWith(repo, cause string) string {
	failure, err := peek[failures.Failure](v, "failures.get", args{"repo": repo, "cause": cause})
	if err != nil || len(failure.Occurrences) == 0 {
		return ""
	}
	return slices.MaxFunc(failure.Occurrences, func(a, b tickets.Sighting) int { return a.At.Compare(b.At) }).Build
}
