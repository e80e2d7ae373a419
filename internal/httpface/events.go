package httpface

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/access"
	"orchestrator/internal/fault"
	"orchestrator/internal/follow"
)

func (f *Face) events(w http.ResponseWriter, r *http.Request, caller access.Principal) error {
	asked := r.URL.Query().Get("live")
	live, err := strconv.ParseBool(cmp.Or(asked, "false"))
	if err != nil {
		return fault.Invalid("live must be true or false, not %.20q", asked)
	}
	return follow.Follower{
		Registry: f.cfg.Registry, Feed: f.cfg.Feed, Caller: caller, Session: r.PathValue("id"), Live: live, Format: asStored{},
		Limits: follow.Limits{Stall: f.limits.stall, KeepAlive: f.limits.keepAlive, Backlog: f.limits.backlog},
	}.Serve(w, r)
}

// asStored sends events and notes as the JSON that they are.
type asStored struct{}

func (asStored) Event(seq int64, event jsontext.Value) ([]byte, error) {
	return follow.EventFrame(seq, event), nil
}
func (asStored) Note(note jsontext.Value) []byte { return follow.Frame("live", note) }
func (asStored) CaughtUp() ([]byte, error)       { return nil, nil }
func (asStored) KeepAlive() []byte               { return []byte(": keep-alive\n\n") }
