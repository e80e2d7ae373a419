package console

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"sync"
	"time"
)

type staticFile struct {
	body    []byte
	version string
}

var staticFiles = sync.OnceValue(func() map[string]staticFile {
	all := map[string]staticFile{}
	entries, _ := files.ReadDir("static") // embedded, so reads cannot fail
	for _, e := range entries {
		body, _ := files.ReadFile("static/" + e.Name())
		sum := sha256.Sum256(body)
		all[e.Name()] = staticFile{body, hex.EncodeToString(sum[:8])}
	}
	return all
})

// asset is a static file's address, which changes with its content.
func asset(name string) string { return link("/static/"+name, "v", staticFiles()[name].version) }

func serveStatic(w http.ResponseWriter, r *http.Request) {
	f, ok := staticFiles()[r.PathValue("name")]
	if !ok {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("ETag", `"`+f.version+`"`)
	w.Header().Set("Cache-Control", "no-cache")
	if r.URL.Query().Get("v") == f.version {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeContent(w, r, r.PathValue("name"), time.Time{}, bytes.NewReader(f.body))
}
