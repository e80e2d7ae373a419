package githubout

import (
	"slices"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
)

// RerunIntended comes before GitHub is asked for a rerun.
type RerunIntended struct {
	Key string `json:"key"`
	Run int64  `json:"run"`
	// Attempt is the one that failed. A higher one at GitHub means that the rerun took place.
	Attempt int `json:"attempt"`
}

// RerunSettled says what came of an intent.
type RerunSettled struct {
	Key     string `json:"key"`
	Refused bool   `json:"refused,omitzero"`
}

// CommentIntended comes before a comment is written.
type CommentIntended struct {
	Slug string `json:"slug"`
	Body string `json:"body"`
}

// CommentWritten says that GitHub has the text of the intent with that seq.
type CommentWritten struct {
	Intent int64  `json:"intent"`
	ID     int64  `json:"id"`
	URL    string `json:"url"`
}

// CancelSettled says that the abort with that seq, in the build's log, needs no more calls.
type CancelSettled struct {
	Abort int64 `json:"abort"`
}

// EventType implements event.Payload.
func (*RerunIntended) EventType() string { return "rerun.intended" }

// EventType implements event.Payload.
func (*RerunSettled) EventType() string { return "rerun.settled" }

// EventType implements event.Payload.
func (*CommentIntended) EventType() string { return "comment.intended" }

// EventType implements event.Payload.
func (*CommentWritten) EventType() string { return "comment.written" }

// EventType implements event.Payload.
func (*CancelSettled) EventType() string { return "cancel.settled" }

// Catalog lists the records of what the daemon asks of GitHub.
var Catalog = event.Closed(
	event.Define[RerunIntended]("GitHub is about to be asked to run an attempt's failed jobs again.", event.Human, event.Agent),
	event.Define[RerunSettled]("The rerun took place, or was refused and does not count.", event.System),
	event.Define[CommentIntended]("The comment on a pull request is about to be written.", event.Human, event.Agent),
	event.Define[CommentWritten]("GitHub has the comment.", event.System),
	event.Define[CancelSettled]("GitHub took the request to cancel a run, or the run had ended.", event.System),
)

type rerun struct {
	RerunIntended
	done bool
}

// ledger is the fold for one commit's reruns, one pull request's comment, or one run's cancels.
type ledger struct {
	reruns    []rerun
	comment   CommentWritten
	cancelled int64
}

func (l *ledger) Apply(e event.Event) {
	switch p := e.Payload.(type) {
	case *RerunIntended:
		l.reruns = append(l.reruns, rerun{RerunIntended: *p})
	case *RerunSettled:
		if i := l.find(p.Key); i >= 0 && p.Refused {
			l.reruns = slices.Delete(l.reruns, i, i+1)
		} else if i >= 0 {
			l.reruns[i].done = true
		}
	case *CommentWritten:
		l.comment = *p
	case *CancelSettled:
		l.cancelled = p.Abort
	}
}

func (l *ledger) find(key string) int {
	return slices.IndexFunc(l.reruns, func(r rerun) bool { return r.Key == key })
}

func (*ledger) Summary() aggregate.None { return aggregate.None{} }
func (l *ledger) Size() int             { return 256 + 128*len(l.reruns) }
