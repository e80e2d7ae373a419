package main

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// sound is a log in which a message and a wake lead to one call of each tool, the last with edited arguments.
const sound = `message.posted {"text":"m"}
wake.queued {"build":"b"}
turn.started {"turn":"t"}
step.completed {"turn":"t","through":3,"calls":[{"call":"1","tool":"tickets.create","arguments":"{\"title\":\"one\"}"},{"call":"2","tool":"mark.free","arguments":"{\"title\":\"two\"}"},{"call":"3","tool":"mark.held","arguments":"{\"title\":\"three\"}"}]}
tool.started {"turn":"t","call":"1"}
tool.completed {"turn":"t","call":"1","ok":true}
tool.started {"turn":"t","call":"2"}
tool.completed {"turn":"t","call":"2","ok":true}
approval.requested {"turn":"t","call":"3","id":"a"}
approval.answered {"id":"a","decision":"approve","reason":"yes"}
tool.started {"turn":"t","call":"3"}
tool.completed {"turn":"t","call":"3","ok":true}
turn.completed {"turn":"t"}
`

func historyOf(log string) History {
	ok := Outcome{Status: 200}
	h := History{Effects: []Effect{{freeTool, "two"}, {heldTool, "edited"}}, Told: Told{
		Posts:   []Post{{ok, "s", "m", 1}, {Outcome{}, "s", "never answered", 0}},
		Answers: []Answer{{ok, "a", "approve", "yes", "edited"}, {Outcome{Status: 409}, "a", "deny", "no", "three"}},
		Reports: []Report{{ok, "b", []string{"s"}}, {Outcome{}, "never answered", []string{"s"}}},
	}}
	for range size {
		var events []Event
		for line := range strings.Lines(log) {
			kind, payload, _ := strings.Cut(line, " ")
			events = append(events, Event{Seq: int64(len(events) + 1), Type: kind, Payload: []byte(payload)})
		}
		h.Views = append(h.Views, View{Sessions: map[string][]Event{"s": events}, Tickets: []string{"one"}})
	}
	return h
}

