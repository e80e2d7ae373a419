package main

import (
	"cmp"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Rule names a promise that was broken.
type Rule string

const (
	lostMessage    Rule = "message lost"
	doubledMessage Rule = "message doubled"
	lostAnswer     Rule = "answer lost"
	doubledAnswer  Rule = "answer doubled"
	wrongReply     Rule = "wrong reply"
	doubledEffect  Rule = "effect happened twice"
	strayEffect    Rule = "effect that the log denies"
	lostEffect     Rule = "effect lost"
	unapproved     Rule = "held call ran unapproved"
	lostWake       Rule = "wake lost"
	doubledWake    Rule = "wake doubled"
	gap            Rule = "gap in seq"
	brokenTurn     Rule = "turn did not end well"
	disagreement   Rule = "daemons disagree"
	trouble        Rule = "daemon misbehaved"
	tooLittle      Rule = "too little was done"
)

// Violation is one breach of a rule.
type Violation struct {
	Rule   Rule
	Detail string
}

// checker gathers what the sessions' logs say, to hold the clients' records and the effects against it.
type checker struct {
	found []Violation
	// messages and wakes are by session and then text or build; answers are by approval.
	messages map[[2]string][]int64
	wakes    map[[2]string]int
	answers  map[string][]Event
	calls    []*call
}

// call is a tool call as its session's log has it.
type call struct {
	Effect
	session, approval string
	started           bool
	results           []Event
}

func (c *checker) flag(rule Rule, format string, args ...any) {
	c.found = append(c.found, Violation{rule, fmt.Sprintf(format, args...)})
}

// check returns every promise that a history breaks.
func check(h History) []Violation {
	c := &checker{messages: map[[2]string][]int64{}, wakes: map[[2]string]int{}, answers: map[string][]Event{}}
	for id, events := range h.Views[0].Sessions {
		c.turns(id, events)
		c.gather(id, events)
	}
	c.posts(h.Told.Posts)
	c.reports(h.Told.Reports)
	effects := slices.Clone(h.Effects)
	for _, title := range h.Views[0].Tickets {
		effects = append(effects, Effect{ticketTool, title})
	}
	c.effects(effects, c.answered(h.Told.Answers))
	for _, what := range h.Told.Changed {
		c.flag(wrongReply, "%s", what)
	}
	for _, what := range h.Troubles {
		c.flag(trouble, "%s", what)
	}
	if !agree(h.Views) {
		c.flag(disagreement, "they do not all give the same sessions, events and tickets")
	}
	slices.SortFunc(c.found, func(a, b Violation) int { return cmp.Or(cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Detail, b.Detail)) })
	return c.found
}

func agree(views []View) bool {
	return !slices.ContainsFunc(views[1:], func(v View) bool { return !reflect.DeepEqual(v, views[0]) })
}

// turns checks that a session's events have no gaps, its turns end one at a time, and the model read all its input.
func (c *checker) turns(id string, events []Event) {
	var open string
	var input, read int64
	for i, e := range events {
		if before := events[max(i-1, 0)].Seq * int64(min(i, 1)); e.Seq != before+1 {
			c.flag(gap, "%s has event %d after %d", id, e.Seq, before)
		}
		turn := e.get("turn").Str
		if e.Type == "turn.started" && open == "" {
			open = turn
		} else if turn != "" && turn != open {
			c.flag(brokenTurn, "%s has %s of turn %s at %d, when the open turn is %q", id, e.Type, turn, e.Seq, open)
		}
		switch e.Type {
		case "message.posted", "wake.queued":
			input = e.Seq
		case "step.completed":
			read = e.get("through").Int()
		case "turn.completed":
			open = ""
		case "turn.failed", "turn.cancelled":
			// The model never fails, so only a turn that lost worker after worker may give up.
			if open, read = "", e.get("through").Int(); !strings.Contains(e.get("error").Str, "times without making progress") {
				c.flag(brokenTurn, "%s has %s at %d: %s", id, e.Type, e.Seq, e.get("error").Str)
			}
		}
	}
	if open != "" {
		c.flag(brokenTurn, "turn %s of %s never ended", open, id)
	} else if input > read {
		c.flag(brokenTurn, "no turn of %s read event %d", id, input)
	}
}

