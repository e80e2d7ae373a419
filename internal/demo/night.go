package demo

import (
	"cmp"
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"orchestrator/internal/builds"
	"orchestrator/internal/client"
	"orchestrator/internal/prompt"
	"orchestrator/internal/render"
	"orchestrator/internal/session"
	"orchestrator/internal/sessions"
)

const (
	flakyFailures = 40
	hookVariable  = "ORCHESTRATOR_DEMO_WEBHOOK"

	nightNotes = "Nobody is awake at night. For each cause of failure, read the log and file one ticket in triage. Leave the builds alone."
	digestText = "Write the morning digest from failures_list: how many failures, how many from flakes, and what is really broken. Name each ticket."
)

// Night is what a night came to.
type Night struct {
	Failures int `json:"failures"`
	Tickets  int `json:"tickets"`
	// Messages are all that the operator was sent.
	Messages     []string `json:"messages"`
	ModelCalls   int      `json:"modelCalls"`
	InputTokens  int64    `json:"inputTokens"`
	OutputTokens int64    `json:"outputTokens"`
}

type night struct {
	story
	Night
	inbox inbox
}

// inbox stands in for a chat channel.
type inbox struct {
	mu       sync.Mutex
	messages []string
}

func (b *inbox) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(io.LimitReader(r.Body, 64<<10)) // a part shows as an empty message
	b.mu.Lock()
	defer b.mu.Unlock()
	b.messages = append(b.messages, html.UnescapeString(gjson.GetBytes(body, "text").Str))
}

func (b *inbox) read() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.messages)
}

// PlayNight reports a night's failures to a real daemon, and shows the morning after. It leaves no process or file behind.
func PlayNight(ctx context.Context, o Options) (_ Night, err error) {
	n := &night{story: story{Options: o}}
	if n.stage, err = newStage(o.Program); err != nil {
		return Night{}, err
	}
	defer func() { err = cmp.Or(err, n.close()) }()
	for _, part := range []func(context.Context) error{n.evening, n.failAll, n.morning, n.bill, n.linger} {
		if err := part(ctx); err != nil {
			return n.Night, err
		}
	}
	return n.Night, nil
}

func (n *night) evening(ctx context.Context) error {
	n.say("A night on call, sped up. The daemon is real; the builds and their logs are made up,\nand a local webhook plays your chat channel.")
	n.introduceModel()
	hook, err := n.listen(&n.inbox)
	if err != nil {
		return err
	}
	n.env = append(n.env, hookVariable+"="+hook)
	if err := cmp.Or(n.makeRepo(ctx), n.configure(n.Config, nightScript, map[string]any{"notify": []map[string]string{{"url_env": hookVariable}}})); err != nil {
		return err
	}
	n.heading(ctx, "Evening: start the daemon")
	n.Out.Linef(render.Cyan, "$ orchestrator serve")
	if n.daemon, err = n.serve(ctx); err != nil {
		return err
	}
	n.say("It is up (pid %d).", n.daemon.Pid())
	if _, err = n.call(ctx, "notes.write", client.Input{"document": nightNotes}); err != nil {
		return err
	}
	return n.showConsole(ctx, "watch the failures become tickets")
}

// linger keeps the console up for someone at a terminal, since the night is over in seconds.
func (n *night) linger(ctx context.Context) error {
	if n.In == nil || n.Pause == 0 {
		return nil
	}
	n.heading(ctx, "Look around")
	if err := n.showConsole(ctx, "read the failures, tickets and sessions"); err != nil {
		return err
	}
	for {
		if reply, err := n.In.Ask(ctx, n.Out, "End the demo? [y]"); err != nil || reply == prompt.Yes {
			return ctx.Err() // the end of the input is as good as a yes
		}
	}
}

func (n *night) failAll(ctx context.Context) error {
	n.heading(ctx, "Night: builds fail")
	causes := 0
	for i := range flakyFailures + 1 {
		job := flakes[i%7%len(flakes)]
		if i == flakyFailures {
			job = broken
		}
		if err := n.runJob(job, i, func(report client.Input) error {
			_, err := n.call(ctx, "builds.report", report)
			return err
		}); err != nil {
			return err
		}
		n.Failures++
		all, err := n.quiet(ctx)
		if err != nil {
			return err
		}
		if children := len(all) - 1; children > causes {
			causes = children
			n.say("Failure %2d has a new cause, and wakes the agent: %s", n.Failures, all[0].Title)
		}
	}
	n.say("The other %d repeat a cause that is known.", n.Failures-causes)
	return nil
}

