package audit

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/text"
)

const (
	// more stands where something was left out.
	more     = "…"
	maxDepth = 64
	// slack is how far past a cut the masker looks, so that it sees a secret which lies across it.
	slack = 256
)

// redactor copies JSON without its secrets, and within a size.
type redactor struct {
	masker *text.Masker
	// size is where the copy stops; it may run over by one name and one value. No string gets more than half.
	size int
	// labelsOnly leaves out every string but labels.
	labelsOnly bool
}

// json takes valid JSON.
func (r redactor) json(v jsontext.Value) jsontext.Value {
	if len(v) == 0 {
		return nil
	}
	return r.value(make([]byte, 0, min(len(v), r.size)+16), gjson.ParseBytes(v), "", open, 0)
}

// input takes anything, and makes a string of what is not JSON.
func (r redactor) input(v []byte) jsontext.Value {
	if v = bytes.TrimSpace(v); len(v) == 0 {
		return jsontext.Value("{}")
	} else if !isJSON(v) {
		return r.value(nil, gjson.Result{Type: gjson.String, Str: string(v[:min(len(v), 2*r.size+slack)])}, "", open, 0)
	}
	return r.json(v)
}

func isJSON(v jsontext.Value) bool {
	return v.IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

func quote(out []byte, s string) []byte {
	out, _ = jsontext.AppendQuote(out, s) // it mends invalid UTF-8, and its error says only that it did
	return out
}

func (r redactor) value(out []byte, v gjson.Result, name string, s secrecy, depth int) []byte {
	switch {
	case v.Type == gjson.True, v.Type == gjson.False, v.Type == gjson.Null:
		return append(out, v.Raw...)
	case s == secret, s == secretTexts && v.Type == gjson.String:
		return quote(out, text.Marker)
	case v.Type == gjson.Number && len(v.Raw) <= 64:
		return append(out, v.Raw...)
	case v.Type == gjson.String && name == "repo" && depth == 1:
		return quote(out, r.id(v.Str, max(r.size/2, 512)))
	case v.Type == gjson.String && name == "session" && depth == 1:
		return quote(out, r.id(v.Str, max(r.size/2, 64)))
	case v.Type == gjson.String && (!r.labelsOnly || depth <= 3 && slices.Contains(labels, name)):
		return quote(out, r.text(v.Str, depth))
	case v.Type != gjson.JSON, depth >= maxDepth:
		return quote(out, more)
	case v.IsArray():
		return r.array(out, v, name, s, depth)
	}
	return r.object(out, v, s, depth)
}

func (r redactor) array(out []byte, v gjson.Result, name string, s secrecy, depth int) []byte {
	out = append(out, '[')
	next := s
	v.ForEach(func(_, item gjson.Result) bool {
		if len(out) > r.size {
			out = append(quote(out, more), ',')
			return false
		}
		if next == secretTexts && item.IsObject() {
			next = open // a record about a token
		}
		out = append(r.value(out, item, name, next, depth+1), ',')
		if next = s; strings.HasPrefix(item.Str, "--") && !strings.ContainsAny(item.Str, "= ") {
			next = max(s, secrecyOf(item.Str)) // an argv
		}
		return true
	})
	return append(bytes.TrimSuffix(out, []byte(",")), ']')
}

func (r redactor) object(out []byte, v gjson.Result, outer secrecy, depth int) []byte {
	out = append(out, '{')
	seen := make([]string, 0, 16)
	v.ForEach(func(key, field gjson.Result) bool {
		full := len(out) > r.size
		name, s := r.plain(key.Str, 128), max(outer, secrecyOf(key.Str))
		switch {
		case full:
			name, s, field = more, open, gjson.Result{Type: gjson.True, Raw: "true"}
		case isContact(key.Str):
			s = secret
		case strings.EqualFold(name, "value"): // of a header or a variable
			for _, label := range []string{"name", "Name", "key", "Key"} {
				s = max(s, secrecyOf(v.Get(label).Str))
			}
		}
		for slices.Contains(seen, name) {
			name += "'"
		}
		seen = append(seen, name)
		out = append(r.value(append(quote(out, name), ':'), field, name, s, depth+1), ',')
		return !full
	})
	return append(bytes.TrimSuffix(out, []byte(",")), '}')
}

func (r redactor) text(s string, depth int) string {
	if inner := strings.TrimSpace(s); len(inner) > 1 && (inner[0] == '{' || inner[0] == '[') && isJSON([]byte(inner)) {
		r.size /= 2
		return string(r.value(nil, gjson.Parse(inner), "", open, depth+1))
	}
	return r.plain(s, r.size/2)
}

func (r redactor) plain(s string, size int) string {
	return shorten(hideContacts(r.scrub(s, size)), size)
}

// id is for the names that rows are found by, whose digits must stay.
func (r redactor) id(s string, size int) string { return shorten(hideEmails(r.scrub(s, size)), size) }

func (r redactor) scrub(s string, size int) string {
	return hideAssigned(r.masker.Scrub(shorten(s, size+slack)))
}
