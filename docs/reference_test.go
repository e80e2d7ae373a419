// Package docs checks that the generated pages match the code.
package docs

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"orchestrator/internal/builds"
	"orchestrator/internal/config"
	"orchestrator/internal/daemon"
	"orchestrator/internal/drafts"
	"orchestrator/internal/event"
	"orchestrator/internal/failures"
	"orchestrator/internal/githubout"
	"orchestrator/internal/harvest"
	"orchestrator/internal/holds"
	"orchestrator/internal/lookup"
	"orchestrator/internal/registry"
	"orchestrator/internal/repository"
	"orchestrator/internal/retention"
	"orchestrator/internal/session"
	"orchestrator/internal/verify"
)

var update = flag.Bool("update", false, "rewrite the generated part of each page")

// All of a page after this line is generated.
const marker = "<!-- Generated from here on by `go test ./docs -update`. -->\n"

func TestGeneratedPagesAreCurrent(t *testing.T) {
	for page, generated := range map[string]string{"config.md": config.Reference(), "operations.md": operations(t), "events.md": events()} {
		data, err := os.ReadFile(page)
		intro, _, found := strings.Cut(string(data), marker)
		if !found {
			t.Fatalf("%s has no marker: %v", page, err)
		}
		current := intro + marker + "\n" + strings.TrimSpace(generated) + "\n"
		if *update {
			err = os.WriteFile(page, []byte(current), 0o644)
		}
		if err != nil || !*update && current != string(data) {
			t.Errorf("%s is stale; run `go test ./docs -update`: %v", page, err)
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("*.md")
	for _, page := range append(pages, "../README.md") {
		data, _ := os.ReadFile(page)
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)[)#]`).FindAllSubmatch(data, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), string(link[1]))); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func row(cells ...string) string {
	for i, c := range cells {
		cells[i] = strings.ReplaceAll(c, "|", `\|`)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

func table(columns ...string) string {
	return row(columns...) + strings.Repeat("|---", len(columns)) + "|\n"
}

func operations(t *testing.T) string {
	var b strings.Builder
	for _, tools := range []bool{true, false} {
		b.WriteString(map[bool]string{true: "## The agent's tools\n\n", false: "## For people and programs\n\n"}[tools])
		for _, op := range daemon.Operations() {
			if op.Tool == tools {
				b.WriteString(operation(t, op))
			}
		}
	}
	return b.String()
}

func operation(t *testing.T, op *registry.Op) string {
	facts := "Level `" + string(op.Level) + "`"
	for _, f := range []struct {
		holds bool
		words string
	}{
		{op.Reporters, " or `reporter`"}, {op.Hints.ReadOnly, "; only reads"}, {op.Hints.Destructive, "; destructive"},
		{op.Discriminator != "", "; rules qualify on `" + op.Discriminator + "`"},
	} {
		if f.holds {
			facts += f.words
		}
	}
	fields := table("Field", "Type", "Default", "Meaning")
	schema := gjson.ParseBytes(op.Schema())
	for name, field := range schema.Get("properties").ForEach {
		if field.Get("description").Str == "" {
			t.Errorf("%s.%s has no description", op.Name, name)
		}
		fallback := field.Get("default").String()
		if schema.Get(`required.#(=="` + name.Str + `")`).Exists() {
			fallback = "required"
		}
		fields += row("`"+name.Str+"`", typeOf(field), fallback, field.Get("description").Str)
	}
	return fmt.Sprintf("### %s\n\n%s\n\n%s. Returns: %s\n\n%s\n", op.Name, op.Description, facts, op.Returns, fields)
}

func typeOf(field gjson.Result) string {
	var values []string
	for _, v := range field.Get("enum").Array() {
		values = append(values, "`"+v.String()+"`")
	}
	switch kind := field.Get("type").Str; {
	case values != nil:
		return strings.Join(values, ", ")
	case kind == "array":
		return "list of " + typeOf(field.Get("items"))
	case field.Get("maximum").Exists():
		return fmt.Sprintf("%s, %d to %d", kind, field.Get("minimum").Int(), field.Get("maximum").Int())
	default:
		return kind
	}
}

func events() string {
	reports := table("Type", "Payload", "Meaning")
	for _, r := range builds.ReportTypes {
		reports += row("`"+r.Name+"`", names(r.Fields), r.Doc)
	}
	return "## Session events\n\n" + catalog(session.Catalog) +
		"\n## Build events from reporters\n\n" + reports +
		"\n## Build events from operators\n\n" + catalog(builds.Catalog) +
		"\n## Repository events\n\n" + catalog(repository.Catalog) +
		"\n## Harvest events\n\n" + catalog(harvest.Catalog) +
		"\n## Failure events\n\n" + catalog(failures.Catalog) +
		"\n## Restore events\n\n" + catalog(holds.Catalog) +
		"\n## Damage events\n\n" + catalog(verify.Catalog) +
		"\n## Purge events\n\n" + catalog(retention.Catalog) +
		"\n## Lookup events\n\n" + catalog(lookup.Catalog) +
		"\n## Requests to GitHub\n\n" + catalog(githubout.Catalog) +
		"\n## Draft events\n\n" + catalog(drafts.Catalog)
}

func names(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return "`" + strings.Join(list, "`, `") + "`"
}

func catalog(c *event.Catalog) string {
	out := table("Type", "Written by", "Payload", "Meaning")
	for _, t := range c.Types {
		var fields []string
		for _, f := range reflect.VisibleFields(reflect.TypeOf(t.New()).Elem()) {
			if name, options, _ := strings.Cut(f.Tag.Get("json"), ","); options != "" {
				fields = append(fields, name+"?")
			} else if name != "" {
				fields = append(fields, name)
			}
		}
		out += row("`"+t.Name+"`", strings.ReplaceAll(strings.Trim(fmt.Sprint(t.Writers), "[]"), " ", ", "), names(fields), t.Doc)
	}
	return out
}
