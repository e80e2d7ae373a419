// Package notes keeps each repository's operator notes: one document, which
// every turn's prompt carries.
package notes

import (
	"strconv"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

const (
	// MaxDocument is the limit on the notes, in bytes.
	MaxDocument = 16 << 10
	// keptRevisions is how many of the latest revisions can be read.
	keptRevisions = 200
)

// Written replaces the document. It is the only event, so its seq is its revision.
type Written struct {
	Document string `json:"document"`
}

// EventType implements event.Payload.
func (*Written) EventType() string { return "notes.written" }

// Catalog lists the events of the notes.
var Catalog = event.Closed(event.Define[Written]("The notes were replaced.", event.Human, event.Agent))

// Note is one revision. Before the first write it is the zero Note.
type Note struct {
	Revision  int64
	Document  string
	Author    event.Actor
	WrittenAt time.Time
}

// latest is the fold. Earlier revisions stay in the log.
type latest struct{ Note }

func noteOf(e event.Event) Note {
	return Note{Revision: e.Seq, Document: e.Payload.(*Written).Document, Author: e.Actor, WrittenAt: e.TS}
}

func (l *latest) Apply(e event.Event)   { l.Note = noteOf(e) }
func (*latest) Summary() aggregate.None { return aggregate.None{} }
func (l *latest) Size() int             { return 128 + len(l.Document) }

// replace plans the next revision. A nil base overwrites whatever is there.
func (n *Note) replace(document string, base *int64) (event.Plan, error) {
	plan := event.Plan{Events: []event.Payload{&Written{document}}}
	if base != nil {
		if *base != n.Revision {
			return event.Plan{}, fault.Conflicts(
				"the notes are at revision %d, not %d; read them again, merge your change and write with that baseRevision", n.Revision, *base)
		}
		plan.Basis = strconv.FormatInt(n.Revision, 10)
	}
	switch {
	case n.Revision == 0:
		plan.Preview.Summary = "Write the repository's first notes, which every turn will see."
	case document == "":
		plan.Preview.Summary = "Erase the repository's notes."
	default:
		plan.Preview.Summary = "Replace the repository's notes, which every turn sees."
	}
	plan.Preview.Changes = []event.Change{{Field: "document", Before: n.Document, After: document}}
	return plan, nil
}

// oldest is the first revision that can still be read.
func (n *Note) oldest() int64 { return max(1, n.Revision-keptRevisions+1) }

// keeps fails unless the revision is among those that can be read.
func (n *Note) keeps(revision int64) error {
	oldest := n.oldest()
	switch {
	case n.Revision == 0:
		return fault.Missing("there is no revision %d: the notes have never been written", revision)
	case revision < oldest || revision > n.Revision:
		return fault.Missing("there is no revision %d of the notes; revisions %d to %d can be read", revision, oldest, n.Revision)
	}
	return nil
}
