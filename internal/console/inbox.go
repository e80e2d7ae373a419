package console

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/feed"
	"orchestrator/internal/follow"
	"orchestrator/internal/holds"
	"orchestrator/internal/sessions"
)

const (
	inboxPageSize = 20
	stoppedShown  = 8
	// newsGap spaces a stream's updates, so that a burst of approvals costs little.
	newsGap = 250 * time.Millisecond
)

func (c *console) inboxRoutes() {
	news := &approvalNews{}
	c.Feed.Tap(news)
	c.route("GET /{$}", inboxPage)
	c.route("GET /approvals", func(v *visit) error { return v.redirect("/") })
	c.route("GET /approvals/live", news.serve)
	c.route("GET /approvals/{id}", approvalPage)
	c.route("GET /approvals/{id}/evidence", approvalEvidence)
	c.route("POST /approvals/{id}", answerApproval)
}

type inbox struct {
	Cards   []approvalCard
	Total   int
	Cursor  string
	Stopped sessions.List
	Held    holds.Status
	// Answered is the approval that the visitor has just come from.
	Answered *approvalCard
}

func inboxPage(v *visit) error {
	repo, cursor := v.repoFilter(), v.Query("cursor")
	list, err := call[sessions.Approvals](v, "approvals.list", args{"repo": repo, "cursor": cursor, "limit": inboxPageSize, "context": true})
	if err != nil {
		return err
	}
	page := inbox{Cards: v.approvalCards(list.Approvals, link("/", "repo", repo, "cursor", cursor)), Total: list.Total, Cursor: list.Cursor}
	for i, card := range page.Cards {
		page.Cards[i].Asker = list.Sessions[card.Session]
	}
	if page.Stopped, err = peek[sessions.List](v, "sessions.list", args{"repo": repo, "stopped": true, "limit": stoppedShown}); err != nil {
		return err
	}
	if page.Held, err = peek[holds.Status](v, "holds.list", args{}); err != nil {
		return err
	}
	if id := v.Query("answered"); id != "" {
		if card, err := v.loadApproval(id); err == nil && card.Answer != nil {
			page.Answered = &card
		}
	}
	return v.page("inbox", "Inbox", page)
}

// approvalNews wakes the open inboxes when an approval comes or goes.
type approvalNews struct {
	open    atomic.Int64
	streams sync.Map // of chan struct{}
}

func (n *approvalNews) Wants(string) bool { return n.open.Load() > 0 }

func (n *approvalNews) Deliver(item feed.Item) {
	if item.Seq == 0 || !bytes.Contains(item.Data, []byte(`"type":"approval.`)) {
		return
	}
	for wake := range n.streams.Range {
		select {
		case wake.(chan struct{}) <- struct{}{}:
		default:
		}
	}
}

// waiting is all that a page needs to know, so a reconnect misses nothing.
type waiting struct {
	// IDs are those that the page would show now, out of Total. Pending counts every repository's.
	IDs     []string `json:"ids"`
	Total   int      `json:"total"`
	Pending int      `json:"pending"`
}

func (v *visit) waitingNow() ([]byte, error) {
	list, err := peek[sessions.Approvals](v, "approvals.list", args{"repo": v.chosen(), "cursor": v.Query("cursor"), "prefix": v.Query("id"), "limit": inboxPageSize})
	if err != nil {
		return nil, err
	}
	now := waiting{Total: list.Total, Pending: v.Pending()}
	for _, a := range list.Approvals {
		now.IDs = append(now.IDs, a.ID)
	}
	return json.Marshal(now)
}

func (n *approvalNews) serve(v *visit) error {
	wake := make(chan struct{}, 1)
	n.streams.Store(wake, nil)
	n.open.Add(1)
	defer n.streams.Delete(wake)
	defer n.open.Add(-1)
	now, err := v.waitingNow()
	if err != nil {
		return err
	}
	stream := v.stream()
	var due <-chan time.Time
	for alive := stream.send("waiting", now); alive; {
		select {
		case <-v.r.Context().Done():
			alive = false
		case <-time.After(follow.Defaults.KeepAlive):
			alive = stream.ping()
		case <-wake:
			if due == nil {
				due = time.After(newsGap)
			}
		case <-due:
			due = nil
			now, err = v.waitingNow()
			alive = err == nil && stream.send("waiting", now)
		}
	}
	return nil
}
