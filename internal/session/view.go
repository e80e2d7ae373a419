package session

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/access"
	"orchestrator/internal/event"
)

// Status is what a session is doing.
type Status string

// Running includes work that is due and has no worker yet.
const (
	Idle           Status = "idle"
	Running        Status = "running"
	Suspended      Status = "suspended"
	StatusArchived Status = "archived"
)

// Status folds the state into one word.
func (s *State) Status() Status {
	switch {
	case s.Archived:
		return StatusArchived
	case s.Hold.Work, s.Turn != nil && s.Turn.Suspended != nil && !s.lifted():
		return Suspended
	case s.Turn != nil || len(s.Unread) > 0:
		return Running
	}
	return Idle
}

// RestAfter returns the first seq, from the given one on, at which the session was not running.
func (s *State) RestAfter(seq int64) (int64, bool) {
	if i, _ := slices.BinarySearch(s.Rests, seq); i < len(s.Rests) {
		return s.Rests[i], true
	}
	return 0, false
}

// Summary is all that start-up, listings, timers and wakes need of a session.
// Times are Unix milliseconds, since one summary a session stays in memory.
type Summary struct {
	Repo      string   `json:"repo"`
	Operator  string   `json:"operator"`
	Title     string   `json:"title,omitzero"`
	Parent    string   `json:"parent,omitzero"`
	Cause     string   `json:"cause,omitzero"`
	Commit    string   `json:"commit,omitzero"`
	Split     bool     `json:"split,omitzero"`
	Status    Status   `json:"status"`
	Seq       int64    `json:"seq"`
	Created   int64    `json:"created"`
	Updated   int64    `json:"updated"`
	Due       int64    `json:"due,omitzero"`
	Globs     []string `json:"globs,omitempty"`
	Approvals []string `json:"approvals,omitempty"`
	Spend     Spend    `json:"spend,omitzero"`
	Usage     Usage    `json:"usage,omitzero"`
	// Failed is the kind of failure that ended the latest turn.
	Failed string `json:"failed,omitzero"`
	Held   bool   `json:"held,omitzero"`
}

// Stopped is why a session cannot go on: "restore", "budget", or a kind of failure. It is empty if nothing stops it.
func (m *Summary) Stopped() string {
	if m.Held {
		return string(Restore)
	}
	if m.Status == Suspended && len(m.Approvals) == 0 {
		return string(Budget)
	}
	return m.Failed
}

// Summary is stored with each commit.
func (s *State) Summary() Summary {
	m := Summary{Repo: s.Repo, Operator: s.Operator, Title: s.Title, Parent: s.Parent, Cause: s.Cause, Commit: s.Commit, Split: s.Split, Status: s.Status(), Seq: s.Seq,
		Created: s.CreatedAt.UnixMilli(), Updated: s.UpdatedAt.UnixMilli(), Spend: s.Spend, Usage: s.Usage}
	if s.Archived {
		return m
	}
	m.Globs, m.Held = s.Globs, s.Hold.on()
	if m.Status == Idle && s.LastFailure != nil {
		m.Failed = string(s.LastFailure.Kind)
	}
	due := func(t time.Time) {
		if ms := t.UnixMilli(); !t.IsZero() && !s.Hold.Work && (m.Due == 0 || ms < m.Due) {
			m.Due = ms
		}
	}
	for _, c := range s.pending {
		m.Approvals = append(m.Approvals, c.Approval.ID)
		due(c.Approval.ExpiresAt)
	}
	if m.Status == Suspended && !s.Hold.Work {
		due(s.Turn.Suspended.Until)
	}
	if m.Held {
		return m
	}
	if s.Turn == nil {
		due(s.Outage.RetryAt)
	}
	for _, each := range s.Schedules {
		if s.armed(each) {
			due(each.Next)
		}
	}
	return m
}

// PendingApproval is a held call as a person is shown it.
type PendingApproval struct {
	ID        string         `json:"id"`
	Session   string         `json:"session"`
	Repo      string         `json:"repo"`
	Tool      string         `json:"tool"`
	Input     jsontext.Value `json:"input"`
	Preview   event.Preview  `json:"preview"`
	ExpiresAt time.Time      `json:"expiresAt"`
	Rule      string         `json:"rule"`
}

// Progress is where a session's latest turn stands.
type Progress struct {
	Status Status `json:"status"`
	// Text is the agent's last words in that turn.
	Text             string            `json:"text"`
	PendingApprovals []PendingApproval `json:"pendingApprovals"`
	LastFailure      *TurnFailed       `json:"lastFailure"`
	Suspension       *TurnSuspended    `json:"suspension,omitzero"`
	// Held says that work or timers from a backup wait for sessions.resume.
	Held bool `json:"held,omitzero"`
}

// Progress shares nothing that Apply will change.
func (s *State) Progress() Progress {
	p := Progress{Status: s.Status(), Text: s.Text, LastFailure: s.LastFailure, Held: s.Hold.on()}
	for _, c := range s.pending {
		a := c.Approval
		p.PendingApprovals = append(p.PendingApprovals, PendingApproval{a.ID, s.ID, s.Repo, a.Tool, a.Input, c.shown(), a.ExpiresAt, a.Rule})
	}
	if s.Hold.Work {
		p.Suspension = &TurnSuspended{Cause: Restore}
	} else if p.Status == Suspended {
		p.Suspension = s.Turn.Suspended
	}
	return p
}

// View is a session as sessions.get returns it.
type View struct {
	ID        string       `json:"id"`
	Repo      string       `json:"repo"`
	Title     string       `json:"title"`
	Operator  string       `json:"operator"`
	Parent    *string      `json:"parent"`
	Cause     string       `json:"cause,omitzero"`
	Split     bool         `json:"split"`
	Schedules []Scheduled  `json:"schedules,omitempty"`
	Access    access.Level `json:"access"`
	Wake      []string     `json:"wake"`
	Seq       int64        `json:"seq"`
	CreatedAt time.Time    `json:"createdAt"`
	UpdatedAt time.Time    `json:"updatedAt"`
	Usage     Usage        `json:"usage"`
	Progress
}

// View shares nothing that Apply will change.
func (s *State) View() View {
	var parent *string
	if s.Parent != "" {
		parent = new(s.Parent)
	}
	return View{Parent: parent, Cause: s.Cause, Split: s.Split, Schedules: slices.Clone(s.Schedules),
		ID: s.ID, Repo: s.Repo, Title: s.Title, Operator: s.Operator, Access: s.Access, Wake: s.Globs,
		Seq: s.Seq, CreatedAt: s.CreatedAt, UpdatedAt: s.UpdatedAt, Usage: s.Usage, Progress: s.Progress()}
}
