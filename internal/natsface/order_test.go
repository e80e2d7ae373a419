package natsface

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestOrderKeepsDependenciesAndStrandsNothing(t *testing.T) {
	targets := []target{{}, {oneSession, "a"}, {oneSession, "b"}, {oneSession, "c"}, {oneRepo, "a"}, {oneRepo, "r"}}
	rapid.Check(t, func(t *rapid.T) {
		maxWrites := rapid.IntRange(1, 4).Draw(t, "maxWrites")
		o := newOrder(maxWrites)
		var unfinished, running []*job // writes
		waiting := map[*job]bool{}
		finish := func(i int) {
			j := running[i]
			running = slices.Delete(running, i, i+1)
			unfinished = slices.DeleteFunc(unfinished, func(other *job) bool { return other == j })
			o.done(j)
			o.done(j)
		}
		for range rapid.IntRange(1, 60).Draw(t, "steps") {
			if len(running) > 0 && rapid.IntRange(0, 2).Draw(t, "step") == 0 {
				finish(rapid.IntRange(0, len(running)-1).Draw(t, "which"))
				continue
			}
			j := &job{target: rapid.SampledFrom(targets).Draw(t, "target"), write: rapid.Bool().Draw(t, "write")}
			needs := slices.DeleteFunc(slices.Clone(unfinished), func(w *job) bool { return w.scope == j.scope && w.key != j.key })
			j.start = func() {
				if !waiting[j] || slices.ContainsFunc(needs, func(w *job) bool { return slices.Contains(unfinished, w) }) {
					t.Fatalf("%+v started twice, or too early", j.target)
				}
				if delete(waiting, j); j.write {
					running = append(running, j)
				}
			}
			if waiting[j] = true; j.write {
				unfinished = append(unfinished, j)
			}
			room := !j.write || len(running) < maxWrites
			if o.add(j); waiting[j] && len(needs) == 0 && room || len(running) > maxWrites {
				t.Fatalf("%+v waits for nothing, or too many writes run: %d", j.target, len(running))
			}
		}
		for len(running) > 0 {
			finish(0)
		}
		if len(waiting)+len(o.lanes)+len(o.held)+o.open.Len() != 0 {
			t.Fatalf("%d jobs never started; left %+v", len(waiting), o)
		}
	})
}
