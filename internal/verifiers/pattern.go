package verifiers

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/config"
	"orchestrator/internal/text"
)

// reading is a result as a reader takes it: without JSON's escapes or a terminal's.
type reading struct {
	whole string
	// strings are the names and values in it, for patterns with ^ or $.
	strings []string
}

func read(result jsontext.Value) (r reading) {
	var whole strings.Builder
	whole.Grow(len(result))
	dec := jsontext.NewDecoder(bytes.NewBuffer(result), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	from := int64(0)
	for {
		token, err := dec.ReadToken()
		if err != nil {
			whole.Write(result[from:])
			r.whole = whole.String()
			return r
		}
		if token.Kind() == '"' {
			s := text.Clean(token.String())
			whole.Write(result[from : from+int64(bytes.IndexByte(result[from:], '"'))+1])
			whole.WriteString(s)
			whole.WriteByte('"')
			from, r.strings = dec.InputOffset(), append(r.strings, s)
		}
	}
}

func patternCheck(c config.Verifier) (func(context.Context, *subject) finding, error) {
	source := cmp.Or(c.Match, c.Reject)
	re, err := regexp.Compile(source)
	if err != nil {
		return nil, fmt.Errorf("the pattern is not valid: %w", err)
	}
	prog, err := program(source)
	if err != nil {
		return nil, err
	}
	anchored := slices.ContainsFunc(prog.Inst, func(in syntax.Inst) bool {
		return in.Op == syntax.InstEmptyWidth && syntax.EmptyOp(in.Arg)&^(syntax.EmptyWordBoundary|syntax.EmptyNoWordBoundary) != 0
	})
	// Built on first use, which keeps it out of start-up.
	filter := sync.OnceValue(func() sieve { return newSieve(prog) })
	wanted, failure := true, failed(c, "the result does not match the required pattern")
	if c.Reject != "" {
		wanted, failure = false, failed(c, "the result matches a forbidden pattern")
	}
	return func(_ context.Context, call *subject) finding {
		r := call.read()
		found := filter().mayMatch(r.whole) && (re.MatchString(r.whole) || anchored && slices.ContainsFunc(r.strings, re.MatchString))
		if found == wanted {
			return passed
		}
		return failure
	}, nil
}

func program(pattern string) (*syntax.Prog, error) {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	return syntax.Compile(parsed.Simplify())
}
