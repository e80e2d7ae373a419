// Package fingerprint names the cause of a failed build without a model, so
// that failures with one cause can be told from the rest. It is pure, and masks
// no secrets: give it evidence that is already masked.
package fingerprint

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"strings"

	"orchestrator/internal/text"
)

const (
	maxKey   = 300
	maxTests = 50
	maxLine  = 2048 // how much of a line is read
)

// Evidence is what is known about one failure. Any part may be missing.
type Evidence struct {
	Cause, Phase, Error string // as the reporter gave them
	JUnit               [][]byte
	Log                 []byte
}

// Cause identifies a failure.
type Cause struct {
	// Key is one clean line of at most 300 bytes, the same for every failure
	// with this cause. Keys are stored: a change to one splits its history.
	Key string
	// Source is reporter, junit, go, pytest, jest, cargo, maven, gradle, log,
	// error or unknown.
	Source string
	// Tests holds up to 50 failing tests, sorted.
	Tests []string
}

// Of derives the cause of a failure from the best evidence there is.
func Of(e Evidence) Cause {
	if key := oneLine(e.Cause); key != "" {
		return Cause{Key: fit(key, maxKey), Source: "reporter"}
	}
	var reported testSet
	for _, report := range e.JUnit {
		readJUnit(report, &reported)
	}
	if !reported.empty() {
		return reported.cause()
	}
	log, message := scan(e.Log), scan([]byte(e.Error))
	switch {
	case !log.tests.empty():
		return log.tests.cause()
	case log.main.rank >= mention:
		return lineCause("", log.main.line, "log")
	case !message.tests.empty():
		return message.tests.cause()
	case message.main.rank >= mention:
		return lineCause("", message.main.line, "error")
	}
	// What is left says little, so the phase helps to tell failures apart.
	phase := text.Line(e.Phase, 40)
	switch {
	case message.main.rank == plain:
		return lineCause(phase, message.main.line, "error")
	case log.main.rank > nothing && !log.binary:
		return lineCause(phase, log.main.line, "log")
	case text.Line(e.Error, 1) != "":
		return lineCause(phase, []byte(text.Cut(e.Error, maxLine)), "error")
	}
	return lineCause(phase, []byte("failed with no readable output"), "unknown")
}

func lineCause(phase string, line []byte, source string) Cause {
	key := cmp.Or(normalise(oneLine(string(line))), "failed")
	if phase != "" {
		key = phase + ": " + key
	}
	return Cause{Key: fit(key, maxKey), Source: source}
}

func oneLine(s string) string {
	return text.Line(strings.ReplaceAll(s, bom, ""), math.MaxInt)
}

// fit shortens s to limit bytes. A hash keeps apart texts that start alike.
func fit(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end := "… #" + digest(s)
	return text.Cut(s, limit-len(end)) + end
}

func digest(s string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(s)))
}
