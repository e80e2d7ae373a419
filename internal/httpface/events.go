package httpface

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/access"
	"orchestrator/internal/fault"
	"orchestrator/internal/feed"
	"orchestrator/internal/registry"
)

const pageEvents = 500

// stream sends one session's events as server-sent events, without gaps or repeats.
type stream struct {
	face    *Face
	w       http.ResponseWriter
	caller  access.Principal
	session string
	backlog backlog
	seq     int64          // of the last event sent
	note    jsontext.Value // the last live note sent, if the client may still be showing its text
}

func (f *Face) events(w http.ResponseWriter, r *http.Request, caller access.Principal) error {
	ctx, query := r.Context(), r.URL.Query()
	// A browser that reconnects repeats the URL, so the header wins.
	cursor := cmp.Or(r.Header.Get("Last-Event-ID"), query.Get("cursor"), "0")
	seq, err := strconv.ParseUint(cursor, 10, 53)
	if err != nil {
		return fault.Invalid("Last-Event-ID and cursor take the seq of the last event seen, not %.20q", cursor)
	}
	live, err := strconv.ParseBool(cmp.Or(query.Get("live"), "false"))
	if err != nil {
		return fault.Invalid("live must be true or false, not %.20q", query.Get("live"))
	}
	s := &stream{face: f, w: w, caller: caller, session: r.PathValue("id"), seq: int64(seq),
		backlog: backlog{limit: f.limits.backlog, live: live, ready: make(chan struct{}, 1)}}
	// Watching starts before the first read, so that nothing falls between the two.
	defer f.cfg.Feed.Watch(s.session, s.backlog.add)()
	first, err := s.page(ctx) // also the access check
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	if r.Method != http.MethodHead {
		// However it ends, the client reconnects and gets the rest, or the failure.
		_ = s.run(ctx, first)
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(f.limits.stall))
	}
	return nil
}

func (s *stream) run(ctx context.Context, first []jsontext.Value) error {
	keepAlive := time.NewTicker(s.face.limits.keepAlive)
	defer keepAlive.Stop()
	err := s.sendPages(ctx, first)
	for err == nil {
		if err = http.NewResponseController(s.w).Flush(); err != nil {
			break
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-keepAlive.C:
			err = s.face.write(s.w, []byte(": keep-alive\n\n"))
		case <-s.backlog.ready:
			err = s.sendBacklog(ctx)
		}
	}
	return err
}

func (s *stream) page(ctx context.Context) ([]jsontext.Value, error) {
	input, err := json.Marshal(struct {
		Session string `json:"session"`
		Cursor  int64  `json:"cursor"`
		Limit   int    `json:"limit"`
	}{s.session, s.seq, pageEvents}, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	result, failure := s.face.cfg.Registry.Call(ctx, registry.Request{Op: "sessions.events", Input: input, Caller: s.caller, Plumbing: true})
	if failure != nil {
		return nil, failure
	}
	var page struct {
		Events []jsontext.Value `json:"events"`
	}
	err = json.Unmarshal(result, &page)
	return page.Events, err
}

// sendPages sends a page and those after it, to the end of the log.
func (s *stream) sendPages(ctx context.Context, page []jsontext.Value) (err error) {
	for err == nil && len(page) > 0 {
		for _, event := range page {
			if err := s.sendEvent(ctx, gjson.GetBytes(event, "seq").Int(), event); err != nil {
				return err
			}
		}
		page, err = s.page(ctx)
	}
	return err
}

func (s *stream) sendBacklog(ctx context.Context) (err error) {
	items, lost := s.backlog.take()
	// What came before an event that the log has already given is too late to send.
	for i := len(items) - 1; i >= 0; i-- {
		if seq := items[i].Seq; seq != 0 && seq <= s.seq {
			items = items[i+1:]
			break
		}
	}
	for _, item := range items {
		if lost = item.Seq > s.seq+1; lost {
			break
		}
		if item.Seq == 0 {
			err = s.sendNote(item.Data)
		} else {
			err = s.sendEvent(ctx, item.Seq, item.Data)
		}
		if err != nil {
			return err
		}
	}
	if !lost {
		return nil
	}
	if err := s.reset(); err != nil {
		return err
	}
	page, err := s.page(ctx)
	if err != nil {
		return err
	}
	return s.sendPages(ctx, page)
}

// reset tells the client to drop live text that now has a hole in it.
func (s *stream) reset() error {
	if s.note == nil {
		return nil
	}
	note, err := json.Marshal(feed.Live{Session: s.session, Turn: gjson.GetBytes(s.note, "turn").Str, Type: feed.Reset})
	if err == nil {
		err = s.sendNote(note)
	}
	s.note = nil
	return err
}

func (s *stream) sendEvent(ctx context.Context, seq int64, event jsontext.Value) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.seq = seq
	return s.face.write(s.w, fmt.Appendf(nil, "id: %d\ndata: %s\n\n", seq, []byte(event)))
}

func (s *stream) sendNote(note jsontext.Value) error {
	s.note = note
	return s.face.write(s.w, fmt.Appendf(nil, "event: live\ndata: %s\n\n", []byte(note)))
}
