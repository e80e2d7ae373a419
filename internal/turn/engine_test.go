package turn_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/approvals"
	"orchestrator/internal/chat"
	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/feed"
	"orchestrator/internal/logtest"
	"orchestrator/internal/model"
	"orchestrator/internal/notes"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
	"orchestrator/internal/turn"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const repo = "https://github.com/acme/widgets"

var operator = access.Principal{Name: "oncall", Level: access.Operator}

// replier is a model that runs in the worker, so that it can freeze or crash it.
type replier func(ctx context.Context, last chat.Message) chat.Reply

func (f replier) Complete(ctx context.Context, r model.Request, _ model.Watcher) (chat.Reply, error) {
	all := slices.Concat(r.History, r.Tail)
	return f(ctx, all[len(all)-1]), ctx.Err()
}

type rig struct {
	*turn.Engine
	t     *testing.T
	set   *aggregate.Set
	notes *notes.Service
}

func start(t *testing.T, log *eventlog.Log, workers int, client replier, ops ...*registry.Op) rig {
	set := aggregate.NewSet(log)
	r, n := registry.New(set, nil), notes.New(set)
	r.Add(append(n.Ops(), ops...)...)
	e := turn.New(set, turn.Config{Registry: r, Turns: model.Route{Task: chat.TaskTurn, Client: client, Models: []chat.Model{{}}}, Skill: "Skill.", Window: func(chat.Model) int { return 1 << 20 }, Feed: new(feed.Hub),
		Principal: func(string) access.Principal { return operator },
		Notes:     func(context.Context, string) (session.Notes, error) { return session.Notes{}, nil },
		Limits:    session.Limits{Steps: 10}, ApprovalTimeout: time.Hour, MaxWorkers: workers, MaxBacklog: workers})
	rules, _ := approvals.Parse([]string{"test.held"}, []approvals.Tool{{Name: "test.held"}})
	if err := set.Load(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := e.Start(t.Context(), approvals.Policy{Default: rules}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { e.Stop(t.Context()) })
	return rig{e, t, set, n}
}

func (r rig) post(id, text string) {
	_, err := turn.Run(r.t.Context(), r.Engine, turn.Command[bool]{Session: id, Intent: aggregate.Intent{Actor: event.Actor{Kind: event.Human, ID: "oncall"}},
		Decide: func(tx *turn.Tx) (event.Plan, error) { return tx.State.Post(operator, repo, text) },
		Result: func(*turn.State) bool { return true }})
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) settled(id string) (p session.Progress) {
	err := r.Store.Await(r.t.Context(), id, time.Minute, func(s *turn.State, _ int64) bool {
		p = s.Progress()
		return p.Status != session.Running
	})
	if err != nil {
		r.t.Fatal(err)
	}
	return p
}

func (r rig) log(id, path string) string {
	lines, err := r.Store.Events(r.t.Context(), id, 0, 100, 0)
	if err != nil {
		r.t.Fatal(err)
	}
	var values []string
	for _, line := range lines {
		if v := gjson.GetBytes(line, path); v.Exists() {
			values = append(values, v.String())
		}
	}
	return strings.Join(values, " ")
}

func calls(tools ...string) (r chat.Reply) {
	for i, tool := range tools {
		name, arguments, _ := strings.Cut(tool, " ")
		r.Calls = append(r.Calls, chat.Call{ID: fmt.Sprint(i), Tool: name, Arguments: arguments})
	}
	return r
}

func TestAThawedWorkerCanNeitherAppendNorStartATool(t *testing.T) {
	log, frozen, thaw := logtest.Open(t), make(chan struct{}), make(chan struct{})
	old := start(t, log, 0, func(context.Context, chat.Message) chat.Reply {
		close(frozen)
		<-thaw
		return calls(`notes_write {"document":"from the past"}`)
	})
	old.post("s", "go")
	<-frozen
	taken, finish := make(chan struct{}), make(chan struct{})
	next := start(t, log, 0, func(context.Context, chat.Message) chat.Reply {
		close(taken)
		<-finish
		return chat.Reply{Text: "Done."}
	})
	<-taken
	close(thaw)
	old.Stop(context.Background())
	close(finish)
	next.settled("s")
	if got := next.log("s", "type"); got != "session.created message.posted turn.started turn.resumed step.completed turn.completed" {
		t.Error(got)
	}
	if n, err := old.notes.Current(t.Context(), repo); err != nil || n.Revision != 0 {
		t.Error(n, err)
	}
}

func TestASessionThatCrashesItsWorkerFailsAlone(t *testing.T) {
	var tries atomic.Int64
	r := start(t, logtest.Open(t), 0, func(_ context.Context, last chat.Message) chat.Reply {
		if last.Text == "poison" {
			tries.Add(1)
			panic("poisoned")
		}
		return chat.Reply{Text: "Fine."}
	})
	r.post("bad", "poison")
	r.post("good", "hi")
	if f := r.settled("bad").LastFailure; f == nil || f.Kind != "internal" || tries.Load() != 3 {
		t.Errorf("%+v after %d tries", f, tries.Load())
	}
	r.post("bad", "hi")
	if r.settled("good").Text != "Fine." || r.settled("bad").Text != "Fine." {
		t.Error("a session did not carry on")
	}
}

func read(name string, f func() string) *registry.Op {
	return registry.Define(registry.Spec{Name: name, Level: access.Viewer, Tool: true, Hints: registry.Read},
		func(context.Context, *registry.Call, *struct{ registry.Repo }) (string, error) { return f(), nil })
}

func then(reply chat.Reply) replier {
	return func(_ context.Context, last chat.Message) chat.Reply {
		if last.Role == chat.User {
			return reply
		}
		return chat.Reply{Text: fmt.Sprint(len(last.Text) <= 64<<10)}
	}
}

func TestAdjacentReadsRunTogetherAndAnyOutcomeIsAResult(t *testing.T) {
	meet := make(chan string)
	r := start(t, logtest.Open(t), 0, then(calls("test_left", "test_right", "test_panic", `notes_write {"document":"x"}`, "notes_read", "test_huge")),
		read("test.left", func() string { return <-meet }),
		read("test.right", func() string { meet <- "met"; return "" }),
		read("test.panic", func() string { panic("no") }),
		read("test.huge", func() string { return strings.Repeat("\"😀\x00\xff", 600_000) }))
	r.post("s", "go")
	if p := r.settled("s"); p.Text != "true" {
		t.Errorf("%+v", p)
	}
	for path, want := range map[string]string{"payload.ok": "true true false true true true", "payload.result.revision": "1 1", "payload.result.truncated": "true"} {
		if got := r.log("s", path); got != want {
			t.Errorf("%s: %s", path, got)
		}
	}
}

func TestSessionsWaitForAWorkerAndTheWaitIsBounded(t *testing.T) {
	release := make(chan struct{})
	r := start(t, logtest.Open(t), 2, func(context.Context, chat.Message) chat.Reply {
		<-release
		return chat.Reply{Text: "Done."}
	})
	for _, id := range []string{"a", "b", "c", "d"} {
		r.post(id, "go")
	}
	if err := r.Admit("e"); !fault.HasCode(err, fault.CodeOverloaded) || r.Admit("d") != nil {
		t.Error(err)
	}
	close(release)
	for _, id := range []string{"a", "b", "c", "d"} {
		if r.settled(id).Text != "Done." {
			t.Errorf("%s did not run", id)
		}
	}
}

func TestAWaitingSessionKeepsNothingInMemory(t *testing.T) {
	r := start(t, logtest.Open(t), 0, then(calls("test_held")), read("test.held", func() string { return "" }))
	r.post("s", "go")
	if p := r.settled("s"); len(p.PendingApprovals) != 1 {
		t.Fatalf("%+v", p)
	}
	r.Stop(context.Background()) // returns only once no worker is left
	r.set.Sweep(t.Context())
	r.set.Sweep(t.Context())
	if n := r.Store.Cached(); n != 0 {
		t.Errorf("%d sessions are still in memory", n)
	}
}

func TestAnApprovedCallThatRanAndFailedIsNotStale(t *testing.T) {
	page := registry.Define(registry.Spec{Name: "test.held", Level: access.Operator, Tool: true, Outside: true},
		func(_ context.Context, c *registry.Call, _ *registry.Repo) (bool, error) {
			return false, cmp.Or[error](c.Proceed(event.Proposal{}), fault.Refused("the pager is off"))
		})
	r := start(t, logtest.Open(t), 4, func(_ context.Context, last chat.Message) chat.Reply {
		if last.Role == chat.Tool {
			return chat.Reply{Text: last.Text}
		}
		return calls("test.held {}")
	}, page)
	r.post("s", "go")
	id := r.settled("s").PendingApprovals[0].ID
	_, err := turn.Run(t.Context(), r.Engine, turn.Command[bool]{Session: "s", Intent: aggregate.Intent{Actor: event.Actor{Kind: event.Human, ID: "oncall"}},
		Decide: func(tx *turn.Tx) (event.Plan, error) {
			held, err := tx.State.Answerable(id, tx.Now)
			return held.Decide(session.ApprovalAnswered{ID: id, Decision: session.Approve}), err
		},
		Result: func(*turn.State) bool { return true }})
	if got := r.settled("s").Text; err != nil || got != `{"kind":"refusal","error":"the pager is off"}` {
		t.Fatal(got, err)
	}
}
