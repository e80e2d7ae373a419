package builds_test

import (
	"fmt"
	"strings"
	"testing"

	"orchestrator/internal/builds"
	"orchestrator/internal/logtest"
	rt "orchestrator/internal/registry/registrytest"
)

func (c client) upload(field, kind string, content any) {
	c.T.Helper()
	c.Do("builds.report", rt.In{"slug": "b", "type": "phase.completed", field: rt.In{kind: content}})
}

func read(c rt.Client, in rt.In) builds.ArtifactResult {
	c.T.Helper()
	in["slug"] = "b"
	return rt.Get[builds.ArtifactResult](c, "builds.artifact", in)
}

func TestALongLogIsReadAtItsEndPagedAndSearched(t *testing.T) {
	log := logtest.Open(t)
	var lines strings.Builder
	for i := 1; i <= 60_000; i++ {
		fmt.Fprintf(&lines, "✓ step %d passed\n", i)
	}
	whole := lines.String() + "FAIL: TestA"
	start(t, log).upload("artifacts", "log", whole)
	c := start(t, log).Client

	end := read(c, rt.In{})
	if at := end.Meta.Offset; *end.Content != whole[at:] || whole[at-1] != '\n' || len(*end.Content) < 31<<10 || len(*end.Content) > 32<<10 {
		t.Errorf("the end is %+v", end.Meta)
	}
	var paged strings.Builder
	for offset := int64(0); offset > 0 || paged.Len() == 0; {
		page := read(c, rt.In{"offset": offset, "limit": 100_003})
		paged.WriteString(*page.Content)
		offset = page.Meta.NextOffset
	}
	rt.Equal(t, paged.String() == whole, true)

	rt.Equal(t, *read(c, rt.In{"grep": `(?i)^fail|step 59999 `}).Content,
		fmt.Sprintf("59999:%d:✓ step 59999 passed\n60001:%d:FAIL: TestA\n", strings.Index(whole, "✓ step 59999"), lines.Len()))
	some := read(c, rt.In{"grep": "passed", "limit": 60})
	rt.Equal(t, *some.Content, "1:0:✓ step 1 passed\n2:18:✓ step 2 passed\n")
	rt.Equal(t, *read(c, rt.In{"grep": "passed", "limit": 1, "offset": some.Meta.NextOffset}).Content, "3:36:✓ step 3 passed\n")
	none := read(c, rt.In{"grep": "absent"})
	rt.Equal(t, []any{none.Content, none.Meta.Matches, none.Meta.NextOffset}, []any{"", 0, 0})
	c.Fails("builds.artifact", rt.In{"slug": "b", "grep": "("}, 400, "grep")
	c.Fails("builds.artifact", rt.In{"slug": "b", "offset": len(whole) + 1}, 400, "past the end")
}

func TestAMatchInAVeryLongLineIsShownInPlace(t *testing.T) {
	c := start(t, logtest.Open(t))
	whole := strings.Repeat("é", 600_000) + "needle" + strings.Repeat("é", 1000)
	c.upload("artifacts", "log", whole)
	got := *read(c.Client, rt.In{"grep": "needle"}).Content
	if !strings.HasPrefix(got, "1:1199872:…é") || !strings.Contains(got, "needle") || len(got) > 600 {
		t.Errorf("got %.700q", got)
	}
}

func TestAModelGetsAnArtifactThatItCanSeeWhole(t *testing.T) {
	c := start(t, logtest.Open(t))
	c.upload("artifacts", "log", strings.Repeat("\"\"\t\n", 100_000))
	c.upload("artifactsBase64", "core", make([]byte, 400_000))
	for _, in := range []rt.In{{}, {"limit": 1 << 20}, {"offset": 0, "limit": 1 << 20}, {"grep": ".", "limit": 1 << 20}, {"kind": "core"}} {
		in["slug"] = "b"
		if n := len(c.Agent().Do("builds.artifact", in)); n < 20<<10 || n > 50<<10 {
			t.Errorf("%v: %d bytes", in, n)
		}
	}
}

func TestRevisionsAndBinaryContent(t *testing.T) {
	c := start(t, logtest.Open(t))
	c.play("b", "phase.started")
	c.Fails("builds.artifact", rt.In{"slug": "b"}, 404, "no artifacts")
	c.upload("artifacts", "log", "\x1b[31mred\x1b[0m "+rt.Secret)
	c.upload("artifactsBase64", "log", []byte("\x1b[1mbold "+rt.Secret))
	c.upload("artifacts", "log", "")
	for rev, want := range []string{"red [REDACTED]", "bold [REDACTED]", ""} {
		got := read(c.Client, rt.In{"rev": rev + 1})
		rt.Equal(t, []any{got.Content, got.Meta.Rev, got.Meta.LatestRev}, []any{want, rev + 1, 3})
	}
	rt.Equal(t, read(c.Client, rt.In{}).Meta.Rev, 3)
	c.Fails("builds.artifact", rt.In{"slug": "b", "rev": 4}, 404, "latest is 3")
	c.Fails("builds.artifact", rt.In{"slug": "b", "kind": "diff"}, 404, "it has log")

	image := []byte(strings.Repeat("\x89PNG\r\n\x1a\n\x00\xff", 10_000))
	c.upload("artifactsBase64", "shot.png", image)
	got := read(c.Client, rt.In{"kind": "shot.png"})
	rt.Equal(t, []any{got.Content, got.Meta.Binary, got.ContentBase64}, []any{nil, true, image})
	rt.Equal(t, read(c.Client, rt.In{"kind": "shot.png", "offset": 8, "limit": 2}).ContentBase64, image[8:10])
	c.Fails("builds.artifact", rt.In{"slug": "b", "kind": "shot.png", "grep": "PNG"}, 400, "binary")
	c.upload("artifactsBase64", "raw", []byte("\xff "+rt.Secret))
	rt.Equal(t, read(c.Client, rt.In{"kind": "raw"}).ContentBase64, []byte("\xff [REDACTED]"))
}
