package drafts_test

import (
	"fmt"
	"strings"
	"testing"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/drafts"
	"orchestrator/internal/logtest"
	"orchestrator/internal/registry"
	rt "orchestrator/internal/registry/registrytest"
)

func start(t *testing.T) rt.Client {
	return rt.Start(t, logtest.Open(t), func(set *aggregate.Set) []*registry.Op { return drafts.New(set).Ops() })
}

func TestADraftIsStoredOnceAndClean(t *testing.T) {
	c := start(t)
	in := rt.In{"title": "Hello\r\nBcc: all", "body": rt.Secret}
	c.Dry().Do("drafts.write", in)
	rt.Equal(t, c.Do("drafts.list", nil), `{"drafts":[]}`)
	for range 2 {
		rt.Equal(t, c.Keyed("k").Do("drafts.write", in), `{"id":"D-1","sent":false}`)
	}
	got := rt.Get[drafts.Listing](c, "drafts.list", rt.In{"id": "D-1"}).Drafts[0]
	rt.Equal(t, got.Written, drafts.Written{Kind: "memo", Title: "Hello Bcc: all", Body: "[REDACTED]"})
	c.Fails("drafts.list", rt.In{"id": "D-2"}, 404, "no draft")
	c.Fails("drafts.list", rt.In{"cursor": "x"}, 400, "cursor")
	c.Fails("drafts.write", rt.In{"title": " ", "body": "x"}, 400, "blank")
	c.Fails("drafts.write", rt.In{"title": "x", "body": strings.Repeat("x", drafts.MaxBody+1)}, 413, "body")
	c.Repo += "-other"
	rt.Equal(t, c.Do("drafts.list", nil), `{"drafts":[]}`)
}

func TestPagesHaveEveryDraftNewestFirst(t *testing.T) {
	c := start(t)
	next := 40
	for range next {
		c.Do("drafts.write", rt.In{"title": "x", "body": strings.Repeat("x", drafts.MaxBody)})
	}
	for in := (rt.In{"limit": 30}); in["cursor"] != ""; {
		page := rt.Get[drafts.Listing](c, "drafts.list", in)
		for _, d := range page.Drafts {
			rt.Equal(t, d.ID, fmt.Sprint("D-", next))
			next--
		}
		in["cursor"] = page.Cursor
	}
	rt.Equal(t, next, 0)
}
