package text

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const known = `correct/horse "battery"`

// The samples are assembled so that secret scanners do not report this file.
var (
	random  = strings.Repeat("aB3dE6gH9j", 4)
	keyLine = strings.Repeat("MIIEv+/Q", 8)
	header  = "-----BEGIN RSA " + "PRIVATE KEY-----"
	footer  = "-----END RSA " + "PRIVATE KEY-----"
	samples = []string{
		known,
		"orch_" + random,
		"ghp_" + random[:36],
		"ghs_" + random[:36],
		"github_pat_" + random[:22] + "_" + random,
		"sk-" + random,
		"sk-proj-" + strings.Repeat("aB3dE6-gH9j_", 10),
		"sk-ant-api03-" + random + "-AA",
		"xoxb-" + "1234567890-1234567890-" + random[:24],
		"AKIA" + "ABCDEFGH23456789",
		header + "\n" + keyLine + "\nAQ==\n" + footer,
		header + `\n` + keyLine + `\n` + footer,
		header + "\n12:00:01 Proc-Type: 4,ENCRYPTED\n12:00:01 " + keyLine + "\n12:00:01 " + footer,
		header + "\n" + keyLine + "\n" + keyLine[:20], // cut short
	}
	masker = NewMasker(known)
)

func TestSecretsAreMaskedWhereverTheyStand(t *testing.T) {
	for _, secret := range samples {
		for _, around := range []string{"§", "KEY=§ next", `{"k":"§"}`, `line\n§.`, "?k%3D§&", `\u001b[1;31m§ `, "é§é", "§, §"} {
			in, want := strings.ReplaceAll(around, "§", secret), strings.ReplaceAll(around, "§", Marker)
			if got := masker.Mask(in); got != want {
				t.Errorf("Mask(%q) = %q", in, got)
			}
		}
		if got := masker.Scrub(secret[:7] + "\x1b[0m\x00" + secret[7:]); got != Marker {
			t.Errorf("%q split by an escape sequence gives %q", secret, got)
		}
	}
}

