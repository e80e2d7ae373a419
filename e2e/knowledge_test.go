package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// sourcesOf returns the sources that a search finds, best first.
func (w *world) sourcesOf(query, kind string) string {
	w.t.Helper()
	var all []string
	for _, source := range w.ok("knowledge.search", in{"repo": repo, "query": query, "kind": kind}).Get("results.#.source").Array() {
		all = append(all, source.Str)
	}
	return strings.Join(all, ", ")
}

func TestSearchFollowsTheBaseBranchsDocs(t *testing.T) {
	dir := t.TempDir()
	git := func(args ...string) {
		t.Helper()
		if out, err := exec.Command("git", append([]string{"-C", dir, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...).CombinedOutput(); err != nil {
			t.Fatalf("git %v: %v: %s", args, err, out)
		}
	}
	write := func(file, content string) {
		want(t, "writing", os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600), nil)
	}
	commit := func(file, content string) {
		write(file, content)
		git("add", file)
		git("commit", "-q", "-m", "Write "+file)
	}
	git("init", "-q", "-b", "main")
	w := start(t, once(call("knowledge.search", `{"query":"rotating certificates"}`)), fmt.Sprintf("[[repos]]\nurl = %q\npath = %q\n", repo, dir))
	contains(t, w.ok("knowledge.search", in{"repo": repo, "query": "rotate"}).Get("note").Str, "make a first commit")

	const guide = "# Guide\n\nWelcome.\n\n## Certificates\n\nWe rotate them monthly, with " + apiKey + ".\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(guide)
	want(t, "encoding", err, nil)
	commit("plain.md", guide)
	commit("WINDOWS.MD", "\ufeff"+strings.ReplaceAll(guide, "\n", "\r\n"))
	commit("wide.txt", wide)
	commit("code.go", guide)
	found := w.ok("knowledge.search", in{"repo": repo, "query": "How do I rotate a certificate?"}).Get("results").Array()
	want(t, "results", len(found), 3)
	for _, p := range found {
		want(t, p.Get("source").Str, p.Get("[kind,line,title,text]").Raw, `["doc",5,"Certificates","## Certificates\n\nWe rotate them monthly, with [REDACTED]."]`)
	}
	w.post("How often?")
	contains(t, w.events("s", "tool.completed")[0].Raw, "plain.md", "monthly")

	write("plain.md", "Uncommitted walrus.")
	want(t, "uncommitted", w.sourcesOf("walrus", ""), "")
	git("rm", "-q", "wide.txt", "WINDOWS.MD")
	commit("plain.md", "Committed walruses.")
	want(t, "committed", w.sourcesOf("walrus", "docs"), "plain.md")
	want(t, "removed", w.sourcesOf("certificate", ""), "")

	commit("huge.md", strings.Repeat("walrus ", 200_000))
	contains(t, w.ok("knowledge.search", in{"repo": repo, "query": "walrus"}).Get("note").Str, "kept 1 of the docs out")
	git("switch", "-q", "-c", "topic")
	commit("topic.md", "A walrus.")
	want(t, "another branch", w.sourcesOf("walrus", ""), "plain.md")
}

func TestSearchFindsWhatWasJustWritten(t *testing.T) {
	w := start(t, filing, "")
	indexes := filepath.Join(w.DataDir(), "search-indexes")
	w.ok("tickets.create", in{"repo": repo, "title": "Deployments hang", "body": "The database migration locks a table."})
	_, err := os.Stat(indexes)
	want(t, "no index before a search", os.IsNotExist(err), true)
	want(t, "a ticket", w.sourcesOf("deploying", ""), "T-1")
	contains(t, w.ok("knowledge.search", in{"repo": repo, "query": "deploy"}).Get("note").Str, "No docs were searched", "[[repos]]")

	w.ok("notes.write", in{"repo": repo, "document": "Ask before you touch the database."})
	w.ok("builds.report", in{"repo": repo, "slug": "b1", "type": "phase.failed",
		"payload": in{"phase": "test", "error": "connection refused", "cause": "shop.TestCheckoutTotals"}})
	want(t, "ranking", w.sourcesOf("database migrations", ""), "T-1, notes")
	want(t, "a kind", w.sourcesOf("database migrations", "note"), "notes")
	want(t, "an error", w.sourcesOf("refusing connections", "failure"), "shop.TestCheckoutTotals")
	want(t, "part of a name", w.sourcesOf("checkout", ""), "shop.TestCheckoutTotals")
	want(t, "no syntax", w.sourcesOf(`"-deploy* AND (x:[ /\`, ""), "T-1")
	want(t, "no words", w.sourcesOf("the ?!", ""), "")
	want(t, "another repository", w.ok("knowledge.search", in{"repo": repo + "-other", "query": "database"}).Get("results").Raw, "[]")
	w.fails(400, "doc, note, ticket or failure", "knowledge.search", in{"repo": repo, "query": "x", "kind": "wiki"})

	w.ok("tickets.update", in{"repo": repo, "id": "T-1", "title": "Releases hang"})
	want(t, "old words", w.sourcesOf("deploy", ""), "")
	for i := range 12 { // more repositories than keep an index
		w.ok("knowledge.search", in{"repo": fmt.Sprint(repo, i), "query": "release"})
	}
	want(t, "after it was dropped", w.sourcesOf("release", ""), "T-1")
	w.restart()
	want(t, "after a kill", w.sourcesOf("release", ""), "T-1")
	kept, _ := os.ReadDir(indexes)
	want(t, "indexes", len(kept), 1)
}

func TestAPersonReadsTheAgentsDraft(t *testing.T) {
	w := start(t, once(call("drafts.write", `{"kind":"email","title":"Outage","to":"the team","body":"It is over.\nAll is well."}`)), "")
	w.post("Draft a mail.")
	contains(t, w.events("s", "tool.completed")[0].Raw, "D-1")
	w.restart()
	for id, words := range map[string]string{"list": "Outage", "d-1": "To: the team\nTitle: Outage\n\nIt is over.\nAll is well.\n"} {
		out, err := w.Command("drafts", id, "--repo", repo).CombinedOutput()
		want(t, "error", err, nil)
		contains(t, string(out), "D-1", words)
	}
}