func TestCheck(t *testing.T) {
	const ended, ran = `turn.completed {"turn":"t"}` + "\n", `"call":"2","ok":true`
	const unknown = `"call":"2","ok":false,"result":{"code":"outcome-unknown"}`
	everywhere := func(f func(*View)) func(*History) {
		return func(h *History) {
			for i := range h.Views {
				f(&h.Views[i])
			}
		}
	}
	for name, c := range map[string]struct {
		old, new string
		change   func(*History)
		want     []Rule
	}{
		"sound":                       {},
		"in doubt, and it ran":        {old: ran, new: unknown},
		"in doubt, and it did not":    {old: ran, new: unknown, change: func(h *History) { h.Effects = h.Effects[1:] }},
		"message missing":             {old: `"text":"m"`, new: `"text":"other"`, want: []Rule{lostMessage}},
		"message elsewhere":           {change: func(h *History) { h.Told.Posts[0].Seq = 2 }, want: []Rule{lostMessage}},
		"message twice":               {old: "wake.queued", new: `message.posted {"text":"m"}` + "\nwake.queued", want: []Rule{doubledMessage}},
		"message refused":             {change: func(h *History) { h.Told.Posts[1].Status = 409 }, want: []Rule{wrongReply}},
		"message unread":              {old: ended, new: ended + `message.posted {"text":"late"}`, want: []Rule{brokenTurn}},
		"repeat differs":              {change: func(h *History) { h.Told.Changed = []string{"x"} }, want: []Rule{wrongReply}},
		"both answers acknowledged":   {change: func(h *History) { h.Told.Answers[1].Status = 200 }, want: []Rule{lostAnswer}},
		"two answers stored":          {old: ended, new: ended + `approval.answered {"id":"a","decision":"expired"}`, want: []Rule{doubledAnswer}},
		"refused answer stored":       {change: func(h *History) { h.Told.Answers[0].Status = 409 }, want: []Rule{unapproved, lostEffect, wrongReply}},
		"approval not found":          {change: func(h *History) { h.Told.Answers[1].Status = 404 }, want: []Rule{wrongReply}},
		"only the log approves":       {change: func(h *History) { h.Told.Answers = nil }, want: []Rule{unapproved, lostEffect}},
		"other arguments":             {change: func(h *History) { h.Effects[1].Title = "three" }, want: []Rule{unapproved, lostEffect}},
		"ran though denied":           {old: `"approve","reason":"yes"`, new: `"deny","reason":"yes"`, change: func(h *History) { h.Told.Answers[0].Decision, h.Effects[1].Title = "deny", "three" }, want: []Rule{unapproved}},
		"script twice":                {change: func(h *History) { h.Effects = append(h.Effects, h.Effects[0]) }, want: []Rule{doubledEffect}},
		"ticket twice":                {change: everywhere(func(v *View) { v.Tickets = []string{"one", "one"} }), want: []Rule{doubledEffect}},
		"ticket missing":              {change: everywhere(func(v *View) { v.Tickets = nil }), want: []Rule{lostEffect}},
		"effect of no call":           {change: func(h *History) { h.Effects = append(h.Effects, Effect{freeTool, "x"}) }, want: []Rule{strayEffect}},
		"effect of a failed call":     {old: ran, new: `"call":"2","ok":false`, want: []Rule{strayEffect}},
		"effect with no start":        {old: `tool.started {"turn":"t","call":"2"}` + "\n", want: []Rule{strayEffect}},
		"two results":                 {old: ended, new: `tool.completed {"turn":"t","call":"2"}` + "\n" + ended, want: []Rule{brokenTurn}},
		"wake missing":                {old: `"build":"b"`, new: `"build":"c"`, want: []Rule{lostWake}},
		"wake twice":                  {old: "turn.started", new: `wake.queued {"build":"b"}` + "\nturn.started", want: []Rule{doubledWake}},
		"gap":                         {change: everywhere(func(v *View) { v.Sessions["s"][12].Seq++ }), want: []Rule{gap}},
		"turn open":                   {old: ended, want: []Rule{brokenTurn}},
		"turn ends twice":             {old: ended, new: ended + ended, want: []Rule{brokenTurn}},
		"turn fails":                  {old: ended, new: `turn.failed {"turn":"t","through":3,"error":"no store"}`, want: []Rule{brokenTurn}},
		"one daemon has other events": {change: func(h *History) { h.Views[2].Sessions["s"][0].TS = "then" }, want: []Rule{disagreement}},
		"daemon exits":                {change: func(h *History) { h.Troubles = []string{"x"} }, want: []Rule{trouble}},
	} {
		t.Run(name, func(t *testing.T) {
			h := historyOf(strings.Replace(sound, c.old, c.new, 1))
			if c.change != nil {
				c.change(&h)
			}
			var got []Rule
			found := check(h)
			for _, v := range found {
				got = append(got, v.Rule)
			}
			if slices.Sort(c.want); !slices.Equal(slices.Compact(got), c.want) {
				t.Errorf("found %v, want %v", found, c.want)
			}
		})
	}
}

func TestLittleWorkProvesNothing(t *testing.T) {
	f := &figures{faults: map[kind]int{killDaemon: 1}, takenOver: 1}
	h := historyOf(sound)
	if f.tally(h); len(f.shortfalls()) > 0 {
		t.Errorf("enough for one fault, and yet: %v", f.shortfalls())
	}
	if f.faults[killDaemon] = 50; len(f.shortfalls()) == 0 {
		t.Error("one turn passes for fifty faults")
	}
}

func TestSchedule(t *testing.T) {
	minute := int(time.Minute / pace)
	for seed := range uint64(20) {
		short, long := slices.Concat(schedule(seed, minute)...), slices.Concat(schedule(seed, 1000)...)
		if len(short) != minute || len(long) != 1000 || !reflect.DeepEqual(short, long[:minute]) {
			t.Fatalf("seed %d gives %d and %d faults, or they start differently", seed, len(short), len(long))
		}
		for _, k := range allKinds {
			if !slices.ContainsFunc(short, func(f fault) bool { return f.kind == k }) && seed == minuteSeed {
				t.Errorf("the minute of seed %d has no %s", seed, k)
			}
		}
	}
}

// minuteSeed is the seed that CI runs.
const minuteSeed = 1

func TestGuardsAreInTheSource(t *testing.T) {
	for name, g := range guards {
		if _, _, err := g.source(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
