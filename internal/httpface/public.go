package httpface

import "net/http"

// Fallible adapts a handler for HandlePublic. Its error becomes the failure body, and no error an empty 202.
func (f *Face) Fallible(h func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := h(w, r); err != nil {
			logHidden(r.Context(), r, err)
			f.refuse(w, r, err)
			return
		}
		w.WriteHeader(http.StatusAccepted)
	})
}
