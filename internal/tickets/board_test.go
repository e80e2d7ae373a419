package tickets

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/fault"
	"orchestrator/internal/logtest"
	"orchestrator/internal/registry"
	rt "orchestrator/internal/registry/registrytest"
	"orchestrator/internal/repourl"
)

var _ = flag.Set("rapid.seed", "1") // the command line can give another

const fewTickets = 5

func drawCall(t *rapid.T) (string, rt.In) {
	id := rapid.Map(rapid.IntRange(1, fewTickets), func(n int) string { return Number(n).String() })
	words, state := rapid.SampledFrom([]string{"a", "b", "é\"c"}), rapid.SampledFrom(roles)
	switch verb := rapid.SampledFrom([]string{"create", "update", "move", "block", "block", "unblock"}).Draw(t, "verb"); verb {
	case "create":
		return verb, rt.In{"title": words.Draw(t, "title"), "cause": words.Draw(t, "cause"), "state": state.Draw(t, "state"), "blockedBy": rapid.SliceOfN(id, 0, 2).Draw(t, "by")}
	case "update":
		return verb, rt.In{"id": id.Draw(t, "id"), "body": words.Draw(t, "body"), "labels": rapid.SliceOfN(words, 0, 2).Draw(t, "labels")}
	case "move":
		return verb, rt.In{"id": id.Draw(t, "id"), "state": state.Draw(t, "state")}
	default:
		return verb, rt.In{"id": id.Draw(t, "id"), "blockerIds": rapid.SliceOfN(id, 1, 2).Draw(t, "by")}
	}
}

// waitsFor is the slow and plain way to follow blockers.
func (b *board) waitsFor(from, to Number, depth int) bool {
	return depth > 0 && slices.ContainsFunc(b.at(from).blockedBy, func(n Number) bool { return n == to || b.waitsFor(n, to, depth-1) })
}

// checkDerived works out afresh all that the fold keeps up step by step.
func (b *board) checkDerived(t *rapid.T) {
	size, byCause := 0, map[string][]Number{}
	for _, x := range b.tickets {
		if size += x.size(); x.cause != "" && x.role != Done {
			byCause[x.cause] = append(byCause[x.cause], x.number)
		}
		dependents, ready := 0, []Number{}
		for _, other := range b.tickets {
			if slices.Contains(other.blockedBy, x.number) {
				if dependents++; other.role == Ready {
					ready = append(ready, other.number)
				}
			}
		}
		rt.Equal(t, []any{x.dependents, slices.Sorted(maps.Keys(x.holdsBack))}, []any{dependents, ready})
		if b.waitsFor(x.number, x.number, fewTickets) {
			t.Fatalf("%s is in a cycle", x.number)
		}
	}
	rt.Equal(t, []any{b.bytes, b.byCause}, []any{size, byCause})
}

func TestRandomWritesKeepTheBoardSoundAndRebuildable(t *testing.T) {
	log, runs := logtest.Open(t), 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		start := func() (c rt.Client, inspect func(func(*board))) {
			var s *Service
			c = rt.Start(t, log, func(set *aggregate.Set) []*registry.Op { s = New(set, States{}); return s.Ops() })
			c.Repo = fmt.Sprint("https://example.com/r", runs)
			return c, func(f func(*board)) {
				if _, err := aggregate.View(t.Context(), s.store, repourl.Key(c.Repo), func(b *board) (int, error) { f(b); return 0, nil }); err != nil {
					t.Fatal(err)
				}
			}
		}
		warm, inspect := start()
		for range fewTickets {
			warm.Do("tickets.create", rt.In{"title": "x"})
		}
		for range rapid.IntRange(5, 25).Draw(t, "calls") {
			verb, in := drawCall(t)
			var earlier []Result
			var shown string
			closesLoop := false
			inspect(func(b *board) {
				for _, x := range b.tickets {
					earlier = append(earlier, desk{board: b}.result(x))
				}
				shown = fmt.Sprint(earlier)
				if verb == "block" {
					n, _ := parseID(in["id"].(string))
					by, _ := desk{board: b}.resolve(in["blockerIds"].([]string))
					closesLoop = slices.ContainsFunc(by, func(m Number) bool { return m == n || b.waitsFor(m, n, fewTickets) })
				}
			})
			_, failure := warm.Try("tickets."+verb, in)
			if closesLoop != (failure != nil) || closesLoop && (failure.Kind != fault.Refusal || !strings.Contains(failure.Message, "cycle")) {
				t.Fatalf("%s %v: %v", verb, in, failure)
			}
			rt.Equal(t, fmt.Sprint(earlier), shown)
			inspect(func(b *board) { b.checkDerived(t) })
		}
		cold, inspectCold := start()
		inspectCold(func(b *board) { b.checkDerived(t) })
		all := rt.Get[ListResult](warm, "tickets.list", rt.In{"state": "all"})
		rt.Equal(t, rt.Get[ListResult](cold, "tickets.list", rt.In{"state": "all"}), all)
		for _, x := range all.Tickets {
			rt.Equal(t, cold.Do("tickets.get", rt.In{"id": x.ID}), warm.Do("tickets.get", rt.In{"id": x.ID}))
		}
	})
}
