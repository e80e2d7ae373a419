package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"orchestrator/internal/harness"
)

const (
	posters = 4
	// Sessions and repositories are changed this often, which keeps a long run's requests to the model small.
	postsPerSession, reportsPerRepo = 6, 10
	listenersPerRepo                = 2
	// attemptWait is short, so that a request is often repeated while its first attempt is still under way.
	attemptWait = 2 * time.Second
)

var errDown = errors.New("the daemon is down")

// ask makes one attempt at one daemon, as its admin.
func (r *rig) ask(ctx context.Context, daemon int, op string, in harness.In) (gjson.Result, error) {
	d := r.daemons[daemon].serving.Load()
	if d == nil {
		return gjson.Result{}, errDown
	}
	ctx, cancel := context.WithTimeout(ctx, 5*attemptWait)
	defer cancel()
	return d.Call(ctx, op, in)
}

// load is the clients, and their record of what they were told.
type load struct {
	rig            *rig
	seed           uint64
	names, streams atomic.Uint64
	acks, retries  atomic.Int64
	running        sync.WaitGroup
	stopping       chan struct{}

	mu    sync.Mutex
	told  Told
	repos []string
	// served has the seconds in which a write was acknowledged.
	served map[int64]bool
}

func (l *load) name(kind string) string { return fmt.Sprint(kind, "-", l.names.Add(1)) }

func (l *load) dice() *rand.Rand { return rand.New(rand.NewPCG(l.seed, l.streams.Add(1))) }

func (l *load) note(f func(*Told)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f(&l.told)
}

func (l *load) newRepo() string {
	repo := "https://example.com/faults/" + l.name("repo")
	l.mu.Lock()
	defer l.mu.Unlock()
	l.repos = append(l.repos, repo)
	return repo
}

func (l *load) start(ctx context.Context) {
	clients := []func(context.Context, *rand.Rand){l.reporter, l.answerer}
	for range posters {
		clients = append(clients, l.poster)
	}
	for _, client := range clients {
		dice := l.dice()
		l.running.Go(func() { client(ctx, dice) })
	}
}

// pause reports whether a client goes on.
func (l *load) pause(ctx context.Context, dice *rand.Rand, most time.Duration) bool {
	return !within(between(dice, 0, most), l.stopping) && ctx.Err() == nil
}

// write sends a request until it has a definite answer. One in ten is then sent again, as if the reply had been lost.
func (l *load) write(ctx context.Context, dice *rand.Rand, op string, in harness.In) (Outcome, gjson.Result) {
	key := l.name("key")
	first := l.insist(ctx, dice, op, in, key)
	switch {
	case first.Status == 0:
		return Outcome{}, first.Result
	case first.Status != http.StatusOK:
		return Outcome{Status: first.Status, Refusal: first.Raw}, first.Result
	}
	l.acks.Add(1)
	l.mu.Lock()
	l.served[time.Now().Unix()] = true
	l.mu.Unlock()
	if dice.IntN(10) == 0 {
		if again := l.insist(ctx, dice, op, in, key); again.Status != 0 && (again.Status != first.Status || again.Get("seq").Int() != first.Get("seq").Int()) {
			l.note(func(t *Told) {
				t.Changed = append(t.Changed, fmt.Sprintf("%s gave %s, and then %s", op, first.Raw, again.Raw))
			})
		}
	}
	return Outcome{Status: first.Status}, first.Result
}

func (l *load) insist(ctx context.Context, dice *rand.Rand, op string, in harness.In, key string) harness.Reply {
	for ctx.Err() == nil {
		if d := l.rig.daemons[dice.IntN(size)].serving.Load(); d != nil {
			ctx, cancel := context.WithTimeout(ctx, attemptWait)
			r, err := d.Do(ctx, op, in, "Authorization", l.rig.bearer, "Idempotency-Key", key)
			if cancel(); err == nil && r.Status < http.StatusInternalServerError && r.Status != http.StatusTooManyRequests {
				return r
			}
			l.retries.Add(1)
		}
		sleep(ctx, 20*time.Millisecond)
	}
	return harness.Reply{}
}

