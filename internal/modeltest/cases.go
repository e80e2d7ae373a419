package modeltest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
)

// Case is a provider's responses to one turn's successive Chat Completions
// requests, and what the turn must come to. Its calls are to notes.read and notes.write.
type Case struct {
	Name      string `json:"name"`
	Source    string `json:"source"`
	Responses []struct {
		Status  int               `json:"status"`
		Headers map[string]string `json:"headers"`
		Body    string            `json:"body"`
		Cut     bool              `json:"cut"`
	} `json:"responses"`
	Expect Expect `json:"expect"`
}

// Expect is what a Case demands. A nil field demands nothing.
type Expect struct {
	Outcome  string  `json:"outcome"` // "completed" or "failed"
	Kinds    oneOf   `json:"kind"`
	Retried  *bool   `json:"retried"`
	Text     *string `json:"text"`
	ToolRuns *int    `json:"tool_runs"`
	// Echo lists strings that the second request must contain.
	Echo []string `json:"echo"`
}

// oneOf is a list that may be written as its only element.
type oneOf []string

func (o *oneOf) UnmarshalJSON(b []byte) error {
	if b[0] != '[' {
		b = slices.Concat([]byte("["), b, []byte("]"))
	}
	return json.Unmarshal(b, (*[]string)(o))
}

// Outcome is what a turn came to.
type Outcome struct {
	// Kind is the failure's kind, or empty if the turn completed.
	Kind string
	// Text is the last step's.
	Text string
	// ToolRuns counts the calls that succeeded.
	ToolRuns int
}

// LoadCases reads the cases in dir, which is testdata/provider.
func LoadCases(dir string) ([]Case, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.json"))
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("no provider cases in %s", dir)
	}
	cases := make([]Case, len(paths))
	for i, path := range paths {
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, &cases[i], json.RejectUnknownMembers(true))
		}
		if err != nil {
			return nil, fmt.Errorf("load %s: %w", path, err)
		}
	}
	return cases, nil
}

// Replay returns a server that gives the case's responses in order and repeats the last.
func (c Case) Replay() *Server {
	replies := make([]Reply, len(c.Responses))
	for i, r := range c.Responses {
		replies[i] = Reply{Status: r.Status, Header: r.Headers, Body: r.Body, Cut: r.Cut}
	}
	return New(Sequence(replies...))
}

// Check returns every way in which one turn against s, a server from Replay,
// fell short of the case.
func (c Case) Check(s *Server, got Outcome) error {
	var errs []error
	unless := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	want, requests := c.Expect, s.Requests()
	unless(len(s.Violations()) == 0, "invalid requests: %q", s.Violations())
	unless((got.Kind == "") == (want.Outcome == "completed"), "failure kind is %q, want outcome %s", got.Kind, want.Outcome)
	unless(want.Kinds == nil || slices.Contains(want.Kinds, got.Kind), "failure kind is %q, want one of %q", got.Kind, want.Kinds)
	if want.Text != nil {
		unless(got.Text == *want.Text, "text is %q, want %q", got.Text, *want.Text)
	}
	if want.ToolRuns != nil {
		unless(got.ToolRuns == *want.ToolRuns, "%d tools ran, want %d", got.ToolRuns, *want.ToolRuns)
	}
	var second []byte
	if len(requests) > 1 {
		second = requests[1].Body
	}
	if want.Retried != nil {
		retried := second != nil && bytes.Equal(second, requests[0].Body)
		unless(retried == *want.Retried, "retried is %t, want %t", retried, *want.Retried)
	}
	for _, text := range want.Echo {
		unless(bytes.Contains(second, []byte(text)), "the second request lacks %s", text)
	}
	return errors.Join(errs...)
}