// runJob fails a job on a new commit. Unless it is the broken one, a rerun then passes.
func (n *night) runJob(j job, i int, report func(client.Input) error) error {
	_, err := n.git("commit", "--allow-empty", "-m", fmt.Sprint("Change ", i+1))
	commit, headErr := n.git("rev-parse", "HEAD")
	err = cmp.Or(err, headErr)
	send := func(slug, kind string, payload, artifacts map[string]string) {
		if err == nil {
			err = report(client.Input{"slug": slug, "type": kind, "payload": payload, "artifacts": artifacts, "commit": commit, "branch": "main"})
		}
	}
	slug := fmt.Sprint(j.phase, "-", 1200+i)
	send(slug, builds.TypePhaseFailed, map[string]string{"phase": j.phase, "error": "exit status 1"}, map[string]string{"log": j.logOf(i)})
	send(slug, builds.TypeCompleted, map[string]string{"outcome": "failed"}, nil)
	if j != broken {
		send(slug+"-rerun", builds.TypePhaseCompleted, map[string]string{"phase": j.phase}, nil)
		send(slug+"-rerun", builds.TypeCompleted, map[string]string{"outcome": "succeeded"}, nil)
	}
	return err
}

// quiet waits until no session is running, and returns them all, newest first.
func (n *night) quiet(ctx context.Context) (all []sessions.Entry, _ error) {
	err := n.daemon.while(ctx, func(ctx context.Context) error {
		for {
			list, err := client.Call[sessions.List](ctx, n.client, "sessions.list", client.Input{})
			if err != nil {
				return err
			}
			all = list.Value.Sessions
			i := slices.IndexFunc(all, func(s sessions.Entry) bool { return s.Status == session.Running })
			if i < 0 {
				return nil
			}
			if err := n.await(ctx, all[i].ID); err != nil {
				return err
			}
		}
	})
	return all, err
}

func (n *night) await(ctx context.Context, id string) error {
	s, err := client.Call[session.View](ctx, n.client, "sessions.get", client.Input{"session": id, "waitSeconds": 300})
	return cmp.Or(err, turnError(s.Value.LastFailure))
}

func (n *night) morning(ctx context.Context) error {
	n.heading(ctx, "Morning: what you wake to")
	n.say("A digest is scheduled for 08:00. The demo posts it now.")
	before := len(n.inbox.read())
	digest := session.Schedule{Name: "digest", Cron: "0 8 * * *", Text: digestText}
	if _, err := client.Call[struct{}](ctx, n.client, "sessions.schedule",
		client.Input{"session": sessionID, "schedules": []session.Schedule{digest}, "postNow": digest.Name}); err != nil {
		return err
	}
	if err := n.daemon.while(ctx, func(ctx context.Context) (err error) {
		for err = n.await(ctx, sessionID); err == nil && len(n.inbox.read()) == before; err = ctx.Err() {
			time.Sleep(20 * time.Millisecond)
		}
		return err
	}); err != nil {
		return err
	}
	n.Messages = n.inbox.read()
	for _, message := range n.Messages {
		n.Out.Blank()
		n.Out.Block(render.Green, "  ", message)
	}
	return nil
}

func (n *night) bill(ctx context.Context) error {
	n.heading(ctx, "The tickets, and the bill")
	tickets, err := n.tickets(ctx)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, t := range tickets {
		rows = append(rows, []string{t.Get("id").Str, t.Get("occurrenceCount").String(), t.Get("title").Str})
	}
	n.Tickets = len(tickets)
	n.Out.Table([]string{"TICKET", "SEEN", "TITLE"}, rows)
	all, err := n.quiet(ctx)
	if err != nil {
		return err
	}
	for _, s := range all {
		n.ModelCalls, n.InputTokens, n.OutputTokens = n.ModelCalls+s.Usage.Steps, n.InputTokens+s.Usage.InputTokens, n.OutputTokens+s.Usage.OutputTokens
	}
	tokens := fmt.Sprintf("%d in, %d out", n.InputTokens, n.OutputTokens)
	if n.scripted {
		tokens += " (the stand-in counts one for every four bytes)"
	}
	n.Out.Blank()
	n.Out.Fields("", [][2]string{{"Failures", fmt.Sprint(n.Failures)}, {"Tickets", fmt.Sprint(n.Tickets)}, {"Messages", fmt.Sprint(len(n.Messages))},
		{"Model calls", fmt.Sprint(n.ModelCalls)}, {"Tokens", tokens}}...)
	if causes := len(flakes) + 1; n.Tickets > causes || n.scripted && (n.Tickets != causes || len(n.Messages) != 1) {
		return fmt.Errorf("the counts are wrong: there should be %d tickets and one message", causes)
	}
	return nil
}
