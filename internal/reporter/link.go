package reporter

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/builds"
	"orchestrator/internal/client"
	"orchestrator/internal/fault"
	"orchestrator/internal/render"
	"orchestrator/internal/repourl"
)

const (
	// How long the end of a run waits for a daemon that has never answered, and for one that has.
	strangerPatience = 2 * time.Second
	patience         = 10 * time.Second
	attemptTimeout   = 5 * time.Second
	// perMiB is added to those for each MiB of log.
	perMiB = time.Second

	maxLog = builds.MaxReport - 2<<20
	// smallLog gets through a proxy with the usual limit of 1 MiB.
	smallLog = 900 << 10
	// maxQueued is far more than the reports of a run, of which only pauses can repeat.
	maxQueued = 1024
)

type payload struct {
	Command  string `json:"command,omitzero"`
	Phase    string `json:"phase,omitzero"`
	Error    string `json:"error,omitzero"`
	ExitCode int    `json:"exitCode,omitzero"`
	Outcome  string `json:"outcome,omitzero"`
	Reason   string `json:"reason,omitzero"`
}

type report struct {
	kind    string
	payload payload
	log     *buildLog
	done    chan error
}

type buildLog struct {
	text  string
	total int64
}

func (l *buildLog) allowance() time.Duration {
	if l == nil {
		return 0
	}
	return time.Duration(len(l.text)>>20) * perMiB
}

// link is a run's contact with the daemon: reports go out in order and controls
// come in, and neither ever holds up the command.
type link struct {
	Options
	// controls has the type of each event that an operator adds.
	controls chan string

	queue   chan report
	reached atomic.Bool
	warning sync.Once
	stop    context.CancelFunc
	running sync.WaitGroup
}

func openLink(ctx context.Context, o Options) *link {
	if repo, err := repourl.Normalize(o.Repo); err == nil {
		o.Repo = repo // without any credentials that the URL had
	}
	l := &link{Options: o, controls: make(chan string), queue: make(chan report, maxQueued)}
	ctx, l.stop = context.WithCancel(ctx)
	l.running.Go(func() { l.deliver(ctx) })
	return l
}

func (l *link) close() {
	l.stop()
	l.running.Wait()
}

func (l *link) warn(err error) {
	l.warning.Do(func() {
		l.Log.Linef(render.Yellow, "orchestrator: warning: this build may go unreported: %s", err)
	})
}

// send queues a report. The channel gets the outcome, unless the link is closed first.
func (l *link) send(kind string, p payload, log *buildLog) <-chan error {
	r := report{kind, p, log, make(chan error, 1)}
	select {
	case l.queue <- r:
	default:
		r.done <- fault.Overloaded("too many reports are waiting")
	}
	return r.done
}

// patience is how much longer than now a report may take.
func (l *link) patience(log *buildLog) time.Duration {
	if l.reached.Load() {
		return patience + log.allowance()
	}
	return strangerPatience
}

func (l *link) deliver(ctx context.Context) {
	refusal, run := l.Unavailable, rand.Text()
	if refusal != nil {
		l.warn(refusal)
	}
	for n := 0; ; n++ {
		var r report
		select {
		case <-ctx.Done():
			return
		case r = <-l.queue:
		}
		if refusal != nil {
			r.done <- refusal
			continue
		}
		key := fmt.Sprintf("%s-%d", run, n)
		seq, err := l.report(ctx, r, key, maxLog)
		if r.log != nil && fault.HasCode(err, fault.CodeTooLarge) {
			seq, err = l.report(ctx, r, key+"-small", smallLog)
		}
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			if l.warn(err); n == 0 {
				refusal = err
			}
		case n == 0:
			// What was asked of an earlier build with this slug is not asked of this one.
			l.reached.Store(true)
			l.running.Go(func() { l.listen(ctx, seq) })
		}
		r.done <- err
	}
}

func (l *link) report(ctx context.Context, r report, key string, logLimit int) (seq int64, _ error) {
	input := client.Input{"repo": l.Repo, "slug": l.Slug, "type": r.kind, "payload": r.payload}
	if r.kind == builds.TypeCreated {
		input.With("commit", l.Commit).With("branch", l.Branch).With("url", l.URL)
	}
	if r.log != nil {
		input["artifacts"] = map[string]string{"log": fit(r.log.text, r.log.total, logLimit)}
	}
	body, err := json.Marshal(input, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return 0, err
	}
	err = client.Retry(ctx, func() error {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout+r.log.allowance())
		defer cancel()
		result, err := l.Client.Raw(attempt, "builds.report", body, client.Options{IdempotencyKey: key})
		// Once the daemon has answered, a failure is likely a restart, and worth no words unless it lasts.
		if seq = gjson.GetBytes(result, "seq").Int(); err != nil && ctx.Err() == nil && !l.reached.Load() {
			l.warn(err)
		}
		return err
	})
	return seq, err
}

func (l *link) listen(ctx context.Context, cursor int64) {
	for ctx.Err() == nil {
		var page client.Result[builds.EventsResult]
		asked := time.Now()
		err := client.Retry(ctx, func() (err error) {
			page, err = client.Call[builds.EventsResult](ctx, l.Client, "builds.events", client.Input{"repo": l.Repo, "slug": l.Slug, "cursor": cursor, "waitSeconds": 30})
			return err
		})
		if err != nil {
			if ctx.Err() == nil {
				l.warn(err)
			}
			return
		}
		cursor = page.Value.Cursor
		for _, e := range page.Value.Events {
			select {
			case l.controls <- gjson.GetBytes(e, "type").Str:
			case <-ctx.Done():
			}
		}
		if len(page.Value.Events) == 0 { // a draining daemon ends each wait at once
			select {
			case <-time.After(time.Until(asked.Add(100 * time.Millisecond))):
			case <-ctx.Done():
			}
		}
	}
}
