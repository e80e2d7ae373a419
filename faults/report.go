package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// figures are what a run did.
type figures struct {
	seed                   uint64
	faults                 map[kind]int
	took, noQuorum, silent time.Duration

	posts, answers, lateAnswers, reports, retries int
	lostAcks, refusedWrites, refusedStarts        int
	// events counts by type, and effects by tool.
	events, effects      map[string]int
	takenOver, unknown   int
	afterKill, afterTerm []time.Duration
}

func (f *figures) tally(h History) {
	f.posts = countIf(h.Told.Posts, Post.acknowledged)
	f.answers, f.lateAnswers = countIf(h.Told.Answers, Answer.acknowledged), countIf(h.Told.Answers, Answer.refused)
	f.reports = countIf(h.Told.Reports, Report.acknowledged)
	f.events, f.effects = map[string]int{}, map[string]int{ticketTool: len(h.Views[0].Tickets)}
	for _, e := range h.Effects {
		f.effects[e.Tool]++
	}
	for _, events := range h.Views[0].Sessions {
		for _, e := range events {
			f.events[e.Type]++
		}
		f.takenOver += countIf(events, func(e Event) bool { return e.Type == "turn.resumed" && e.get("cause").Str == "restart" })
		f.unknown += countIf(events, func(e Event) bool { return e.get("result.code").Str == "outcome-unknown" })
	}
}

func countIf[T any](all []T, match func(T) bool) (n int) {
	for _, each := range all {
		if match(each) {
			n++
		}
	}
	return n
}

func (f *figures) total() (n int) {
	for _, each := range f.faults {
		n += each
	}
	return n
}

// shortfalls fails a run that would pass only because little happened in it.
func (f *figures) shortfalls() (found []Violation) {
	n := f.total()
	for _, need := range []struct {
		what       string
		got, least int
	}{
		{"faults", n, 1},
		{"acknowledged messages", f.posts, n},
		{"completed turns", f.events["turn.completed"], n / 2},
		{"acknowledged answers", f.answers, 1 + n/25},
		{"acknowledged failures of builds", f.reports, 1 + n/10},
		{"tickets", f.effects[ticketTool], 1 + n/10},
		{"runs of the script", f.effects[freeTool], 1 + n/10},
		{"runs of the held script", f.effects[heldTool], 1 + n/50},
		{"turns taken over", f.takenOver, 1 + n/50},
		{"acknowledgements dropped", f.lostAcks, f.faults[loseAcks] / 2},
		{"writes refused by a full disk", f.refusedWrites, f.faults[fillDisk] / 2},
	} {
		if need.got < need.least {
			found = append(found, Violation{tooLittle, fmt.Sprintf("%d %s, and %d are needed", need.got, need.what, need.least)})
		}
	}
	return found
}

// print writes a Markdown table, and the first violations of each rule.
func (f *figures) print(w io.Writer, violations []Violation) {
	row := func(name, format string, args ...any) {
		fmt.Fprintf(w, "| %s | %s |\n", name, fmt.Sprintf(format, args...))
	}
	share := func(d time.Duration) float64 { return 100 * d.Seconds() / f.took.Seconds() }
	fmt.Fprintf(w, "| Seed %d | |\n|---|---|\n", f.seed)
	row("**Faults**", "**%d** in %s", f.total(), f.took.Round(time.Second))
	for _, k := range allKinds {
		row(string(k), "%d", f.faults[k])
	}
	row("Acknowledgements dropped; complaints of a full disk in the servers' logs", "%d; %d", f.lostAcks, f.refusedWrites)
	row("Time without a quorum: two servers or more under a fault", "%.0f%%", share(f.noQuorum))
	row("Seconds in which no write was acknowledged, elections included", "%.0f%%", share(f.silent))
	row("Messages acknowledged", "%d", f.posts)
	row("Answers acknowledged; refused as second or late", "%d; %d", f.answers, f.lateAnswers)
	row("Failures of builds acknowledged; wakes", "%d; %d", f.reports, f.events["wake.queued"])
	row("Attempts that clients had to repeat", "%d", f.retries)
	row("Turns completed; given up; times that one was taken over", "%d; %d; %d", f.events["turn.completed"], f.events["turn.failed"], f.takenOver)
	row("Tickets; runs of the script; of the held script", "%d; %d; %d", f.effects[ticketTool], f.effects[freeTool], f.effects[heldTool])
	row("Calls recorded as `outcome-unknown`", "%d", f.unknown)
	row("Starts that a daemon refused", "%d", f.refusedStarts)
	row("A turn goes on elsewhere after SIGKILL (goal 5 s)", "%s", spread(f.afterKill))
	row("A turn goes on elsewhere after SIGTERM (goal 1 s)", "%s", spread(f.afterTerm))
	row("**Violations**", "**%d**", len(violations))

	const shown = 5
	counts := map[Rule]int{}
	for _, v := range violations {
		if counts[v.Rule]++; counts[v.Rule] == 1 {
			fmt.Fprintf(w, "\n%s: %d\n", strings.ToUpper(string(v.Rule)), countIf(violations, func(o Violation) bool { return o.Rule == v.Rule }))
		}
		if counts[v.Rule] <= shown {
			fmt.Fprintf(w, "- %.400s\n", v.Detail)
		}
	}
}

func spread(times []time.Duration) string {
	if len(times) == 0 {
		return "not measured"
	}
	times = slices.Sorted(slices.Values(times))
	return fmt.Sprintf("median %.2f s, longest %.2f s, of %d", times[len(times)/2].Seconds(), times[len(times)-1].Seconds(), len(times))
}
