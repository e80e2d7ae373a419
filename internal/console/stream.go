package console

import (
	"bytes"
	"net/http"
	"strings"
	"time"
)

const (
	// heartbeat is how often a quiet stream should ping, to outlast a proxy's patience.
	heartbeat = 25 * time.Second
	// sendWithin drops a browser that has stopped reading.
	sendWithin = 30 * time.Second
)

// eventStream is a reply of server-sent events. Once one is open, its handler returns nil: there can be no error page.
type eventStream struct{ w http.ResponseWriter }

func (v *visit) stream() eventStream {
	v.w.Header().Set("Content-Type", "text/event-stream")
	v.w.Header().Set("Cache-Control", "no-store")
	v.w.Header().Set("X-Accel-Buffering", "no")
	_ = http.NewResponseController(v.w).SetReadDeadline(time.Time{})
	return eventStream{v.w}
}

var dataLines = strings.NewReplacer("\r\n", "\ndata: ", "\r", "\ndata: ", "\n", "\ndata: ")

// send writes one event, with an id unless that is empty, and reports whether the browser is still there.
func (s eventStream) send(name, id string, data []byte) bool {
	var b bytes.Buffer
	if id != "" {
		b.WriteString("id: " + id + "\n")
	}
	b.WriteString("event: " + name + "\ndata: " + dataLines.Replace(string(data)) + "\n\n")
	return s.write(b.Bytes())
}

func (s eventStream) ping() bool { return s.write([]byte(":\n\n")) }

func (s eventStream) write(b []byte) bool {
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(sendWithin))
	_, err := s.w.Write(b)
	return err == nil && control.Flush() == nil
}
