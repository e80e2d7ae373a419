package render

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// JSON writes v, indented.
func (w *Writer) JSON(v any) { w.json(v, jsontext.WithIndent("  ")) }

// JSONLine writes v on one line.
func (w *Writer) JSONLine(v any) { w.json(v, jsontext.Multiline(false)) }

func (w *Writer) json(v any, layout json.Options) {
	data, err := json.Marshal(v, layout, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		w.err = err
		return
	}
	w.write(inert(string(data)) + "\n")
}

// inert escapes the characters that JSON allows in a string and a terminal would obey. The value stays the same.
func inert(data string) string {
	var b strings.Builder
	b.Grow(len(data))
	for _, r := range data {
		if r >= unicode.MaxASCII && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
