package model

import (
	"bytes"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lenient reads what providers really send.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// appendString appends s as a JSON string.
func appendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, s) // the only error is invalid UTF-8, which it has replaced
	return b
}

// appendMembers appends a comma and the members of object, if it is a valid
// object that has any. They are reformatted, so that the way they were stored
// cannot change a request.
func appendMembers(b []byte, object jsontext.Value) []byte {
	if object.Kind() != '{' {
		return b
	}
	out, err := jsontext.AppendFormat(b, object)
	if err != nil || len(out) == len(b)+len("{}") {
		return b
	}
	out[len(b)] = ','
	return out[:len(out)-1]
}

func isObject(text []byte) bool {
	v := jsontext.Value(text)
	return v.Kind() == '{' && v.IsValid()
}

// present reports whether a provider gave v a value, as opposed to a blank.
func present(v jsontext.Value) bool {
	switch string(v) {
	case "", "null", `""`, "{}", "[]", "false":
		return false
	}
	return true
}

// storable encodes provider fields as strictly valid JSON, which the event log
// demands. A repeated name keeps its last value.
func storable(fields any) jsontext.Value {
	b, err := json.Marshal(fields, lenient, json.Deterministic(true))
	if err != nil {
		return nil
	}
	if jsontext.Value(b).IsValid() {
		return b
	}
	var open any
	if json.Unmarshal(b, &open, lenient) != nil {
		return nil
	}
	b, _ = json.Marshal(open, json.Deterministic(true)) // freshly decoded, so it encodes
	return b
}

// A fragment is part of a string, still in its JSON escaping. Fragments are
// joined before they are decoded, which mends a character split between two.
type fragment []byte

// fragmentOf returns the inside of a JSON string, or nothing for other values.
func fragmentOf(v jsontext.Value) fragment {
	if v.Kind() != '"' {
		return nil
	}
	return fragment(v[1 : len(v)-1])
}

// escape returns the fragment that decodes to text.
func escape(text []byte) fragment { return fragmentOf(appendString(nil, string(text))) }

// String decodes f into valid UTF-8.
func (f fragment) String() string {
	if bytes.IndexByte(f, '\\') < 0 && utf8.Valid(f) {
		return string(f)
	}
	quoted := append(append(append(make([]byte, 0, len(f)+2), '"'), f...), '"')
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(f)), quoted) // replaces what is invalid
	return string(text)
}