func TestMaskKeepsWhatIsAroundTheSecret(t *testing.T) {
	m := NewMasker(known+"\n", "abcdefghijkl", "ghijklmnopqr", "sk-"+random[:10])
	for in, want := range map[string]string{
		"postgres://app:p@s#s?@db:5432/x":                    "postgres://app:§@db:5432/x",
		"redis://:123456@cache":                              "redis://:§@cache",
		"https://ghp_" + random + ":x-oauth-basic@host/a":    "https://§:§@host/a",
		"https://hooks.slack.com/services/T01/B02/" + random: "https://hooks.slack.com/services/§",
		"?p=correct%2Fhorse+%22battery%22&":                  "?p=§&",
		`"correct/horse \"battery\""`:                        `"§"`,
		"abcdefghijklmnopqr":                                 "§",
		"sk-" + random:                                       "§",
		"ghp_" + random + "ghp_" + random:                    "§",
		"--tokenghp_" + random:                               "--token§",
		header + "\n" + keyLine + "\nFAIL TestLogin":         "§\nFAIL TestLogin",
	} {
		if got, want := m.Mask(in), strings.ReplaceAll(want, "§", Marker); got != want {
			t.Errorf("Mask(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestOrdinaryTextIsLeftAlone(t *testing.T) {
	m := NewMasker("", "ollama", "EMPTY", "lm-studio", "not-needed", "sk-no-key-required", "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00a")
	commit := strings.Repeat("3f9a", 10)
	for _, s := range []string{
		"ollama EMPTY lm-studio not-needed sk-no-key-required",
		"task-" + random, "disk-usage-report-2024-01-01", "sk-learn-is-a-library-for-machine-learning-2", "torch_" + commit,
		"orch_sessions_total", "ghp_short", "github_pat_is_not_set_in_this_environment", "xoxo-hugs xoxb-your-token", "ASIA", "ASIAPACIFIC",
		"ssh://git@github.com:22/a/b", "http://localhost:8080/@scope/pkg", "http://localhost:8080?to=ci@example.com", "http://[::1]:80/a@b",
		"https://ci:${TOKEN}@host", "https://ci:***@host", `["http://host:80","ci@example.com"]`,
		"-----BEGIN CERTIFICATE-----\n" + keyLine + "\n-----END CERTIFICATE-----",
		"expected " + header + " in deploy.pem at " + commit + "\nFAIL",
	} {
		if got := m.Mask(s); got != s {
			t.Errorf("Mask(%q) = %q", s, got)
		}
	}
}

func TestNilMaskerMasksShapes(t *testing.T) {
	var m *Masker
	token, stream := samples[1], m.Stream()
	got := m.Scrub(token) + string(m.ScrubJSON([]byte(`"`+token+`"`))) + stream.Write(token) + stream.Flush()
	if want := Marker + `"` + Marker + `"` + Marker; got != want {
		t.Errorf("got %q", got)
	}
}

func TestMaskIsIdempotentAndLeavesNoKnownSecret(t *testing.T) {
	m := NewMasker(known, "aaaaaaaaaaaa", "ED] and then some", "before it [RED")
	texts := joined(slices.Concat(samples, []string{
		"://", ":", "@", "/", " ", "\n", "a", "aaaaaa", "sk-", "AKIA", random, header, footer, Marker, " and then some", "before it ",
	})...)
	rapid.Check(t, func(t *rapid.T) {
		got := m.Mask(texts.Draw(t, "in"))
		if again := m.Mask(got); again != got || strings.Contains(got, known) || strings.Contains(got, "aaaaaaaaaaaa") {
			t.Fatalf("masked to %q, then to %q", got, again)
		}
	})
}

func TestStreamHoldsBackOnlyWhatCouldBeASecret(t *testing.T) {
	st := masker.Stream()
	for _, step := range [][2]string{
		{"Hello", "Hello"}, {", the task-l", ", the task-l"}, {"ist is corr", "ist is "}, {"upt. ", "corrupt. "},
		{"Use sk-", "Use "}, {random, ""}, {random, ""}, {" now\r", Marker + " now"}, {"\n\xc3", "\n"}, {"\xa9 corr", "é "},
	} {
		if got := st.Write(step[0]); got != step[1] {
			t.Errorf("Write(%q) = %q, want %q", step[0], got, step[1])
		}
	}
	if got := st.Flush() + "|" + st.Flush(); got != "corr|" {
		t.Errorf("Flush twice = %q", got)
	}
}

func TestStreamWaitsForAKeyLineThatStartsLate(t *testing.T) {
	st := masker.Stream()
	got := st.Write(header+strings.Repeat(" ", pemGap)+keyLine[:20]) + st.Write(keyLine[20:]) + st.Flush()
	if got != Marker {
		t.Errorf("got %q", got)
	}
}

func TestStreamHoldsABoundedAmount(t *testing.T) {
	for _, start := range []string{"sk-", "\x1b]0;", header} {
		st := masker.Stream()
		st.Write(start)
		for range 100 {
			st.Write(strings.Repeat("A", 1000))
			if held := len(st.held) + len(st.raw); held > maxHeld+masker.longest {
				t.Fatalf("%d bytes held after %q", held, start)
			}
		}
	}
}

func TestStreamMasksTheSameHoweverTheTextIsSplit(t *testing.T) {
	texts := joined(slices.Concat(samples, dirtyPieces, []string{
		" https://ci:hunter2@host/ ", " hooks.slack.com/services/T01/B02/" + random, "task-", "sk-", "corr", "-", header, footer, random,
	})...)
	rapid.Check(t, func(t *rapid.T) {
		in := texts.Draw(t, "in")
		sizes := rapid.SliceOfN(rapid.IntRange(1, 50), 1, 5).Draw(t, "sizes")
		st, got := masker.Stream(), ""
		for i, rest := 0, in; rest != ""; i++ {
			n := min(len(rest), sizes[i%len(sizes)])
			got, rest = got+st.Write(rest[:n]), rest[n:]
		}
		// What is sent cannot be taken back, so a stream equals Mask's first pass.
		spans, _ := masker.find(Clean(in), 0)
		if got, want := got+st.Flush(), redact(Clean(in), 0, spans); got != want {
			t.Fatalf("streamed %q, want %q", got, want)
		}
	})
}

func TestSecretsFromEnv(t *testing.T) {
	for entry, secret := range map[string]bool{
		"GITHUB_TOKEN=a=b": true, "OPENAI_API_KEY=v": true, "PGPASSWORD=v": true, "npm_config_authToken=v": true,
		"AWS_SECRET_ACCESS_KEY=/v": true, "SLACK_WEBHOOK_URL=v": true, "STRIPE_KEY=v": true, "DB_PASS=v": true, "API_TOKEN_2=v": true,
		"PATH=/bin": false, "PWD=/srv": false, "GITHUB_TOKEN=": false, "TOKEN": false, "=v": false, "DB_PASSWORD_FILE=v": false,
		"SSH_AUTH_SOCK=v": false, "GOOGLE_APPLICATION_CREDENTIALS=/etc/c.json": false, "CACHE_KEY=v": false, "KEYBOARD=v": false,
		"TOKENIZERS_PARALLELISM=v": false, "GIT_AUTHOR_EMAIL=v": false, "OAUTH_TOKEN_URL=v": false, "GIT_ASKPASS=v": false,
	} {
		var want []string
		if _, value, _ := strings.Cut(entry, "="); secret {
			want = []string{value}
		}
		if got := SecretsFromEnv([]string{entry}); !slices.Equal(got, want) {
			t.Errorf("%s gives %q", entry, got)
		}
	}
}