func (c *checker) gather(id string, events []Event) {
	calls := map[string]*call{}
	for _, e := range events {
		of := calls[e.get("call").Str]
		switch e.Type {
		case "message.posted":
			key := [2]string{id, e.get("text").Str}
			c.messages[key] = append(c.messages[key], e.Seq)
		case "wake.queued":
			c.wakes[[2]string{id, e.get("build").Str}]++
		case "approval.answered":
			c.answers[e.get("id").Str] = append(c.answers[e.get("id").Str], e)
		case "step.completed":
			for _, each := range e.get("calls").Array() {
				made := &call{Effect: Effect{each.Get("tool").Str, gjson.Get(each.Get("arguments").Str, "title").Str}, session: id}
				calls[each.Get("call").Str], c.calls = made, append(c.calls, made)
			}
		case "approval.requested", "tool.started", "tool.completed":
			switch {
			case of == nil:
				c.flag(brokenTurn, "%s has %s at %d for a call that no step made", id, e.Type, e.Seq)
			case e.Type == "approval.requested":
				of.approval = e.get("id").Str
			case e.Type == "tool.started":
				of.started = true
			default:
				of.results = append(of.results, e)
			}
		}
	}
}

func (c *checker) posts(posts []Post) {
	for _, p := range posts {
		switch seqs := c.messages[[2]string{p.Session, p.Text}]; {
		case len(seqs) > 1:
			c.flag(doubledMessage, "%s has %q at %v", p.Session, p.Text, seqs)
		case p.refused():
			c.flag(wrongReply, "the post of %q was refused: %s", p.Text, p.Refusal)
		case p.acknowledged() && !slices.Contains(seqs, p.Seq):
			c.flag(lostMessage, "%q was acknowledged as event %d of %s, and is at %v", p.Text, p.Seq, p.Session, seqs)
		}
	}
}

func (c *checker) reports(reports []Report) {
	for _, r := range reports {
		if r.refused() {
			c.flag(wrongReply, "the report of %s was refused: %s", r.Build, r.Refusal)
		}
		for _, id := range r.Listeners {
			if n := c.wakes[[2]string{id, r.Build}]; n > 1 {
				c.flag(doubledWake, "%s woke %s %d times", r.Build, id, n)
			} else if n == 0 && r.acknowledged() {
				c.flag(lostWake, "%s did not wake %s", r.Build, id)
			}
		}
	}
}

// answered checks the clients' answers, and returns by approval the one that the log has.
func (c *checker) answered(answers []Answer) map[string]Answer {
	for id, stored := range c.answers {
		if len(stored) > 1 {
			c.flag(doubledAnswer, "approval %s has %d answers", id, len(stored))
		}
	}
	won := map[string]Answer{}
	for _, a := range answers {
		stored := slices.ContainsFunc(c.answers[a.Approval], func(e Event) bool {
			return e.get("reason").Str == a.Reason && e.get("decision").Str == a.Decision
		})
		switch {
		case a.acknowledged() && !stored:
			c.flag(lostAnswer, "%s to %s was acknowledged, and is not in the log", a.Reason, a.Approval)
		case a.refused() && (stored || a.Status != http.StatusConflict):
			c.flag(wrongReply, "%s to %s (stored: %t) was refused: %s", a.Reason, a.Approval, stored, a.Refusal)
		case stored:
			won[a.Approval] = a
		}
	}
	return won
}

// effects holds what the tools did against what the log says that they did, and what the clients agreed to.
func (c *checker) effects(effects []Effect, answers map[string]Answer) {
	times, agreed, explained := map[Effect]int{}, map[string]bool{}, map[Effect]bool{}
	for _, e := range effects {
		times[e]++
	}
	for _, each := range c.calls {
		effect, a := each.Effect, answers[each.approval]
		due := each.Tool != heldTool
		if a.Decision == "approve" {
			effect.Title, agreed[a.Title], due = a.Title, true, true
		}
		if len(each.results) != 1 {
			explained[effect] = each.started
			c.flag(brokenTurn, "%v of %s has %d results", effect, each.session, len(each.results))
			continue
		}
		ok, code := each.results[0].get("ok").Bool(), each.results[0].get("result.code").Str
		// A script that was cut off may or may not have had its effect, and the log must say so.
		unknown := code == "outcome-unknown"
		explained[effect] = each.started && (ok || unknown)
		if times[effect] == 0 && (ok || due && !unknown && code != "cancelled") {
			c.flag(lostEffect, "%v of %s did not happen, and its result is %s", effect, each.session, each.results[0].Payload)
		}
	}
	for e, n := range times {
		if n > 1 {
			c.flag(doubledEffect, "%v happened %d times", e, n)
		}
		if e.Tool == heldTool && !agreed[e.Title] {
			c.flag(unapproved, "no client's answer agreed to %v", e)
		} else if !explained[e] {
			c.flag(strayEffect, "%v happened, and no call was started for it or its result says that it failed", e)
		}
	}
}
