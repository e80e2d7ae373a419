package config

import (
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

var _ = flag.Set("rapid.seed", "1") // repeatable, unless the command line gives another seed

type env map[string]string

func (e env) get(name string) string { return e[name] }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// load reads content as the default file of the working directory.
func load(t *testing.T, content string, e env) (*Config, error) {
	t.Helper()
	must(t, os.WriteFile(DefaultFile, []byte(content), 0o600))
	return Load("", e.get)
}

const everyKey = `# Réglages
[model]
name = "local"
base_url = "http://localhost:8080/v1/"
api_key_env = "LOCAL_KEY"
api = "Responses"
max_retries = 0
idle_timeout = "90s"
context_tokens = 8_192
reasoning_effort = "low"
temperature = 0
max_output_tokens = 512

[orchestrator]
approvals = []
approval_timeout = "3d"
wake = [
  "pr.*",
]
max_steps = 5
max_wake_turns_per_hour = 6
max_tokens_per_day = 0
public_url = "https://ops.example.com/"
skill = "skills/mine.md"
secrets_env = ["LICENCE"]

[[repos]]
url = "git@github.com:Acme/Widgets.git"
path = "~/widgets"
session = "oncall"

[[repos]]
url = "/srv/Tools"
path = "../tools"
`

func TestEveryKeyHoweverTheFileIsSaved(t *testing.T) {
	dir := t.TempDir()
	want := &Config{
		Path: filepath.Join(dir, "any.toml"),
		Model: Model{
			Name: "local", BaseURL: "http://localhost:8080/v1", APIKeyEnv: "LOCAL_KEY", API: APIResponses,
			IdleTimeout: Duration{90 * time.Second}, ContextTokens: 8192, ReasoningEffort: "low", Temperature: new(0.0), MaxOutputTokens: 512,
		},
		Orchestrator: Orchestrator{
			Approvals: []string{}, ApprovalTimeout: Duration{72 * time.Hour}, Wake: []string{"pr.*"}, MaxSteps: 5, MaxWakeTurnsPerHour: 6,
			PublicURL: "https://ops.example.com", Skill: filepath.Join(dir, "skills/mine.md"), SecretsEnv: []string{"LICENCE"},
		},
		Retention: defaultRetention,
		Repos: []Repo{
			{URL: "https://github.com/acme/widgets", Origin: "git@github.com:Acme/Widgets.git", Path: "/home/ci/widgets", Session: "oncall", Concurrency: 1, Tickets: TicketsBuiltin},
			{URL: "file:///srv/Tools", Origin: "/srv/Tools", Path: filepath.Join(dir, "../tools"), Concurrency: 1, Tickets: TicketsBuiltin},
		},
	}
	crlf := strings.ReplaceAll(everyKey, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	must(t, err)
	for name, content := range map[string]string{"plain": everyKey, "CRLF": crlf, "BOM": "\ufeff" + everyKey, "UTF-16": utf16} {
		must(t, os.WriteFile(want.Path, []byte(content), 0o600))
		got, err := Load(want.Path, env{"HOME": "/home/ci", "ORCHESTRATOR_MODEL": "loses", "OPENAI_BASE_URL": "loses"}.get)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestMissingFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	if got, err := Load("", env{}.get); err != nil || !reflect.DeepEqual(got, Default()) {
		t.Errorf("no file gives %+v, %v", got, err)
	}
	if _, err := Load(DefaultFile, env{}.get); err == nil || err.Error() != "read config orchestrator.toml: no such file or directory" {
		t.Errorf("a named file that is missing gives %v", err)
	}
	must(t, os.Symlink("gone.toml", DefaultFile))
	if _, err := Load("", env{}.get); err == nil {
		t.Error("a broken link must not fall back to the defaults")
	}
}

func TestEnvironmentFillsWhatTheFileLeavesOut(t *testing.T) {
	t.Chdir(t.TempDir())
	for baseURL, api := range map[string]string{
		"http://localhost:11434/v1": APIChat, "https://eu.api.openai.com/v1": APIResponses, "https://api.openai.com.example.com/v1": APIChat,
	} {
		got, err := load(t, "[orchestrator]\nmax_steps = 1", env{"ORCHESTRATOR_MODEL": "m", "OPENAI_BASE_URL": baseURL})
		must(t, err)
		if m := got.Model; m.Name != "m" || m.BaseURL != baseURL || m.API != api || len(got.Orchestrator.Approvals) != 7 {
			t.Errorf("%s gives %+v", baseURL, got)
		}
	}
	if _, err := load(t, "[model]", env{"OPENAI_BASE_URL": "localhost:8080"}); err == nil || !strings.HasPrefix(err.Error(), "OPENAI_BASE_URL must be") {
		t.Errorf("a bad variable gives %v", err)
	}
}

func TestProblemsNameTheirLineAndNoSecret(t *testing.T) {
	t.Chdir(t.TempDir())
	const secret = "Zq81LmXw47PdKs02Rt6v"
	for content, want := range map[string][]string{
		"[model]\nnamr = 'x'\nmax_retries = '3'\ntimeout = '1m'\n[orchestrator]\nmax_steps = 0\nMax-Steps = 1\nname = 'x'": {
			"2: model.namr is an unknown key; the nearest known key is name",
			"3: model.max_retries must be a whole number, not a quoted string",
			"4: model.timeout is an unknown key; the nearest known key here is idle_timeout, and timeout belongs under [[tools]]",
			"6: orchestrator.max_steps must be at least 1",
			"7: orchestrator.Max-Steps is an unknown key; the nearest known key is max_steps",
			"8: orchestrator.name is an unknown key; the nearest known key here is wake, and name belongs under [model]",
		},
		"\n[modell]\nname = 'x'":          {"2: modell is an unknown key; the nearest known key is model"},
		"\nmodel.idle_timeout = 120":      {`2: model.idle_timeout must be a duration such as "90s"`},
		"model = { idle_timeout = '0s' }": {"1: model.idle_timeout must be a duration"},
		"[model]\napi = 'rest'\ntemperature = nan\nreasoning_effort = 'lots'\ncontext_tokens = 1.5\nmax_retries = -1": {
			"2: model.api must be one of: chat, responses", "3: model.temperature must be from 0 to 2", "4: model.reasoning_effort must be one of",
			"5: model.context_tokens must be a whole number", "6: model.max_retries must be from 0 to 100",
		},
		"[orchestrator]\napprovals = 'x'\nwake = [\n'a',\n3,\n]": {
			"2: orchestrator.approvals must be a list of strings", "5: orchestrator.wake has an entry that is a number",
		},
		"orchestrator.wake = [" + strings.Repeat("'a',", 101) + "]": {"1: orchestrator.wake has 101 globs, and the limit is 100"},
		"[repos]\nurl = '/a'": {"1: repos must be a list of tables, each headed [[repos]]"},
		"repos = ['/a']":      {"1: repos has an entry that is a quoted string"},
		"[[repos]]\nurl = 'a.b/c'\nsession = 's'\n[[repos]]\nurl = 'git@a.b:C.git'\nsession = 's'\n[[repos]]\nsession = 'a.b'\n[[repos.steps]]": {
			"5: repos.url is the same repository as on line 2", "6: repos.session is already used on line 3",
			"7: repos.url is required", "8: repos.session must be 1 to 64", "9: repos.steps.name is required", "9: repos.steps.run is required",
		},
		"[model]\nname = 'a'\nname = 'b'":                    {"3: not valid TOML"},
		"[model]\nbase_url = 'http://h/v1/chat/completions'": {"2: model.base_url must be the root of the API"},
		"[model]\nname =\u00a0'a'":                           {"2: not valid TOML: unexpected character U+00A0"},
		"[model]\nname = “a”":                                {"2: not valid TOML: unexpected character U+201C"},
		"[model]\napi_key_env = '$KEY'":                      {"2: model.api_key_env must be the name of an environment variable"},
		"[model]\napi_key_env = 'sk-§'":                      {"2: model.api_key_env seems to hold a secret"},
		"[model]\napi_key_env = sk-§":                        {"2: not valid TOML"},
		"[model]\napi_key = '§'":                             {"2: model.api_key is an unknown key; secrets do not go in this file"},
		"[model]\nsk-§ = 1":                                  {"2: model.[REDACTED] is an unknown key"},
		"[model]\nbase_url = 'https://ci:§@h/v1'":            {"2: model.base_url must not contain a user name or password"},
		"[orchestrator]\nsecrets_env = ['A',\n'gsk_§']":      {"3: orchestrator.secrets_env seems to hold a secret"},
		"[[repos]]\nurl = 'ftp://ci:§@h/a'":                  {"2: repos.url is not usable"},
	} {
		_, err := load(t, strings.ReplaceAll(content, "§", secret), nil)
		if err == nil {
			t.Errorf("%q was accepted", content)
			continue
		}
		lines := strings.Split(err.Error(), "\n")
		ok := len(lines) == len(want) && !strings.Contains(err.Error(), secret)
		for i := 0; ok && i < len(want); i++ {
			ok = strings.HasPrefix(lines[i], DefaultFile+":"+want[i])
		}
		if !ok {
			t.Errorf("%q gives\n%v\nwant\n%s", content, err, strings.Join(want, "\n"))
		}
	}
}

func TestLargeMistakesGetShortAnswers(t *testing.T) {
	t.Chdir(t.TempDir())
	for content, want := range map[string]string{
		strings.Repeat("[[repos]]\n", 1000): "orchestrator.toml: and 980 more",
		strings.Repeat("#", maxFileKiB<<11): "larger than 256 KiB",
	} {
		if _, err := load(t, content, nil); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
}

func TestAnyMixOfLinesLoadsOrNamesALine(t *testing.T) {
	t.Chdir(t.TempDir())
	lines := append(strings.Split(everyKey, "\n"), "[[model]]", "[repos.url]", "model = 1", "repos = [{url = 1}, []]", `"" = 2026-01-01`, "wake = [[]]", `"a.b[" = true`)
	rapid.Check(t, func(r *rapid.T) {
		_, err := load(t, strings.Join(rapid.SliceOfN(rapid.SampledFrom(lines), 0, 6).Draw(r, "lines"), "\n"), nil)
		if err == nil {
			return
		}
		for line := range strings.Lines(err.Error()) {
			if !strings.HasPrefix(line, DefaultFile+":") {
				r.Fatalf("no position in %q", line)
			}
		}
	})
}

func TestDuration(t *testing.T) {
	for in, want := range map[string]string{
		"2m": "2m", "90s": "1m30s", "72h": "72h", "3d": "72h", "1.5d": "36h", "1d10m": "24h10m", "10ms": "10ms",
		"": "", "d": "", "5": "", "3days": "", "1h2d": "", "-1d": "", "1d-1h": "", "999999d": "",
	} {
		var d Duration
		err := d.UnmarshalText([]byte(in))
		if got, _ := d.MarshalText(); (err != nil) != (want == "") || err == nil && string(got) != want {
			t.Errorf("%q gives %s, %v; want %q", in, got, err, want)
		}
	}
}

func TestDefaultDataDir(t *testing.T) {
	for want, e := range map[string]env{
		"/data":                        {"ORCHESTRATOR_DATA_DIR": "/data", "XDG_STATE_HOME": "/state", "HOME": "/h"},
		"/state/orchestrator":          {"XDG_STATE_HOME": "/state", "HOME": "/h"},
		"/h/.local/state/orchestrator": {"XDG_STATE_HOME": "relative", "HOME": "/h"},
		"":                             {},
	} {
		if got, err := DefaultDataDir(e.get); got != want || (err != nil) != (want == "") {
			t.Errorf("%v gives %q, %v", e, got, err)
		}
	}
}

func TestReferenceDescribesEveryKey(t *testing.T) {
	ref := Reference()
	want := []string{"## `[[repos]]`\n", "| `idle_timeout` | duration | `\"2m\"` | How long", "| `max_steps` | integer | `32` |"}
	for line := range strings.Lines(everyKey) {
		if key, _, ok := strings.Cut(line, " = "); ok {
			want = append(want, "| `"+key+"` |")
		}
	}
	for _, s := range want {
		if !strings.Contains(ref, s) {
			t.Errorf("the reference lacks %q", s)
		}
	}
	if strings.Contains(ref, "|  |") {
		t.Errorf("a key has no doc tag:\n%s", ref)
	}
}
