// Package follow serves one session's events as server-sent events, without gaps
// or repeats: from the log as far as it goes, and then from the feed.
package follow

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
	"orchestrator/internal/gate"
	"orchestrator/internal/registry"
)

const pageEvents = 500

// Limits bound what one reader can cost.
type Limits struct {
	// Stall is how long a write may make no headway.
	Stall     time.Duration
	KeepAlive time.Duration
	// Backlog is the bytes held for a slow reader before the stream turns to the log.
	Backlog int
}

// Defaults suit a reader on any network.
var Defaults = Limits{Stall: 20 * time.Second, KeepAlive: 15 * time.Second, Backlog: 256 << 10}

// Format turns what happens into a face's frames. An error ends the stream.
type Format interface {
	// Event gives the frames of a stored event. The last must have seq as its id.
	Event(seq int64, event jsontext.Value) ([]byte, error)
	// Note gives the frame of a feed.Live.
	Note(note jsontext.Value) []byte
	// CaughtUp gives the frames, if any, that go out whenever nothing else is left to send.
	CaughtUp() ([]byte, error)
	KeepAlive() []byte
}

// Frame is a named server-sent event that holds one line of JSON.
func Frame(name string, data jsontext.Value) []byte {
	return fmt.Appendf(nil, "event: %s\ndata: %s\n\n", name, []byte(data))
}

// EventFrame is an unnamed server-sent event that moves the reader's cursor to seq.
func EventFrame(seq int64, data jsontext.Value) []byte {
	return fmt.Appendf(nil, "id: %d\ndata: %s\n\n", seq, []byte(data))
}

// Follower is one caller's reading of one session.
type Follower struct {
	Registry *registry.Registry
	Feed     *feed.Hub
	Caller   access.Principal
	Session  string
	// Live adds what the model is saying now.
	Live   bool
	Limits Limits
	Format Format
}

type stream struct {
	Follower
	w       http.ResponseWriter
	backlog backlog
	seq     int64          // of the last event sent
	note    jsontext.Value // the last live note sent, if the client may still be showing its text
}

// Serve streams from the request's Last-Event-ID or cursor until its context ends.
// If it returns an error, it has written nothing.
func (f Follower) Serve(w http.ResponseWriter, r *http.Request) error {
	// A browser that reconnects repeats the URL, so the header wins.
	cursor := cmp.Or(r.Header.Get("Last-Event-ID"), r.URL.Query().Get("cursor"), "0")
	seq, err := strconv.ParseUint(cursor, 10, 53)
	if err != nil {
		return fault.Invalid("Last-Event-ID and cursor take the seq of the last event seen, not %.20q", cursor)
	}
	s := &stream{Follower: f, w: w, seq: int64(seq),
		backlog: backlog{limit: f.Limits.Backlog, live: f.Live, ready: make(chan struct{}, 1)}}
	// Watching starts before the first read, so that nothing falls between the two.
	defer f.Feed.Watch(f.Session, s.backlog.add)()
	first, err := s.page(r.Context()) // also the access check
	if err != nil {
		return err
	}
	if f.Live {
		defer f.Feed.Listen(f.Session)()
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	if r.Method != http.MethodHead {
		// However it ends, the client reconnects and gets the rest, or the failure.
		_ = s.run(r.Context(), first)
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(f.Limits.Stall))
	}
	return nil
}

func (s *stream) run(ctx context.Context, first []jsontext.Value) error {
	keepAlive := time.NewTicker(s.Limits.KeepAlive)
	defer keepAlive.Stop()
	err := s.sendPages(ctx, first)
	for err == nil {
		if err = s.flush(); err != nil {
			break
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-keepAlive.C:
			err = s.write(s.Format.KeepAlive())
		case <-s.backlog.ready:
			err = s.sendBacklog(ctx)
		}
	}
	return err
}

func (s *stream) flush() error {
	frames, err := s.Format.CaughtUp()
	if err != nil {
		return err
	}
	if err := s.write(frames); err != nil {
		return err
	}
	return http.NewResponseController(s.w).Flush()
}

func (s *stream) page(ctx context.Context) ([]jsontext.Value, error) {
	input, err := json.Marshal(struct {
		Session string `json:"session"`
		Cursor  int64  `json:"cursor"`
		Limit   int    `json:"limit"`
	}{s.Session, s.seq, pageEvents}, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	result, failure := s.Registry.Call(ctx, registry.Request{Op: "sessions.events", Input: input, Caller: s.Caller, Plumbing: true})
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
	err := s.sendNote(feed.Live{Session: s.Session, Turn: gjson.GetBytes(s.note, "turn").Str, Type: feed.Reset}.JSON())
	s.note = nil
	return err
}

func (s *stream) sendEvent(ctx context.Context, seq int64, event jsontext.Value) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	frames, err := s.Format.Event(seq, event)
	if err != nil {
		return err
	}
	s.seq = seq
	return s.write(frames)
}

func (s *stream) sendNote(note jsontext.Value) error {
	s.note = note
	return s.write(s.Format.Note(note))
}

func (s *stream) write(frames []byte) error { return gate.Write(s.w, frames, s.Limits.Stall) }
