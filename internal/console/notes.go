package console

import (
	"cmp"
	"strconv"

	"orchestrator/internal/fault"
	"orchestrator/internal/notes"
)

const historyRows = 15

// readNotes reads a revision. Zero is the latest.
func readNotes(v *visit, repo place, revision int64) (notes.Note, error) {
	in := args{"repo": repo}
	if revision > 0 {
		in["revision"] = revision
	}
	got, err := call[notes.ReadResult](v, "notes.read", in)
	if err != nil || got.Revision == nil {
		return notes.Note{}, err
	}
	return notes.Note{Revision: *got.Revision, Document: got.Document, Author: got.Metadata.Author, WrittenAt: got.Metadata.WrittenAt}, nil
}

// readEarlier reads a revision to compare with. Zero is the empty notes before the first, and nil one that is no longer kept.
func readEarlier(v *visit, repo place, revision int64) (*notes.Note, error) {
	if revision == 0 {
		return new(notes.Note), nil
	}
	note, err := readNotes(v, repo, revision)
	if err != nil && fault.From(err).Kind == fault.NotFound {
		return nil, nil
	}
	return &note, err
}

type notesView struct {
	notes.Note
	Repo    place
	History notes.History
	// Against is the revision that a revision's page compares with, and Earlier its text if that is still kept.
	Against int64
	Earlier *notes.Note
}

func (n *notesView) read(v *visit, revision int64) (err error) {
	if n.Note, err = readNotes(v, n.Repo, revision); err == nil {
		n.History, err = peek[notes.History](v, "notes.history", args{"repo": n.Repo, "cursor": v.Query("cursor"), "limit": historyRows})
	}
	return err
}

func notesPage(v *visit, repo place) error {
	page := notesView{Repo: repo}
	if err := page.read(v, 0); err != nil {
		return err
	}
	return v.page("notes", "Notes", page)
}

func revisionPage(v *visit, repo place) error {
	page := notesView{Repo: repo}
	revision, err := wholeNumber("revision", v.r.PathValue("revision"))
	if err != nil || revision == 0 {
		return fault.Missing("there is no revision %.40q of the notes", v.r.PathValue("revision"))
	}
	if page.Against, err = wholeNumber("against", cmp.Or(v.Query("against"), strconv.FormatInt(revision-1, 10))); err != nil {
		return err
	}
	if err := page.read(v, revision); err != nil {
		return err
	}
	if page.Earlier, err = readEarlier(v, repo, page.Against); err != nil {
		return err
	}
	return v.page("notes-revision", "Notes, revision "+strconv.FormatInt(revision, 10), page)
}

type editorView struct {
	notes.Note
	Repo place
	// Overtaken says that the notes were written since the editor was opened, on Base if that is still kept.
	Overtaken bool
	Base      *notes.Note
}

// editNotesPage always offers to replace the latest revision, and so shows what is new in it after a save that failed.
func editNotesPage(v *visit, repo place) (err error) {
	page := editorView{Repo: repo}
	if page.Note, err = readNotes(v, repo, 0); err != nil {
		return err
	}
	if v.Failure != nil {
		base, _ := wholeNumber("baseRevision", v.field("baseRevision")) // without one, all of the notes are new
		if page.Overtaken = base != page.Revision; page.Overtaken {
			if page.Base, err = readEarlier(v, repo, base); err != nil {
				return err
			}
		}
	}
	return v.page("notes-edit", "Edit the notes", page)
}

func saveNotes(v *visit, repo place) error {
	again := repoHandler(editNotesPage)
	base, err := wholeNumber("baseRevision", v.field("baseRevision"))
	if err != nil {
		return v.retry(err, again.serve)
	}
	in := args{"baseRevision": base}
	if v.r.PostForm.Has("document") { // an empty field erases the notes, and a missing one must not
		in["document"] = verbatim(v.field("document"))
	}
	return repo.submit(v, "notes.write", in, repo.To("/notes"), again)
}
