package console

import (
	"net/http"
	"time"

	"orchestrator/internal/follow"
	"orchestrator/internal/gate"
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

// send writes one event, and reports whether the browser is still there.
func (s eventStream) send(name string, data []byte) bool { return s.write(follow.Frame(name, data)) }

func (s eventStream) ping() bool { return s.write([]byte(":\n\n")) }

func (s eventStream) write(b []byte) bool {
	return gate.Write(s.w, b, follow.Defaults.Stall) == nil && http.NewResponseController(s.w).Flush() == nil
}
