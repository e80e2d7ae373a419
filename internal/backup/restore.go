package backup

import (
	"context"
	"io"

	"github.com/tidwall/gjson"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/projection"
)

// Checked is a file that has been read to its end, and is whole.
type Checked struct {
	Contents
	file io.ReadSeeker
	// A session that was purged while the backup ran may be in it, whole or in part, and is not restored.
	purged map[life]bool
	// vacant says, of each id that was purged, whether no session has taken it since.
	vacant map[string]bool
}

// life tells a session from another with the same id.
type life struct {
	id      string
	created int64
}

func lifeOf(id string, commit []byte) life {
	return life{id, gjson.GetBytes(commit, "summary.created").Int()}
}

const sessionKind = "session"

// Check reads a whole file, and stores nothing.
func Check(file io.ReadSeeker, progress Progress) (_ *Checked, err error) {
	c := &Checked{file: file, purged: map[life]bool{}, vacant: map[string]bool{}}
	c.Contents, err = Read(file, progress, func(m eventlog.Message) error {
		switch owner := m.Owner(); {
		case m.Pos == 0:
		case owner.Kind == projection.PurgeKind && !c.purged[lifeOf(owner.ID, m.Data)]:
			c.purged[lifeOf(owner.ID, m.Data)], c.vacant[owner.ID] = true, true
		case owner.Kind == sessionKind && c.vacant[owner.ID] && !c.purged[lifeOf(owner.ID, m.Data)]:
			c.vacant[owner.ID] = false
		}
		return nil
	})
	return c, err
}

func (c *Checked) wasPurged(m eventlog.Message) bool {
	owner := m.Owner()
	vacant, ever := c.vacant[owner.ID]
	return ever && owner.Kind == sessionKind && (vacant || m.Pos != 0 && c.purged[lifeOf(owner.ID, m.Data)])
}

// Fill stores the file's messages. The caller finishes the import.
func (c *Checked) Fill(ctx context.Context, into *eventlog.Import, progress Progress) error {
	if _, err := c.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	again, err := Read(c.file, progress, func(m eventlog.Message) error {
		if c.wasPurged(m) {
			return nil
		}
		return into.Add(ctx, m)
	})
	if err != nil {
		return err
	} else if again != c.Contents {
		return errAltered
	}
	return into.End(ctx, c.Position)
}
