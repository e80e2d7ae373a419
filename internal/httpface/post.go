package httpface

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"orchestrator/internal/fault"
	"orchestrator/internal/gate"
	"orchestrator/internal/tokens"
)

// PostHandler serves an authenticated POST whose body has been read; r.Body gives it again.
// An error, returned before anything is written, becomes the failure body.
type PostHandler func(w http.ResponseWriter, r *http.Request, credential *tokens.Credential, body []byte) error

// HandlePost mounts another protocol's calls under the bounds of /v1/call: on one body, on all
// bodies together, and on stalls. The request's context ends with the token, and outlasts Drain.
// The path, without its slash, is the face in the audit rows of what is refused.
func (f *Face) HandlePost(path string, limit int, h PostHandler) {
	f.mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		u := upload{limit: limit}
		if err := f.post(w, r, h, &u); err != nil {
			f.refused(&u, strings.TrimPrefix(path, "/"), "", err)
			f.refuse(w, r, err)
		}
	})
}

func (f *Face) post(w http.ResponseWriter, r *http.Request, h PostHandler, u *upload) (err error) {
	if u.credential, err = f.verify(r); err != nil {
		return err
	}
	if r.Method != http.MethodPost {
		return wrongMethod(w, r, http.MethodPost)
	}
	if err := f.reserve(r, u); err != nil {
		return err
	}
	defer func() { f.gate.Leave(u.held) }()
	if err := f.read(w, r, u); err != nil {
		return err
	}
	ctx, cancel := u.credential.Bind(r.Context())
	defer cancel()
	read := r.WithContext(ctx)
	read.Body = io.NopCloser(bytes.NewReader(u.req.Input))
	if err := h(pacedWriter{w, f}, read, u.credential, u.req.Input); err != nil {
		f.refused(u, strings.TrimPrefix(r.URL.Path, "/"), "", err)
		f.fail(w, fault.From(err))
	}
	return nil
}

// pacedWriter gives up on a client that stops reading.
type pacedWriter struct {
	http.ResponseWriter
	face *Face
}

func (w pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w pacedWriter) Write(data []byte) (int, error) {
	if err := gate.Write(w.ResponseWriter, data, w.face.limits.stall); err != nil {
		return 0, err
	}
	return len(data), nil
}
