package notes_test

import (
	"strconv"
	"strings"
	"testing"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/logtest"
	"orchestrator/internal/notes"
	"orchestrator/internal/registry"
	rt "orchestrator/internal/registry/registrytest"
)

func start(t rt.T, log *eventlog.Log) (c rt.Client, s *notes.Service) {
	c = rt.Start(t, log, func(set *aggregate.Set) []*registry.Op {
		s = notes.New(set)
		return s.Ops()
	})
	return c, s
}

func TestNotesSurviveARestartWithTheirAuthor(t *testing.T) {
	log := logtest.Open(t)
	c, _ := start(t, log)
	const none = `{"document":"","revision":null,"metadata":null}`
	rt.Equal(t, c.Do("notes.read", nil), none)
	rt.Equal(t, c.Do("notes.write", rt.In{"document": "one"}), `{"revision":1}`)
	rt.Equal(t, c.Agent().Do("notes.write", rt.In{"document": "two\r\n" + rt.Secret}), `{"revision":2}`)
	before := c.Do("notes.read", nil)

	c, s := start(t, log)
	rt.Equal(t, c.Do("notes.read", nil), before)
	note, err := s.Current(t.Context(), c.Repo)
	rt.Equal(t, []any{note.Revision, note.Document, note.Author, err}, []any{2, "two\n[REDACTED]", c.Agent().Request.Actor, nil})
	first := rt.Get[notes.ReadResult](c, "notes.read", rt.In{"revision": 1})
	rt.Equal(t, []any{first.Document, first.Revision, first.Metadata.Author}, []any{"one", 1, event.Actor{Kind: event.Human, ID: "oncall"}})

	c.Repo = "git@github.com:Acme/Widgets.git"
	rt.Equal(t, c.Do("notes.read", nil), before)
	c.Repo = "https://github.com/acme/other"
	rt.Equal(t, c.Do("notes.read", nil), none)
}

func TestTheLast200RevisionsCanBeRead(t *testing.T) {
	c, _ := start(t, logtest.Open(t))
	c.Fails("notes.read", rt.In{"revision": 1}, 404, "never been written")
	for i := 1; i <= 202; i++ {
		c.Do("notes.write", rt.In{"document": strconv.Itoa(i)})
	}
	for _, revision := range []int{3, 100, 202} {
		rt.Equal(t, rt.Get[notes.ReadResult](c, "notes.read", rt.In{"revision": revision}).Document, strconv.Itoa(revision))
	}
	c.Fails("notes.read", rt.In{"revision": 2}, 404, "3 to 202")
	c.Fails("notes.read", rt.In{"revision": 203}, 404, "3 to 202")
}

func TestBaseRevision(t *testing.T) {
	c, _ := start(t, logtest.Open(t))
	c.Fails("notes.write", rt.In{"document": "a", "baseRevision": 1}, 409, "at revision 0")
	c.Do("notes.write", rt.In{"document": "a", "baseRevision": 0})
	c.Fails("notes.write", rt.In{"document": "b", "baseRevision": 0}, 409, "at revision 1")
	rt.Equal(t, c.Propose("notes.write", rt.In{"document": "b", "baseRevision": 1}).Basis, "1")
	blind := c.Propose("notes.write", rt.In{"document": "b"})
	rt.Equal(t, blind.Basis, "")
	rt.Equal(t, blind.Preview.Changes, []event.Change{{Field: "document", Before: "a", After: "b"}})
}

func TestOnlyARealFirstWriteMakesARevision(t *testing.T) {
	log := logtest.Open(t)
	c, _ := start(t, log)
	full := rt.In{"document": strings.Repeat("é", notes.MaxDocument/2)}
	c.Dry().Do("notes.write", full)
	c.At(access.Viewer).Fails("notes.write", full, 403, "operator")
	c.Fails("notes.write", rt.In{"document": full["document"].(string) + "x"}, 413, "16 KiB")
	c.Fails("notes.write", nil, 400, "document")
	rt.Equal(t, c.Keyed("k").Do("notes.write", full), `{"revision":1}`)

	c, _ = start(t, log)
	rt.Equal(t, c.Keyed("k").Do("notes.write", full), `{"revision":1}`)
	c.Keyed("k").Fails("notes.write", rt.In{"document": "other"}, 409, "other input")
	rt.Equal(t, c.Do("notes.write", rt.In{"document": ""}), `{"revision":2}`)
}