func (l *load) post(ctx context.Context, dice *rand.Rand, repo, session, text string) {
	outcome, reply := l.write(ctx, dice, "sessions.post", harness.In{"repo": repo, "session": session, "text": text})
	l.note(func(t *Told) { t.Posts = append(t.Posts, Post{outcome, session, text, reply.Get("seq").Int()}) })
	if outcome.acknowledged() {
		daemon := dice.IntN(size)
		l.running.Go(func() { l.readBack(ctx, daemon, session, reply.Get("seq").Int()) })
	}
}

// readBack asks one daemon about an event that any may have acknowledged. It may fail to answer, but not deny it.
func (l *load) readBack(ctx context.Context, daemon int, session string, seq int64) {
	got, err := l.rig.ask(ctx, daemon, "sessions.get", harness.In{"session": session})
	if err == nil && got.Get("seq").Int() < seq || got.Get("kind").Str == "not-found" {
		l.note(func(t *Told) {
			t.Changed = append(t.Changed, fmt.Sprintf("after event %d of %s was acknowledged, daemon%d said %s", seq, session, daemon, got.Raw))
		})
	}
}

func (l *load) poster(ctx context.Context, dice *rand.Rand) {
	asks := []string{"", ticketTool, freeTool, freeTool, heldTool, ticketTool + " " + freeTool + " " + heldTool}
	for repo := l.newRepo(); ; {
		sessions := []string{l.name("session"), l.name("session"), l.name("session")}
		for range postsPerSession * len(sessions) {
			if !l.pause(ctx, dice, 400*time.Millisecond) {
				return
			}
			l.post(ctx, dice, repo, pick(dice, sessions), l.name("message")+" "+pick(dice, asks)+".")
		}
	}
}

func (l *load) reporter(ctx context.Context, dice *rand.Rand) {
	for {
		repo := l.newRepo()
		var listeners []string
		for range listenersPerRepo {
			id := l.name("listener")
			if o, _ := l.write(ctx, dice, "sessions.create", harness.In{"repo": repo, "id": id, "wake": []string{"phase.failed"}}); o.acknowledged() {
				listeners = append(listeners, id)
			} else if o.refused() {
				l.note(func(t *Told) { t.Changed = append(t.Changed, "sessions.create of the new "+id+" gave "+o.Refusal) })
			}
		}
		for range reportsPerRepo {
			if !l.pause(ctx, dice, 600*time.Millisecond) {
				return
			}
			slug := l.name("build")
			outcome, _ := l.write(ctx, dice, "builds.report", harness.In{"repo": repo, "slug": slug, "type": "phase.failed",
				"payload": harness.In{"phase": "test", "error": "exit status 1"}})
			l.note(func(t *Told) { t.Reports = append(t.Reports, Report{outcome, slug, listeners}) })
		}
	}
}

// answerer approves, approves with other arguments, denies, leaves an approval to expire, or races two answers.
func (l *load) answerer(ctx context.Context, dice *rand.Rand) {
	const approve, edit, deny = "approve", "edit", "deny"
	plans := [][]string{{approve}, {approve, deny}, {deny}, {edit}, {}, {approve}, {approve, edit}}
	seen := map[string]bool{}
	for l.pause(ctx, dice, 300*time.Millisecond) {
		for _, held := range l.insist(ctx, dice, "approvals.list", harness.In{}, "").Get("approvals").Array() {
			id := held.Get("id").Str
			if seen[id] {
				continue
			}
			for _, how := range plans[len(seen)%len(plans)] {
				a := Answer{Approval: id, Decision: how, Reason: l.name("answer"), Title: held.Get("input.title").Str}
				in := harness.In{"id": id, "reason": a.Reason}
				if how == edit {
					a.Decision, a.Title = approve, l.name("edited")
					in["input"] = harness.In{"title": a.Title}
				}
				in["decision"] = a.Decision
				dice := l.dice()
				l.running.Go(func() {
					a.Outcome, _ = l.write(ctx, dice, "approvals.answer", in)
					l.note(func(t *Told) { t.Answers = append(t.Answers, a) })
				})
			}
			seen[id] = true
		}
	}
}

func pick[T any](dice *rand.Rand, from []T) T { return from[dice.IntN(len(from))] }

func between(dice *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(dice.Int64N(int64(most-least)))).Round(time.Millisecond)
}
