package text

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

const logLine = "2026-01-02T03:04:05Z --- PASS: TestOrchestrator/disk-usage (0.01s) see https://ci.example.com/task/12 ✓\n"

func BenchmarkLog(b *testing.B) {
	for _, c := range []struct{ name, unit string }{
		{"plain", logLine},
		{"coloured", "\x1b[32m" + strings.ReplaceAll(logLine, "\n", "\x1b[0m\r\n")},
		{"secrets", strings.Repeat(logLine, 20) + samples[1] + "\n"},
		// Each of these is the worst case of one rule.
		{"escapes", "\x1b]"},
		{"prefixes", "sk-"},
		{"urls", "://"},
		{"headers", header},
		{"dashes", "-"},
	} {
		log := strings.Repeat(c.unit, 30<<20/len(c.unit))
		for _, f := range []struct {
			name string
			call func(string) string
		}{{"Clean", Clean}, {"Scrub", masker.Scrub}} {
			b.Run(c.name+"/"+f.name, func(b *testing.B) {
				b.SetBytes(int64(len(log)))
				for b.Loop() {
					f.call(log)
				}
			})
		}
	}
}

func BenchmarkScrubJSON(b *testing.B) {
	v := jsontext.Value(`{"session":"oncall","text":"Why did build 12 fail?\nSee the log.","repo":"https://github.com/acme/widgets","waitSeconds":30}`)
	b.ReportAllocs()
	for b.Loop() {
		masker.ScrubJSON(v)
	}
}

func BenchmarkStreamWrite(b *testing.B) {
	st := masker.Stream()
	for b.Loop() {
		st.Write(" build")
	}
}
