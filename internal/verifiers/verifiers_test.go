package verifiers

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"orchestrator/internal/config"
	"orchestrator/internal/event"
	"orchestrator/internal/registry"
	"orchestrator/internal/scripts"
	"orchestrator/internal/text"
)

var _ = flag.Set("rapid.seed", "1")

var (
	reads  = &registry.Op{Spec: registry.Spec{Name: "a.read", Tool: true, Hints: registry.Read}}
	writes = &registry.Op{Spec: registry.Spec{Name: "a.write", Tool: true}}
	host   = scripts.Host{Getenv: func(name string) string { return "value of " + name }, Masker: text.NewMasker()}
)

func set(t testing.TB, list ...config.Verifier) *Set {
	t.Helper()
	for i := range list {
		if list[i].Tools == nil {
			list[i].Tools = []string{"*"}
		}
		if list[i].Outcome == "" {
			list[i].Outcome = "block"
		}
	}
	s, err := New(list, host)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func sh(script string) []string { return []string{"/bin/sh", "-c", script} }

func TestOneVerdict(t *testing.T) {
	type v = config.Verifier
	for name, c := range map[string]struct {
		v            v
		op           *registry.Op
		result, want string
	}{
		"escaped letter":   {v{Reject: "AKIA"}, reads, `{"a":"\u0041KIA"}`, "block"},
		"escaped newline":  {v{Reject: `one\s\btwo`}, reads, `["one\ntwo"]`, "block"},
		"a real backslash": {v{Reject: `one\stwo`}, reads, `["one\\ntwo"]`, "pass"},
		"colour":           {v{Reject: "secret"}, reads, `"sec\u001b[1mret"`, "block"},
		"key":              {v{Reject: "(?i)é"}, reads, `{"\u00c9":1}`, "block"},
		"structure":        {v{Match: `"n":1,"ok":"y"}`}, reads, `{"n":1,"ok":"y"}`, "pass"},
		"anchored":         {v{Match: `^sent$`}, reads, `{"a":"sent"}`, "pass"},
		"no match":         {v{Match: `^sent$`, Outcome: "warn", Message: "Look."}, reads, `{"a":"unsent"}`, "warn Look."},
		"fits":             {v{Schema: `{"required":["a"]}`}, reads, `{"a":1}`, "pass"},
		"missing":          {v{Schema: `{"required":["a"]}`}, reads, `{}`, "block the result does not fit the schema at /required (a)"},
		"place":            {v{Schema: `{"additionalProperties":{"format":"email"}}`}, reads, `{"hidden":"hidden"}`, "block the result does not fit the schema at /additionalProperties/format"},
		"stdin": {v{Command: sh(`read -r l; echo "warn: $l"`)}, reads, `{"a":1}`,
			`warn {"tool":"a.read","input":{"in":1},"result":{"a":1}}`},
		"env":            {v{Command: sh(`echo "warn $A,$HOME."`), Env: []string{"A"}}, reads, `1`, "warn value of A,."},
		"JSON answer":    {v{Command: sh(`echo '{"outcome":"warn","message":"odd"}'`)}, writes, `1`, "warn odd"},
		"CRLF":           {v{Command: sh(`printf 'PASS\r\n'`)}, writes, `1`, "pass"},
		"quoting block":  {v{Command: sh(`read -r l; echo "block $l"`)}, reads, `"hidden"`, "block the command objected"},
		"capped":         {v{Command: sh(`echo block`), Outcome: "warn"}, writes, `1`, "warn"},
		"crash, read":    {v{Command: sh(`echo pass; exit 3`)}, reads, `1`, "warn the result could not be checked: the command exited with status 3"},
		"crash, write":   {v{Command: sh(`kill -9 $$`)}, writes, `1`, "block"},
		"nonsense":       {v{Command: sh(`echo hidden`)}, writes, `1`, "block"},
		"timeout, read":  {v{Command: sh(`while :; do /bin/sleep 9; done`)}, reads, `1`, "warn the result could not be checked: the command timed out"},
		"timeout, write": {v{Command: sh(`while :; do /bin/sleep 9; done`)}, writes, `1`, "block"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			verdict := set(t, c.v).Verify(t.Context(), c.op, []byte(`{"in":1}`), []byte(c.result), nil)[0]
			if got := fmt.Sprint(verdict.Outcome, " ", verdict.Message); !strings.HasPrefix(got, c.want) || strings.Contains(got, "hidden") {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestOrderAndTheFirstBlock(t *testing.T) {
	s := set(t,
		config.Verifier{Name: "last", Order: 9, Match: "x"},
		config.Verifier{Name: "stop", Reject: "hidden", Message: "no", Tools: []string{"*", "A.write", "tokens.list"}},
		config.Verifier{Name: "last", Order: 9, Match: "x", Tools: []string{"a.write"}},
		config.Verifier{Name: "first", Order: -1, Command: sh("echo warn hidden"), Message: "odd", Tools: []string{"a.write"}})
	got := fmt.Sprint(s.Of(writes), s.Of(reads), s.Of(&registry.Op{Spec: registry.Spec{Name: "tokens.list"}}),
		s.Verify(t.Context(), writes, []byte("{}"), []byte(`"hidden"`), nil))
	if want := "[first stop last] [stop last] [stop] [{first warn odd} {stop block no}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnEndedCallIsNotLetThrough(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got := set(t, config.Verifier{Command: sh("/bin/sleep 9")}).Verify(ctx, reads, []byte("{}"), []byte("1"), nil); got[0].Outcome != event.Block {
		t.Error(got)
	}
}

func TestThePoolIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, started, release := newPool(), make(chan bool, 204), make(chan bool)
		var wg sync.WaitGroup
		for range 204 {
			wg.Go(func() { _ = p.do(t.Context(), func() error { started <- true; <-release; return nil }) })
		}
		synctest.Wait()
		if err := p.do(t.Context(), nil); len(started) != 4 || !errors.Is(err, errBusy) {
			t.Errorf("%d are running, and one more got %v", len(started), err)
		}
		close(release)
		if wg.Wait(); len(started) != 204 {
			t.Errorf("%d ran", len(started))
		}
	})
}

func TestTheSieveNeverHidesAMatch(t *testing.T) {
	piece := rapid.SampledFrom([]string{"a", "k", "é", "(?i:k)", "(?i:É)", ".", "(?s:.)", `\b`, "^", "$", "|", `\d{2}`, "[^a]", `\s*`, "(a|ké)+", "a.{9}k", `\x{FFFD}`})
	rapid.Check(t, func(t *rapid.T) {
		pattern := strings.Join(rapid.SliceOfN(piece, 1, 5).Draw(t, "pattern"), "")
		prog, err := program(pattern)
		if err != nil {
			t.Fatal(err)
		}
		re, s := regexp.MustCompile(pattern), newSieve(prog)
		for _, text := range rapid.SliceOfN(rapid.StringOf(rapid.RuneFrom([]rune("akKé\u212a1 \n\ufffd"))), 50, 50).Draw(t, "texts") {
			if re.MatchString(text) && !s.mayMatch(text) {
				t.Fatalf("%q matches", text)
			}
		}
	})
}

func BenchmarkTenPatterns(b *testing.B) {
	var list []config.Verifier
	for i, pattern := range []string{`BEGIN [A-Z ]*PRIVATE KEY`, `(?i)password\s*[:=]`, `\bAKIA[0-9A-Z]{16}\b`, `\b\d{3}-\d{2}-\d{4}\b`,
		`[\w.+-]+@[\w-]+\.\w+`, `(?i)ignore (all )?previous instructions`, `(ghp|gho|ghs)_\w{36}`, `\b(\d[ -]?){13,16}\b`, `(?i)secret|confidential`} {
		list = append(list, config.Verifier{Name: fmt.Sprint(i), Reject: pattern})
	}
	s := set(b, append(list, config.Verifier{Name: "ok", Match: `"status":"(failed|passed)"`})...)
	result := []byte(`{"lines":[` + strings.Repeat(`{"n":12,"text":"2026-01-04 10:02:11 ok  acme/widgets/store 0.412s\ncoverage: 81.5% of it"},`, 11) + `null],"status":"passed"}`)
	b.SetBytes(int64(len(result)))
	for b.Loop() {
		if verdicts := s.Verify(b.Context(), reads, nil, result, nil); len(verdicts) != 10 || verdicts[9].Outcome != event.Pass {
			b.Fatal(verdicts)
		}
	}
}
