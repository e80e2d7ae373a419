package fingerprint

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"orchestrator/internal/text"
)

func runs(t testing.TB, pattern string) (files [][]byte) {
	t.Helper()
	names, _ := filepath.Glob("testdata/" + pattern)
	if len(names) < 2 {
		t.Fatalf("%s: want two runs, have %v", pattern, names)
	}
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, data)
	}
	return files
}

// disguises returns a log in the forms that must not change its cause.
func disguises(log []byte) map[string][]byte {
	each := func(format string) (out []byte) {
		for line := range strings.SplitSeq(string(log), "\n") {
			out = fmt.Appendf(out, format, line)
		}
		return out
	}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(log)
	return map[string][]byte{
		"plain": log, "crlf": each("%s\r\n"), "bom": append([]byte(bom), log...), "utf16": wide,
		"colour": each("\x1b[1;31m%s\x1b[0m\n"), "blank lines": each("%s\n\n"),
		"actions": append(each("2026-03-01T10:11:12.1234567Z %s\n"), "2026-03-01T10:11:13.0000000Z ##[error]Process completed with exit code 1.\n"...),
	}
}

func TestRealLogs(t *testing.T) {
	for tool, want := range map[string]struct{ source, found string }{
		"go":         {"go", "example.com/widgets/cart.TestCheckout|example.com/widgets/cart.TestTotal/with_tax"},
		"pytest":     {"pytest", "tests/test_cart.py::TestCheckout::test_pay|tests/test_cart.py::test_saved|tests/test_cart.py::test_total[with - tax]"},
		"jest":       {"jest", "broken.test.js › Test suite failed to run|cart.test.js › cart › adds tax|cart.test.js › checks out"},
		"cargo":      {"cargo", "tests::checkout|tests::total"},
		"maven":      {"maven", "com.example.CartTest.checkout|com.example.CartTest.total"},
		"gradle":     {"gradle", "CartTest > checkout|CartTest > total"},
		"gotimeout":  {"go", "example.com/widgets.TestHangs"},
		"gobuild":    {"log", "main.go: undefined: total"},
		"gopanic":    {"log", "panic: runtime error: invalid memory address or nil pointer dereference"},
		"cargobuild": {"log", "error[E0425]: cannot find value `total` in this scope"},
		"make":       {"log", "main.c: error: ‘total’ undeclared (first use in this function)"},
		"python":     {"log", "RuntimeError: no answer from <addr> in <path>"},
	} {
		logs := runs(t, tool+"-?.log")
		first := Of(Evidence{Log: logs[0]})
		found := first.Key
		if first.Tests != nil {
			found = strings.Join(first.Tests, "|")
		}
		if first.Source != want.source || found != want.found {
			t.Errorf("%s: got %q", tool, first)
		}
		for i, log := range logs {
			for form, log := range disguises(log) {
				if got := Of(Evidence{Log: log, Error: "exit status 1"}); !reflect.DeepEqual(got, first) {
					t.Errorf("%s run %d, %s: got %q, want %q", tool, i+1, form, got, first)
				}
			}
		}
	}
}

func TestRealJUnit(t *testing.T) {
	java := "com.example.CartTest.checkout|com.example.CartTest.total"
	for tool, want := range map[string]string{
		"maven": java, "gradle": java, "jest": "cart adds tax|checks out",
		"pytest": "tests.test_cart.TestCheckout.test_pay|tests.test_cart.test_saved|tests.test_cart.test_total[with - tax]",
	} {
		for _, report := range runs(t, tool+"-?.xml") {
			got := Of(Evidence{JUnit: [][]byte{[]byte("<broken"), append([]byte(bom), report...)}, Log: []byte("--- FAIL: TestOther")})
			if got.Source != "junit" || strings.Join(got.Tests, "|") != want || !IsJUnit(report[:100]) {
				t.Errorf("%s: got %q, IsJUnit %v", tool, got, IsJUnit(report[:100]))
			}
		}
	}
	for _, other := range []string{"", "see <testsuite>", "<html><testsuite>", "<testsuitex>"} {
		if IsJUnit([]byte(other)) {
			t.Errorf("%q is no report", other)
		}
	}
}

