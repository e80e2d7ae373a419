package httpface

import (
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"orchestrator/internal/fault"
	"orchestrator/internal/gate"
	"orchestrator/internal/registry"
	"orchestrator/internal/tokens"
)

// upload is a call that has been let in. It holds room at the gate for its body.
type upload struct {
	credential *tokens.Credential
	req        registry.Request
	limit      int
	held       int
}

func (f *Face) call(w http.ResponseWriter, r *http.Request, op string) {
	var u upload
	refuse := func(err error) {
		f.refused(&u, registry.FaceHTTP, op, err)
		f.refuse(w, r, err)
	}
	if err := f.admit(w, r, op, &u); err != nil {
		refuse(err)
		return
	}
	if err := f.read(w, r, &u); err != nil {
		f.gate.Leave(u.held)
		refuse(err)
		return
	}
	defer f.gate.Leave(u.held)
	ctx, cancel := u.credential.Bind(r.Context())
	defer cancel()
	u.req.Face = registry.FaceHTTP
	result, failure := f.cfg.Registry.Call(ctx, u.req)
	if failure != nil {
		f.fail(w, u.credential.Explain(failure))
		return
	}
	f.reply(w, http.StatusOK, result)
}

// refused audits a call that did not reach the registry.
func (f *Face) refused(u *upload, face, op string, why error) {
	req := registry.Request{Op: op, Face: face}
	if u.credential != nil {
		req.Caller = u.credential.Principal
	}
	f.cfg.Registry.Refused(req, why)
}

// admit makes every check that needs no body.
func (f *Face) admit(w http.ResponseWriter, r *http.Request, name string, u *upload) (err error) {
	if u.credential, err = f.verify(r); err != nil {
		return err
	}
	if r.Method != http.MethodPost {
		return wrongMethod(w, r, http.MethodPost)
	}
	if u.req, err = registry.NewRequest(name, nil, u.credential.Principal, r.Header.Get); err != nil {
		return err
	}
	op, err := f.cfg.Registry.Permit(u.req)
	if err != nil {
		return err
	}
	u.limit = op.InputLimit()
	return f.reserve(r, u)
}

// reserve takes room at the gate for a body that is within its limit.
func (f *Face) reserve(r *http.Request, u *upload) error {
	if r.ContentLength > int64(u.limit) {
		return fault.TooLarge("the request", int(r.ContentLength), u.limit)
	}
	u.held = int(max(r.ContentLength, 0))
	return f.gate.Enter(u.held)
}

func (f *Face) read(w http.ResponseWriter, r *http.Request, u *upload) error {
	// The spare byte lets a read see the end of the body.
	body := make([]byte, 0, u.held+1)
	for due := gate.Piece; ; {
		if len(body) == cap(body) {
			room := min(max(2*len(body), 1<<10), u.limit)
			if err := f.gate.Grow(u.held, room); err != nil {
				return err
			}
			u.held, body = room, append(make([]byte, 0, room+1), body...)
		}
		n, err := r.Body.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case len(body) > u.limit:
			return fault.Invalid("the request is over the limit of %s", fault.Bytes(u.limit)).WithCode(fault.CodeTooLarge)
		case errors.Is(err, io.EOF):
			u.req.Input = body
			// A slow upload may have outlasted its token.
			return u.credential.Err()
		case errors.Is(err, os.ErrDeadlineExceeded):
			return fault.Invalid("the request's body stalled after %d bytes; send it again", len(body)).WithCode(fault.CodeSlowBody)
		case err != nil:
			return fault.Invalid("the request's body broke off after %d bytes; send it again", len(body))
		case len(body) >= due:
			due = len(body) + gate.Piece
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(f.limits.stall))
		}
	}
}
