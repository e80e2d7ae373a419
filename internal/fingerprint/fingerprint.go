// Package fingerprint names the cause of a failed build without a model, so
// that failures with one cause can be told from the rest.
package fingerprint

import (
	"bytes"
	"cmp"
	"strings"

	"orchestrator/internal/text"
)

// Evidence is what is known about one failure.
type Evidence struct {
	Cause, Phase, Error string
	JUnit               [][]byte
	Log                 []byte
}

// Cause identifies a failure.
type Cause struct {
	Key    string
	Source string
	Tests  []string
}

// Of derives the cause of a failure.
func Of(e Evidence) Cause {
	if c := strings.TrimSpace(e.Cause); c != "" {
		return Cause{Key: text.Line(c, 290), Source: "reporter"}
	}
	return Cause{Key: text.Line(cmp.Or(e.Error, "failed"), 290), Source: "error"}
}

// IsJUnit reports whether a file that starts like this is a JUnit report.
func IsJUnit(start []byte) bool { return bytes.Contains(start, []byte("<testsuite")) }