func TestKeys(t *testing.T) {
	noise := make([]byte, 1<<16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, c := range []struct {
		e    Evidence
		want string
	}{
		{Evidence{Cause: " disk\n\x1b[1mfull 42", Log: []byte("--- FAIL: TestA")}, "disk full 42"},
		{Evidence{Log: []byte("##[error]Bad credentials\ncleanup failed")}, "Bad credentials"},
		{Evidence{}, "failed with no readable output"},
		{Evidence{Phase: "test", Log: noise}, "test: failed with no readable output"},
		{Evidence{Phase: "test", Log: noise, Error: "exit status 137"}, "test: exit status 137"},
		{Evidence{Log: []byte("step 1\nstopped at 10:11:12\nexit status 1"), Error: "exit status 1"}, "stopped at <time>"},
		{Evidence{Log: []byte("all well, 0 errors"), Error: "lost the runner"}, "lost the runner"},
		{Evidence{Log: []byte("--- FAIL: TestA (1s)\n--- FAIL: TestA/b (1s)"), JUnit: [][]byte{[]byte("<testsuite/>")}}, "TestA/b"},
	} {
		if got := Of(c.e).Key; got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestLikeFailuresShareAKeyAndOthersDoNot(t *testing.T) {
	seen := map[string]string{}
	for _, like := range [][2]string{
		{"dial tcp 10.0.0.7:5432: connection refused", "dial tcp [::1]:41: connection refused"},
		{"dial tcp 10.0.0.7:5432: i/o timeout after 1m3.5s", "dial tcp 127.0.0.1:5432: i/o timeout after 20 ms"},
		{"open /tmp/b1/a.yaml: no such file", `open C:\work\a.yaml: no such file`},
		{"open /tmp/b1/b.yaml: no such file", "open /home/ci/b.yaml: no such file"},
		{"2026/01/02 10:00:00 error: status 404 for job 7", "2027/11/12 11:30:01 error: status 404 for job 81234"},
		{"2026/01/02 10:00:00 error: status 500 for job 7", "2026/01/02 10:00:00 error: status 500 for job 8"},
		{"fatal: bad object 3fa9c1d", "fatal: bad object 1234567"},
		{"lock 0b1e7a52-1111-4abc-8def-0123456789ab failed", "lock aaaaaaaa-2222-4abc-8def-ba9876543210 failed"},
		{"a.ts(1,2): error TS2345: bad", "a.ts(10,7): error TS2345: bad"},
		{"a.ts(1,2): error TS2322: bad", "a.ts(3,2): error TS2322: bad"},
		{"--- FAIL: TestA (1s)\nFAIL\tx\t1s", "--- FAIL: TestA (2s)\nFAIL\tx\t2s"},
		{"--- FAIL: TestA (1s)\nFAIL\ty\t1s", "--- FAIL: TestA (1s)\n--- FAIL: TestA (2s)\nFAIL\ty\t2s"},
		{"--- FAIL: TestA (1s)\nFAIL\tx\t1s\nFAIL\ty [build failed]", "FAIL\ty [build failed]\n--- FAIL: TestA (1s)\nFAIL\tx\t1s"},
	} {
		a, b := Of(Evidence{Log: []byte(like[0])}).Key, Of(Evidence{Error: like[1]}).Key
		if a != b || seen[a] != "" {
			t.Errorf("%q: keys %q and %q, shared with %q", like, a, b, seen[a])
		}
		seen[a] = like[0]
	}
}

func TestOrderDoesNotMatter(t *testing.T) {
	for _, n := range []int{3, sampleSize, sampleSize + 1, 5 * sampleSize} {
		var lines []string
		for i := range n {
			lines = append(lines, fmt.Sprintf("--- FAIL: Test%d (0.1s)\n", i))
		}
		want := Of(Evidence{Log: []byte(strings.Join(lines, ""))})
		slices.Reverse(lines)
		got := Of(Evidence{Log: []byte(strings.Repeat(strings.Join(lines, ""), 2))})
		if !reflect.DeepEqual(got, want) || len(got.Tests) != min(n, maxTests) {
			t.Errorf("%d tests: %q and %q", n, got.Key, want.Key)
		}
	}
}

func FuzzOf(f *testing.F) {
	for _, seed := range append(runs(f, "*-1.*"), nil, []byte("\xff\xfe\x00"), bytes.Repeat([]byte("é"), 400)) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		IsJUnit(data)
		for _, e := range []Evidence{{Log: data}, {JUnit: [][]byte{data}}, {Cause: string(data)}, {Error: string(data), Phase: string(data)}} {
			c := Of(e)
			if c.Key == "" || len(c.Key) > maxKey || !utf8.ValidString(c.Key) || c.Key != text.Line(c.Key, maxKey) ||
				len(c.Tests) > maxTests || !slices.IsSorted(c.Tests) || !reflect.DeepEqual(c, Of(e)) {
				t.Fatalf("got %q", c)
			}
		}
	})
}

func BenchmarkOf30MB(b *testing.B) {
	for name, format := range map[string]string{
		"chatter":  "2026-03-01T10:11:12.1234567Z \x1b[32mINFO\x1b[0m request %d served from the cache in 3ms\n",
		"errors":   "error: request %d failed\n",
		"failures": "--- FAIL: Test%d (0.00s)\n",
		"json":     `{"Time":"2026-03-01T10:11:12Z","Action":"output","Package":"p","Output":"line %d\n"}` + "\n",
		"one line": "word %d ",
		"short":    "%d\n",
	} {
		b.Run(name, func(b *testing.B) {
			var log []byte
			for i := 0; len(log) < 30<<20; i++ {
				log = fmt.Appendf(log, format, i)
			}
			b.SetBytes(int64(len(log)))
			for b.Loop() {
				Of(Evidence{Log: log})
			}
		})
	}
}
