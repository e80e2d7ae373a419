package notes

import (
	"context"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
)

// Service serves the notes of every repository.
type Service struct {
	store *aggregate.Store[*latest, aggregate.None]
}

// New adds the notes to a set that has not been loaded yet.
func New(set *aggregate.Set) *Service {
	return &Service{aggregate.New[*latest, aggregate.None](set, aggregate.Kind[*latest]{
		Name: "notes", Catalog: Catalog, New: func(string) *latest { return new(latest) },
		// Every turn asks for the notes. With the index, a repository that has none costs no read.
		Indexed: true, Resident: true,
	})}
}

// Ops returns the notes.* operations.
func (s *Service) Ops() []*registry.Op {
	return []*registry.Op{
		registry.Define(registry.Spec{
			Name: "notes.read", Description: "Reads the repository's notes and their revision.",
			Returns: "`{document, revision, metadata}`; before the first write, an empty document and nulls",
			Level:   access.Viewer, Hints: registry.Read, Tool: true,
		}, s.read),
		registry.Define(registry.Spec{
			Name: "notes.write", Description: "Replaces the repository's notes, which every later turn sees.",
			Returns: "`{revision}`",
			Level:   access.Operator, Hints: registry.Hints{Destructive: true}, Tool: true,
		}, s.write),
		registry.Define(registry.Spec{
			Name: "notes.history", Description: "Lists the revisions of the notes that can be read, newest first.",
			Returns: "`{revisions, cursor}`; each has `revision`, `author`, `writtenAt` and `bytes`",
			Level:   access.Viewer, Hints: registry.Read,
		}, s.history),
	}
}

// Current returns the latest notes of a normalised repository.
func (s *Service) Current(ctx context.Context, repo string) (Note, error) {
	return aggregate.View(ctx, s.store, repourl.Key(repo), func(l *latest) (Note, error) { return l.Note, nil })
}

// ReadInput is the input of notes.read.
type ReadInput struct {
	registry.Repo
	Revision int64 `json:"revision,omitzero" jsonschema:"minimum=1" jsonschema_description:"One of the last 200 revisions. By default the latest."`
}

// ReadResult is the result of notes.read.
type ReadResult struct {
	Document string    `json:"document"`
	Revision *int64    `json:"revision"`
	Metadata *Metadata `json:"metadata"`
}

// Metadata says who wrote a revision, and when.
type Metadata struct {
	Author    event.Actor `json:"author"`
	WrittenAt time.Time   `json:"writtenAt"`
}

func (s *Service) read(ctx context.Context, _ *registry.Call, in *ReadInput) (ReadResult, error) {
	note, err := s.Current(ctx, in.Repo.Repo)
	if err == nil && in.Revision != 0 && in.Revision != note.Revision {
		if err = note.keeps(in.Revision); err == nil {
			note, err = s.earlier(ctx, in.Repo.Repo, in.Revision)
		}
	}
	if err != nil || note.Revision == 0 {
		return ReadResult{}, err
	}
	return ReadResult{note.Document, &note.Revision, &Metadata{note.Author, note.WrittenAt}}, nil
}

func (s *Service) earlier(ctx context.Context, repo string, revision int64) (Note, error) {
	found, err := s.span(ctx, repo, revision, revision)
	if err != nil {
		return Note{}, err
	}
	return found[0], nil
}

// WriteInput is the input of notes.write.
type WriteInput struct {
	registry.Repo
	Document     string `json:"document" jsonschema:"required" jsonschema_description:"The whole new text, at most 16 KiB."`
	BaseRevision *int64 `json:"baseRevision,omitzero" jsonschema:"minimum=0" jsonschema_description:"The revision you read, or 0 if there was none. The write fails if it is no longer the latest."`
}

// Canonicalise checks the size, which is in bytes where a schema counts characters.
func (in *WriteInput) Canonicalise() error {
	if len(in.Document) > MaxDocument {
		return fault.TooLarge("the notes document", len(in.Document), MaxDocument)
	}
	return nil
}

// WriteResult is the result of notes.write.
type WriteResult struct {
	Revision int64 `json:"revision"`
}

func (s *Service) write(ctx context.Context, call *registry.Call, in *WriteInput) (WriteResult, error) {
	return aggregate.Write(ctx, s.store, repourl.Key(in.Repo.Repo), call.Intent, func(tx *aggregate.Tx[*latest]) (WriteResult, error) {
		plan, err := tx.State.replace(in.Document, in.BaseRevision)
		if err == nil {
			err = tx.Do(plan)
		}
		return WriteResult{tx.State.Revision}, err
	})
}
