package fingerprint

import (
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

// A log has the same cause with CRLF, a byte-order mark, or blank lines at its end.
func FuzzSavedLog(f *testing.F) {
	for _, log := range []string{"--- FAIL: TestA (0.01s)\nFAIL\tpkg\t0.1s\n", "FAILED tests/a.py::test_b - assert 1 == 2\n", "error[E0308]: mismatched types\n --> a.rs:1:2\n",
		"2026-03-01T10:11:12.1234567Z ##[error]Process completed with exit code 1.\n", "FAIL a.test.js\n  ● a › b\n", "panic: at 0xc000012345\n", `{"Action":"fail","Package":"p","Test":"T"}`} {
		f.Add(log)
	}
	f.Fuzz(func(t *testing.T, log string) {
		if !utf8.ValidString(log) || strings.ContainsAny(log, "\r\x00"+bom) {
			return
		}
		want := Of(Evidence{Log: []byte(log)})
		for _, saved := range []string{strings.ReplaceAll(log, "\n", "\r\n"), bom + log, log + "\n\n"} {
			if got := Of(Evidence{Log: []byte(saved)}); !reflect.DeepEqual(got, want) {
				t.Fatalf("%q gives %q, and %q gives %q", log, want, saved, got)
			}
		}
	})
}
