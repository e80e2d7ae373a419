// Package demo plays the product's story with real processes, in a temporary directory.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"

	"orchestrator/internal/builds"
	"orchestrator/internal/client"
	"orchestrator/internal/config"
	"orchestrator/internal/fault"
	"orchestrator/internal/prompt"
	"orchestrator/internal/render"
	"orchestrator/internal/session"
	"orchestrator/internal/sessions"
)

const (
	sessionID = "oncall"
	slug      = "nightly"

	// stepTimeout leaves room for a slow local model.
	stepTimeout  = 5 * time.Minute
	maxApprovals = 5

	notes = "A failed build holds our only CI runner until it is aborted. When a test really fails, read the log, file one ticket in triage, and then abort the build."
)

// Options say how to play.
type Options struct {
	// Program is this binary's path.
	Program string
	// Config gives the model, if it has one.
	Config *config.Config
	Out    *render.Writer
	// In is who to ask. If it is nil, every approval is granted.
	In *prompt.Reader
	// Pause is the time to read each part.
	Pause time.Duration
}

type story struct {
	Options
	*stage
	part          int
	agent         string // the session that took the failure
	daemon, build *child
	stream        *client.Stream
	transcript    *render.Transcript
	tally         tally
	rest          client.Outcome // where the turn last came to rest
	approved      bool
}

// Play returns the final counts, and an error unless they are right. It leaves no process or file behind.
func Play(ctx context.Context, o Options) (counts Counts, err error) {
	s := &story{Options: o, tally: tally{tickets: map[string]bool{}, aborts: map[string]bool{}, held: map[string]string{}}}
	if s.stage, err = newStage(o.Program); err != nil {
		return counts, err
	}
	defer func() { err = cmp.Or(err, s.close()) }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, part := range []func(context.Context) error{s.open, s.failBuild, s.investigate, s.crash, s.decide} {
		if err := part(ctx); err != nil {
			return counts, err
		}
	}
	return s.verify(ctx)
}

func (s *story) heading(ctx context.Context, title string) {
	if s.part++; s.part > 1 {
		select {
		case <-ctx.Done():
		case <-time.After(s.Pause):
		}
	}
	s.Out.Linef(render.Bold, "\n%d. %s", s.part, title)
}

func (s *story) say(format string, args ...any) { s.Out.Linef(render.Plain, format, args...) }

// run shows a command as if typed, and starts it.
func (s *story) run(args ...string) (*child, error) {
	s.Out.Linef(render.Cyan, "$ orchestrator %s", strings.Join(args, " "))
	return s.start(args...)
}

func (s *story) introduceModel() {
	if name := s.Config.Model.Name; name != "" {
		s.say("The model is yours: %s.", name)
	} else {
		s.say("No model is configured, so a scripted stand-in plays that part.")
	}
}

func (s *story) open(ctx context.Context) (err error) {
	s.say("orchestrator is an agent that stays on call for your builds. This demo runs in a\ntemporary directory, with a real repository, a real daemon and a real crash.")
	s.introduceModel()
	if err := cmp.Or(s.makeRepo(ctx), s.configure(s.Config, script, map[string]any{})); err != nil {
		return err
	}
	s.heading(ctx, "Start the daemon in a repository that has a bug")
	s.Out.Linef(render.Cyan, "$ orchestrator serve")
	if s.daemon, err = s.serve(ctx); err != nil {
		return err
	}
	s.say("It is up (pid %d). Its session %s sleeps until a build needs attention.", s.daemon.Pid(), sessionID)
	_, err = s.call(ctx, "notes.write", client.Input{"document": notes})
	return err
}

// followChild waits for the session that the failure is handed to, and reads it from its start.
func (s *story) followChild(ctx context.Context) error {
	for s.agent == "" {
		children, err := s.call(ctx, "sessions.list", client.Input{"parent": sessionID})
		if err != nil {
			return err
		}
		if s.agent = children.Get("sessions.0.id").Str; s.agent == "" {
			time.Sleep(20 * time.Millisecond)
		}
	}
	child, err := s.client.Session(ctx, s.agent)
	if err != nil {
		return err
	}
	s.transcript = render.NewTranscript(s.Out, s.Out, child.Value)
	s.stream, err = s.client.Follow(ctx, client.Follow{Session: s.agent, Live: true, Patience: client.Patience{Limit: 20 * time.Second}})
	return err
}

// watch runs f, which reads the session's stream, and gives up if the child that it needs ends or it takes too long.
func (s *story) watch(ctx context.Context, needs *child, f func() error) error {
	return needs.while(ctx, func(ctx context.Context) error {
		done := make(chan error, 1)
		go func() { done <- f() }() // the stream ends with the story
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return fmt.Errorf("wait for the agent: %w", ctx.Err())
		}
	})
}

func (s *story) failBuild(ctx context.Context) (err error) {
	s.heading(ctx, "A build fails")
	if s.build, err = s.run("run", "--slug", slug, "--phase", "test", "--hold", "24h", "--", "sh", "test.sh"); err != nil {
		return err
	}
	if err = s.watch(ctx, s.build, func() error { return s.followChild(ctx) }); err == nil {
		tests, _, _ := strings.Cut(s.build.output(), "orchestrator:") // its own note may not be out yet
		s.Out.Block(render.Plain, "│ ", tests)
		s.say("`run` has reported the failure with its log, and is holding the build open.")
	}
	return err
}

