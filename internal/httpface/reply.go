package httpface

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"orchestrator/internal/fault"
	"orchestrator/internal/gate"
)

// A refused body is read and dropped within these bounds, because many clients
// look for the reply only once they have sent everything.
const (
	lingerBytes = 64 << 20
	lingerTime  = 2 * time.Second
)

var jsonType = []string{"application/json"}

func (f *Face) reply(w http.ResponseWriter, status int, body []byte) {
	h := w.Header()
	h["Content-Type"], h["Content-Length"] = jsonType, []string{strconv.Itoa(len(body))}
	w.WriteHeader(status)
	_ = gate.Write(w, body, f.limits.stall) // the client has gone, and there is nobody else to tell
}

func (f *Face) fail(w http.ResponseWriter, failure *fault.Error) {
	status := failure.Status()
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="orchestrator"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	f.reply(w, status, failure.JSON())
}

// refuse is fail for a request whose body may be unread. It answers without waiting for the rest.
func (f *Face) refuse(w http.ResponseWriter, r *http.Request, err error) {
	if r.ContentLength == 0 {
		f.fail(w, fault.From(err))
		return
	}
	w.Header().Set("Connection", "close")
	f.fail(w, fault.From(err))
	if rc := http.NewResponseController(w); rc.Flush() == nil && rc.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.CopyN(io.Discard, r.Body, lingerBytes)
	}
}

// logHidden logs the cause of an error that the client sees only as internal.
func logHidden(ctx context.Context, r *http.Request, err error) {
	if _, shown := errors.AsType[*fault.Error](err); !shown && ctx.Err() == nil {
		slog.Error("an HTTP request failed", "route", r.Pattern, "error", err)
	}
}

func wrongMethod(w http.ResponseWriter, r *http.Request, allow string) error {
	w.Header().Set("Allow", allow)
	return fault.Invalid("this path takes %s, not %.20s", allow, r.Method).WithCode(fault.CodeWrongMethod)
}

// noRoute asks the mux's own handler whether it was the path or the method that did not match.
func noRoute(w http.ResponseWriter, r *http.Request, unrouted http.Handler) error {
	h := headersOnly{}
	unrouted.ServeHTTP(h, r)
	if allow := h.Header().Get("Allow"); allow != "" {
		return wrongMethod(w, r, allow)
	}
	return fault.Missing("nothing is served at this path; operations are at POST %s<operation>", callPrefix)
}

type headersOnly http.Header

func (h headersOnly) Header() http.Header       { return http.Header(h) }
func (headersOnly) Write(p []byte) (int, error) { return len(p), nil }
func (headersOnly) WriteHeader(int)             {}
