package console

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/feed"
	"orchestrator/internal/follow"
	"orchestrator/internal/session"
)

func sessionStream(v *visit) error {
	s, err := peek[session.View](v, "sessions.get", args{"session": v.r.PathValue("id")})
	if err != nil {
		return err
	}
	return follow.Follower{
		Registry: v.c.Registry, Feed: v.c.Feed, Caller: v.Principal, Session: s.ID, Live: true,
		Limits: follow.Defaults, Format: &sessionFragments{v: v, session: s},
	}.Serve(v.w, v.r)
}

// sessionFragments is a session's stream as static/session.js reads it. HTML travels as a JSON string.
type sessionFragments struct {
	v       *visit
	session session.View
	// current says that the browser has the state that follows from the events sent.
	current bool
}

func (f *sessionFragments) Event(seq int64, stored jsontext.Value) ([]byte, error) {
	entry, err := entryOf(f.session, stored)
	if err != nil {
		return nil, err
	}
	f.current = false
	var frames []byte
	if entry.endsLiveText() {
		frames = f.Note(jsontext.Value(`{"type":"` + feed.Reset + `"}`))
	}
	html, err := f.quoted("entry", entry)
	return append(frames, follow.EventFrame(seq, html)...), err
}

func (f *sessionFragments) Note(note jsontext.Value) []byte { return follow.Frame("live", note) }

func (f *sessionFragments) CaughtUp() ([]byte, error) {
	if f.current {
		return nil, nil
	}
	s, err := peek[session.View](f.v, "sessions.get", args{"session": f.session.ID})
	if err != nil {
		return nil, err
	}
	f.current = true
	html, err := f.quoted("state", f.v.stateOf(s))
	return follow.Frame("state", html), err
}

// KeepAlive is an event, since a script cannot see a comment.
func (f *sessionFragments) KeepAlive() []byte { return follow.Frame("alive", jsontext.Value("null")) }

func (f *sessionFragments) quoted(name string, data any) (jsontext.Value, error) {
	html, err := f.v.fragment("session", name, data)
	if err != nil {
		return nil, err
	}
	return jsontext.AppendQuote(nil, bytes.ToValidUTF8(bytes.TrimSpace(html), []byte("\uFFFD")))
}
