package text

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// ScrubJSON scrubs every string and member name in v, keeping the order of
// members and the spelling of numbers. It returns v itself when nothing changes.
//
// Names that become equal are told apart by a number, as in "[REDACTED] (2)".
// If v needs scrubbing but is not JSON, the result is one JSON string of its text.
func (m *Masker) ScrubJSON(v jsontext.Value) jsontext.Value {
	if m.isScrubbed(v) {
		return v
	}
	out, err := m.rewrite(v)
	if err != nil {
		out, _ = jsontext.AppendQuote(nil, m.Scrub(string(v))) // fails only on invalid UTF-8
	}
	return out
}

// isScrubbed reports whether Scrub would leave all the strings in v alone. It
// steps from quote to quote, since most values pass and need no parsing.
func (m *Masker) isScrubbed(v []byte) bool {
	var unquoted []byte
	for {
		start := bytes.IndexByte(v, '"')
		if start < 0 {
			return true
		}
		v = v[start:]
		n := literalLen(v)
		if n < 0 {
			return m.leavesAlone(v)
		}
		content := v[1 : n-1]
		if bytes.IndexByte(content, '\\') >= 0 {
			var err error
			if unquoted, err = jsontext.AppendUnquote(unquoted[:0], v[:n]); err != nil {
				return false
			}
			content = unquoted
		}
		if !m.leavesAlone(content) {
			return false
		}
		v = v[n:]
	}
}

func (m *Masker) leavesAlone(b []byte) bool {
	s := unsafe.String(unsafe.SliceData(b), len(b)) // saves a copy; s does not outlive this call
	return m.Scrub(s) == s
}

// literalLen measures the JSON string at the start of v, or returns -1 if it never ends.
func literalLen(v []byte) int {
	for n := 1; ; {
		i := bytes.IndexByte(v[n:], '"')
		if i < 0 {
			return -1
		}
		n += i + 1
		backslashes := 0
		for v[n-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return n
		}
	}
}

func (m *Masker) rewrite(v jsontext.Value) (jsontext.Value, error) {
	var out bytes.Buffer
	out.Grow(len(v))
	dec := jsontext.NewDecoder(bytes.NewBuffer(v), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	enc := jsontext.NewEncoder(&out)
	for clashes := 1; ; {
		tok, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
		if tok.Kind() == '"' {
			s := m.Scrub(tok.String())
			err = enc.WriteToken(jsontext.String(s))
			for errors.Is(err, jsontext.ErrDuplicateName) {
				clashes++
				err = enc.WriteToken(jsontext.String(m.Mask(fmt.Sprintf("%s (%d)", s, clashes))))
			}
		} else {
			err = enc.WriteToken(tok)
		}
		if err != nil {
			return nil, err
		}
		if dec.StackDepth() == 0 {
			break
		}
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text after the JSON value")
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), nil
}
