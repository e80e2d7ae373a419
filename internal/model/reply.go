package model

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/chat"
	"orchestrator/internal/modelerr"
)

const (
	// maxReplyBytes bounds a reply's text, arguments and reasoning together.
	maxReplyBytes = 8 << 20
	// maxEventBytes leaves room for one event that repeats a whole reply.
	maxEventBytes = maxReplyBytes + 1<<20
	// maxStreamBytes includes framing, which is some 250 bytes for each token.
	maxStreamBytes = 256 << 20
	// maxParts bounds a reply's calls, and likewise its reasoning items.
	maxParts = 256

	// trailerWait is how long usage or a late filter verdict may follow the finish reason.
	trailerWait = 2 * time.Second

	bytesPerToken = 4
	idLength      = 9
)

func errTooLarge() error {
	return &modelerr.Error{Kind: modelerr.Internal, Message: fmt.Sprintf(
		"the model's reply is over the limit of %d MiB or %d tool calls; ask for less at a time", maxReplyBytes>>20, maxParts)}
}

// A decoder reads one API's replies into a draft. Its errors are *modelerr.Error.
type decoder interface {
	// event takes the JSON object of one event.
	event(name, data []byte) error
	// whole takes a reply that was not streamed.
	whole(body []byte) error
	// echo returns the fields that must be sent back, if any.
	echo() jsontext.Value
}

// A draft is a reply as it arrives.
type draft struct {
	provider *modelerr.Provider
	watcher  Watcher

	text      fragment
	calls     []*draftCall
	usage     chat.Usage
	truncated bool
	size      int

	started  bool // something of a reply has arrived
	finished bool // the model has stopped, though usage may follow
	done     bool // nothing follows
}

type draftCall struct {
	id, name  string
	index     position
	arguments fragment
	extra     jsontext.Value
}

func (d *draft) addText(f fragment) {
	if len(f) == 0 {
		return
	}
	d.text = append(d.text, f...)
	d.size += len(f)
	if d.watcher != nil {
		d.watcher.Text(f.String())
	}
}

// finish takes a finish reason.
func (d *draft) finish(reason string) error {
	d.finished = true
	if reason == "stop" || reason == "tool_calls" {
		return nil
	}
	if failure := d.provider.Finish(reason); failure != nil {
		return failure
	}
	d.truncated = d.truncated || modelerr.Truncated(reason)
	return nil
}

func (d *draft) malformed(err error) error {
	return d.provider.Broken("it sent a reply that cannot be decoded: " + err.Error())
}

// readReply reads a 2xx response to its end.
func readReply(dog *watchdog, dec decoder, out *draft, drain time.Duration) error {
	events := newEventReader(dog)
	defer events.release()
	for !out.done {
		if err := events.next(); err != nil {
			return endEarly(err, events.stray, dec, out)
		}
		if out.finished && events.err != nil && !jsontext.Value(events.data).IsValid(lenient) {
			return nil // only the trailer was cut
		}
		if err := takeEvent(events.name, events.data, dec, out); err != nil {
			return err
		}
		if out.finished && !out.done {
			dog.allow(trailerWait)
		}
	}
	dog.allow(drain)
	_, _ = events.in.Discard(64 << 10) // failing to reach the end costs only the connection
	if len(events.stray) > 0 && !out.finished && bytes.Contains(events.stray, []byte(`"error"`)) {
		return out.provider.Stream(events.stray)
	}
	if !out.started {
		return out.provider.Broken("its reply was empty")
	}
	return nil
}

func takeEvent(name, data []byte, dec decoder, out *draft) error {
	switch {
	case string(data) == doneMarker:
		out.done = true
	case string(name) == "error", data[0] == '[' && bytes.Contains(data, []byte(`"error"`)):
		return out.provider.Stream(data)
	case bytes.IndexByte(data, '{') >= 0: // anything else is a keep-alive
		return out.bounded(dec.event(name, data))
	}
	return nil
}

func (d *draft) bounded(err error) error {
	if err == nil && (d.size > maxReplyBytes || len(d.calls) > maxParts) {
		return errTooLarge()
	}
	return err
}

// endEarly judges a response that ended, for the reason err, before its last event.
func endEarly(err error, stray []byte, dec decoder, out *draft) error {
	stray = bytes.TrimSpace(bytes.TrimPrefix(stray, []byte("\uFEFF")))
	_, refused := errors.AsType[*modelerr.Error](err)
	switch {
	case refused:
		return err
	case out.finished:
		return nil
	case !errors.Is(err, io.EOF):
		return err
	case len(stray) == 0:
		return out.provider.Broken("its reply ended before it was complete")
	case out.started, stray[0] == '[':
		return out.provider.Stream(stray)
	case stray[0] == '{':
		if err := out.bounded(dec.whole(stray)); err != nil || out.started {
			return err
		}
	}
	return out.provider.NotAPI(stray)
}

// reply completes the draft. The request's size stands in for missing usage.
func (d *draft) reply(origin string, fields jsontext.Value, requestBytes int64) chat.Reply {
	r := chat.Reply{Text: d.text.String(), Usage: d.usage, Truncated: d.truncated}
	taken := make(map[string]bool)
	for i, c := range d.calls {
		call := chat.Call{ID: c.id, Tool: c.name, Arguments: c.arguments.String(), Extra: c.extra}
		if trimmed := strings.TrimSpace(call.Arguments); trimmed == "" || trimmed == "null" {
			if call.Tool == "" {
				continue
			}
			call.Arguments = "{}"
			if d.truncated && i == len(d.calls)-1 {
				call.Arguments = "{" // cut off before its arguments, so it must not run without them
			}
		}
		if call.ID == "" || taken[call.ID] {
			call.ID = mintID()
		}
		taken[call.ID] = true
		r.Calls = append(r.Calls, call)
	}
	if len(fields) > 0 || len(r.Calls) > 0 {
		r.Echo = &chat.Echo{Origin: origin, Fields: fields}
	}
	if r.Usage.InputTokens == 0 {
		r.Usage.InputTokens = (requestBytes + bytesPerToken - 1) / bytesPerToken
	}
	if r.Usage.OutputTokens == 0 {
		r.Usage.OutputTokens = int64(d.size+bytesPerToken-1) / bytesPerToken
	}
	return r
}

func mintID() string {
	var seed [idLength]byte
	_, _ = rand.Read(seed[:]) // it never fails
	return idFrom(seed[:])
}

// idFrom returns a call id of the one form that every provider accepts.
func idFrom(seed []byte) string {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	id := make([]byte, idLength)
	for i := range id {
		id[i] = alphabet[int(seed[i])%len(alphabet)]
	}
	return string(id)
}
