package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"orchestrator/internal/event"
	"orchestrator/internal/feed"
	"orchestrator/internal/session"
)

// maxSilence is three of the daemon's keep-alives.
const maxSilence = 45 * time.Second

// Item is a stored event, or else a live note.
type Item struct {
	// Event has no Payload if its type is newer than this program.
	Event event.Event
	JSON  jsontext.Value
	Live  *feed.Live
}

// DecodeEvent reads one stored event of a session.
func DecodeEvent(data jsontext.Value) (Item, error) {
	e, err := session.Catalog.Decode(data)
	if err != nil && (e.Seq == 0 || e.Payload != nil) {
		return Item{}, fmt.Errorf("read an event: %w", err)
	}
	return Item{Event: e, JSON: data}, nil
}

// Follow says what a Stream reads.
type Follow struct {
	Session string
	// After is the seq of the last event that is not wanted.
	After int64
	Live  bool
	Patience
}

// Stream reads a session's events in order, each once, across restarts of the daemon.
type Stream struct {
	client *Client
	follow Follow
	ctx    context.Context
	events ssestream.Decoder
	hangUp context.CancelFunc
}

// Follow returns once the daemon is listening on the stream's behalf, so no later live note is missed.
func (c *Client) Follow(ctx context.Context, f Follow) (*Stream, error) {
	s := &Stream{client: c, follow: f, ctx: ctx}
	return s, s.connect()
}

func (s *Stream) connect() error {
	ctx, hangUp := context.WithCancel(s.ctx)
	silence := time.AfterFunc(maxSilence, hangUp)
	defer silence.Stop()
	path := fmt.Sprintf("/v1/sessions/%s/events?cursor=%d&live=%t", url.PathEscape(s.follow.Session), s.follow.After, s.follow.Live)
	at, res, err := s.client.send(ctx, http.MethodGet, path, http.Header{}, nil)
	if err == nil && res.Header.Get("Content-Type") != "text/event-stream" {
		res.Body.Close()
		err = at.stranger(res)
	}
	if err != nil {
		hangUp()
		return err
	}
	res.Body = watched{res.Body, silence}
	s.events, s.hangUp = ssestream.NewDecoder(res), hangUp
	return nil
}

// watched gives up on a connection that has died without a word.
type watched struct {
	io.ReadCloser
	silence *time.Timer
}

func (w watched) Read(p []byte) (int, error) {
	w.silence.Reset(maxSilence)
	defer w.silence.Stop()
	return w.ReadCloser.Read(p)
}

// Next waits for an item. After a lost connection it gives a Reset, since live notes were missed.
func (s *Stream) Next() (Item, error) {
	if !s.events.Next() {
		return Item{Live: &feed.Live{Session: s.follow.Session, Type: feed.Reset}}, s.reconnect()
	}
	e := s.events.Event()
	if e.Type == "live" {
		note := new(feed.Live)
		return Item{Live: note}, json.Unmarshal(e.Data, note)
	}
	item, err := DecodeEvent(bytes.TrimSpace(e.Data))
	if err == nil {
		s.follow.After = item.Event.Seq
	}
	return item, err
}

func (s *Stream) reconnect() error {
	s.Close()
	// The pause keeps a server that ends every stream at once from being hammered.
	select {
	case <-s.ctx.Done():
		return s.ctx.Err()
	case <-time.After(50 * time.Millisecond):
	}
	return s.follow.Do(s.ctx, s.connect)
}

// Close ends the stream.
func (s *Stream) Close() {
	s.hangUp()
	s.events.Close()
}