func (s *story) investigate(ctx context.Context) error {
	s.heading(ctx, "The failure wakes the agent")
	s.say("Its cause is new, so it gets a session of its own, %s.", s.agent)
	return s.settle(ctx, true)
}

// settle follows the turn until it ends or waits for a person.
func (s *story) settle(ctx context.Context, show bool) error {
	err := s.watch(ctx, s.daemon, func() (err error) {
		from := sessions.Receipt{Seq: s.stream.Cursor(), Progress: session.Progress{Status: session.Running}}
		if !show { // it may have stopped already, with no event to say so
			from.Status = session.Idle
		}
		s.rest, err = s.stream.Settle(from, false, func(item client.Item) {
			if s.tally.note(item); show {
				s.transcript.Show(item.Event, item.Live)
			}
		})
		return err
	})
	return cmp.Or(err, turnError(s.rest.LastFailure))
}

func turnError(f *session.TurnFailed) error {
	if f == nil {
		return nil
	}
	return fmt.Errorf("the agent's turn failed (%s): %s\n`orchestrator doctor` tests the model, and `orchestrator demo --stand-in` plays without it", f.Kind, f.Error)
}

func (s *story) crash(ctx context.Context) (err error) {
	held := s.rest.PendingApprovals
	if len(held) > 0 {
		s.say("That call needs a person's approval, so the turn waits. It could wait for days.")
	} else {
		s.say("This time the model asked for nothing that needs a person's approval.")
	}
	s.heading(ctx, "The daemon is killed, with no chance to save anything")
	s.Out.Linef(render.Cyan, "$ kill -KILL %d", s.daemon.Pid())
	s.daemon.Signal(syscall.SIGKILL)
	<-s.daemon.Exited
	s.Out.Linef(render.Cyan, "$ orchestrator serve")
	if s.daemon, err = s.serve(ctx); err != nil {
		return err
	}
	after, err := s.client.Session(ctx, s.agent)
	if err != nil {
		return err
	}
	if after.Value.Seq < s.stream.Cursor() || len(after.Value.PendingApprovals) != len(held) {
		return errors.New("the restarted daemon does not have the session as it was")
	}
	s.say("A new daemon is up (pid %d). It has read back all %d events of the session,\nwhich is still %s.", s.daemon.Pid(), after.Value.Seq, string(after.Value.Status))
	return s.showConsole(ctx, "answer too")
}

func (s *story) decide(ctx context.Context) error {
	for n := 0; n < maxApprovals && len(s.rest.PendingApprovals) > 0; n++ {
		held := s.rest.PendingApprovals[0]
		s.heading(ctx, "A person decides")
		held.Repo = "" // a temporary path
		s.Out.Approval(held, time.Now())
		verb, err := s.askHereOrThere(ctx, held.ID)
		if err != nil {
			return err
		}
		if verb == "" {
			s.say("It was settled in the console.")
			if err := s.settle(ctx, true); err != nil {
				return err
			}
			s.approved = s.tally.expected().AbortRequests > 0
			continue
		}
		s.approved = verb == "approve"
		answer, err := s.run(verb, held.ID)
		if err != nil {
			return err
		}
		code, err := answer.wait(ctx)
		if err != nil {
			return err
		}
		s.Out.Block(render.Plain, "│ ", answer.output())
		if code != 0 {
			return fmt.Errorf("`%s` exited with status %d", answer.name, code)
		}
		if err := s.settle(ctx, false); err != nil {
			return err
		}
	}
	return nil
}

func (s *story) ask(ctx context.Context) (verb string, _ error) {
	if s.In == nil {
		s.Out.Linef(render.Bold, "Approve? yes, because of --yes")
		return "approve", nil
	}
	for {
		switch reply, err := s.In.Ask(ctx, s.Out, "Approve? [y/n]"); {
		case errors.Is(err, io.EOF):
			return "", fault.Invalid("there is nobody to ask, so nothing was approved; run `orchestrator demo --yes` to approve without a question")
		case err != nil:
			return "", err
		case reply == prompt.Yes:
			return "approve", nil
		case reply == prompt.No:
			return "deny", nil
		}
	}
}

func (s *story) verify(ctx context.Context) (got Counts, _ error) {
	want := s.tally.expected()
	if s.scripted { // what it does is known beforehand
		if want = (Counts{1, 0, builds.Done}); s.approved {
			want = Counts{1, 1, builds.Aborted}
		}
	}
	if want.AbortRequests == 0 {
		s.say("Nothing aborted the build, so the demo ends its hold.")
		s.build.Signal(syscall.SIGTERM)
	}
	code, err := s.build.wait(ctx)
	if err != nil {
		return got, err
	}
	if want.AbortRequests > 0 {
		s.say("`run` found the new daemon, obeyed the abort, and exited with the test's status, %d.", code)
	}
	if got, err = s.count(ctx); err != nil {
		return got, err
	}
	s.heading(ctx, "Read back what the daemon holds")
	s.Out.Fields("  ", [][2]string{{"Tickets", fmt.Sprint(got.Tickets)}, {"Abort requests", fmt.Sprint(got.AbortRequests)}, {"Build status", string(got.BuildStatus)}}...)
	if got != want {
		return got, fmt.Errorf("the counts are wrong: there should be %v", want)
	}
	s.Out.Linef(render.Green, "Nothing was lost in the crash, and nothing happened twice.")
	s.say("\nTo try it on a repository of yours: `orchestrator init`, then `orchestrator serve`.")
	return got, nil
}
