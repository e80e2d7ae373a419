package turn

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"orchestrator/internal/access"
	"orchestrator/internal/chat"
	"orchestrator/internal/conversation"
	"orchestrator/internal/event"
	"orchestrator/internal/model"
	"orchestrator/internal/modelerr"
	"orchestrator/internal/session"
)

var (
	errPanic  = errors.New("panic")
	errFenced = errors.New("another worker has taken the turn")
)

// worker carries one session until it has nothing due.
type worker struct {
	e         *Engine
	id        string
	cause     session.Cause // why it would take a running turn over
	ctx       context.Context
	interrupt context.CancelFunc
	done      chan struct{}
	// leaving lets a new worker start before this one's goroutine has ended. It
	// is set under the session's lock and Engine.mu, with the worker's last commit.
	leaving bool
	// calling is set, under Engine.mu, while to interrupt the worker could leave a tool's outcome unknown.
	calling bool
	// overflows counts the requests in a row that the provider found too long; overflowed is set until the next compaction.
	overflows  int
	overflowed *modelerr.Error
	// tried are the model calls that no event records yet.
	tried []chat.Attempt

	task
}

// task is the work that a commit left due, with a copy of what it needs, since
// it is done outside the session's lock.
type task struct {
	work  session.Work
	epoch int64
	turn  string
	pin   session.Pin

	repo    string
	agent   event.Actor
	ceiling access.Level

	calls []session.Call
	// inDoubt says that an earlier worker started the first call.
	inDoubt bool

	request model.Request
	through int64
	build   string
	// compaction, if set, comes before the request.
	compaction *conversation.Compaction
}

func (w *worker) run() {
	var err error
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %v\n%s", errPanic, r, debug.Stack())
		}
		w.e.release(w, err)
	}()
	defer w.e.Store.Hold(w.id)()
	err = w.loop()
}

func (w *worker) loop() error {
	if w.work == session.Rest { // dispatched from the backlog, not handed a task
		if err := w.commit(w.ctx, func(tx *Tx) (task, error) { return w.takeUp(tx, tx.Seq()), nil }); err != nil {
			return err
		}
	}
	for w.work != session.Rest {
		outcome, err := w.perform()
		if err != nil {
			return err
		}
		// What has happened is recorded even if the worker has been interrupted since.
		err = w.commit(context.WithoutCancel(w.ctx), func(tx *Tx) (task, error) {
			if t := tx.State.Turn; t == nil || t.Epoch != w.epoch {
				return task{}, errFenced
			}
			events := outcome(&tx.State.State)
			if !w.goesOn() {
				emit(tx, event.Daemon, slices.DeleteFunc(events, isStart))
				return task{}, nil
			}
			emit(tx, event.Daemon, events)
			return w.advance(tx), nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) interrupted() bool { return w.ctx.Err() != nil }

func (w *worker) traced() context.Context {
	if w.e.Traced == nil {
		return w.ctx
	}
	return w.e.Traced(w.ctx, w.id)
}

// goesOn reports whether the worker may start more work, and if so keeps a hand-over from interrupting it until advance.
func (w *worker) goesOn() bool {
	w.e.mu.Lock()
	defer w.e.mu.Unlock()
	w.calling = true
	return !w.interrupted() && w.e.handingOver == nil
}

func isStart(p event.Payload) bool {
	_, ok := p.(*session.ToolStarted)
	return ok
}

// outcome turns finished work into events, under the session's lock.
type outcome func(*session.State) []event.Payload

func record(events ...event.Payload) outcome {
	return func(*session.State) []event.Payload { return slices.Clone(events) }
}

func (w *worker) perform() (outcome, error) {
	switch w.work {
	case session.CallModel:
		if w.compaction != nil {
			return w.compact()
		}
		return w.step()
	case session.RunCall:
		if err := w.confirm(); err != nil {
			return nil, err
		}
		result, err := w.execute(w.calls[0])
		if err != nil {
			return nil, err
		}
		return record(result), nil
	default:
		events, err := w.assess(w.calls)
		return record(events...), err
	}
}

func (w *worker) commit(ctx context.Context, decide func(*Tx) (task, error)) error {
	var next task
	err := w.e.Store.Update(ctx, w.id, func(tx *Tx) (err error) {
		next, err = decide(tx)
		return err
	})
	w.task = next
	return err
}

// takeUp starts this worker on the session. A turn that was already running at
// seq before has lost its worker, and gets a new epoch to shut that one out.
func (w *worker) takeUp(tx *Tx, before int64) task {
	inDoubt := ""
	if t := tx.State.Turn; t != nil && t.Suspended == nil && t.Epoch <= before && !tx.State.Hold.Work {
		if len(t.Calls) > 0 && t.Calls[0].Started {
			inDoubt = t.Calls[0].Key
		}
		emit(tx, event.Daemon, tx.State.TakeOver(w.cause))
	}
	next := w.advance(tx)
	next.inDoubt = next.work == session.RunCall && next.calls[0].Key == inDoubt
	return next
}

// advance emits all that follows from the state alone, and returns the work that is then due.
func (w *worker) advance(tx *Tx) task {
	s, world := tx.State, w.e.World(w.ctx, tx)
	var work session.Work
	for {
		var events []event.Payload
		before := tx.Seq()
		events, work = s.Next(world)
		if emit(tx, event.Daemon, events); tx.Seq() == before {
			break
		}
	}
	w.e.mu.Lock()
	w.leaving, w.calling = work == session.Rest, work == session.RunCall
	if w.e.handingOver != nil && !w.calling {
		w.interrupt()
	}
	w.e.mu.Unlock()
	if work == session.Rest {
		return task{}
	}
	t := task{work: work, epoch: s.Turn.Epoch, turn: s.Turn.Turn, pin: s.Turn.Pin,
		repo: s.Repo, agent: s.Agent(), ceiling: s.Access, calls: slices.Clone(s.Turn.Calls), through: s.Seq, build: s.Turn.Trigger.Build}
	if work == session.CallModel {
		t.request = s.request()
		room := conversation.Room{Window: w.e.Window(t.pin.Model), Fixed: int(t.pin.Skill.Size + t.pin.Tools.Size), Overflowed: w.overflowed != nil}
		t.compaction = s.Talk.Compaction(room, s.Seq, t.request.Tail)
	}
	return t
}
