package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

// A line carries one call, of any length and size, as small questions that are each safe to repeat.
// The daemon that is called names the line, and runs nothing on one that it does not know. So a call runs at most once.
const (
	// pieceBytes fits a standard max_payload, in base64 too.
	pieceBytes = 512 << 10
	// maxLines and maxCallBytes bound what a daemon holds for others.
	maxLines     = 1024
	maxCallBytes = 16 << 20
	// comeBack is how long a daemon may be away, as for a restart, before it counts as gone.
	comeBack   = 5 * time.Second
	retryEvery = 50 * time.Millisecond
	// hangUpAfter ends a call whose caller has gone silent.
	hangUpAfter = 2 * comeBack
)

var (
	// ErrGone means that the other daemon has left the roster, or has long given no answer.
	ErrGone = errors.New("the daemon is gone")
	// ErrCutOff means that the other daemon is there, but has dropped the call, which may have run.
	ErrCutOff = errors.New("the daemon dropped the call")
	// ErrBusy means that the other daemon takes no more calls for now.
	ErrBusy = errors.New("the daemon has too many calls")
)

// piece is a question on a line, or its answer. One with no Line opens a line.
type piece struct {
	// Line is left out of the answer if there is no such line.
	Line string `json:"line,omitzero"`
	// Data is the bytes from At on, of Size in all.
	At   int    `json:"at,omitzero"`
	Size int    `json:"size,omitzero"`
	Data []byte `json:"data,omitzero"`
	// Heard is how much of the result the caller has.
	Heard int `json:"heard,omitzero"`
	// Done says that the call has ended or, from the caller, that it is to end.
	Done bool `json:"done,omitzero"`
}

func cut(data []byte, at int) []byte { return data[min(at, len(data)):min(at+pieceBytes, len(data))] }

// Line is a way to make one call to another daemon.
type Line struct {
	node              *Node
	daemon, topic, id string
}

// Dial opens a line to a daemon that answers the topic's calls. Nothing runs there yet.
func (n *Node) Dial(ctx context.Context, daemon, topic string) (*Line, error) {
	l := &Line{node: n, daemon: daemon, topic: topic}
	opened, err := l.exchange(ctx, piece{})
	if l.id = opened.Line; err == nil && l.id == "" {
		err = ErrBusy
	}
	return l, err
}

// Call returns the result, however long that takes.
func (l *Line) Call(ctx context.Context, question []byte) (result []byte, _ error) {
	for sent := 0; ; {
		p := piece{Line: l.id, At: sent, Size: len(question), Data: cut(question, sent), Heard: len(result)}
		answer, err := l.exchange(ctx, p)
		if err != nil {
			return nil, err
		} else if answer.Line == "" {
			return nil, ErrCutOff
		}
		if sent, result = sent+len(p.Data), append(result, answer.Data...); answer.Done && len(result) == answer.Size {
			return result, nil
		}
	}
}

// Close ends the line, and cancels its call if that is still running.
func (l *Line) Close() {
	p, _ := json.Marshal(piece{Line: l.id, Done: true})      // it has no text of anyone's
	_ = l.node.conn.Publish(subjectOf(l.daemon, l.topic), p) // or else the silence ends it
}

func (l *Line) exchange(ctx context.Context, p piece) (answer piece, _ error) {
	n := l.node
	question, err := json.Marshal(p)
	if err != nil {
		return answer, err
	}
	for since := time.Now(); ; {
		if data, err := n.ask(ctx, l.daemon, l.topic, question); err == nil {
			return answer, json.Unmarshal(data, &answer)
		}
		if !n.Leased() { // the silence may be this daemon's own
			if err := n.Fence(ctx); err != nil {
				return answer, err
			}
			since = time.Now()
		}
		if _, there := n.Roster()[l.daemon]; !there && time.Since(since) > comeBack || time.Since(since) > patience {
			return answer, ErrGone
		}
		select {
		case <-time.After(retryEvery):
		case <-ctx.Done():
			return answer, ctx.Err()
		}
	}
}

// switchboard has the lines that others have open to this daemon, on one topic.
type switchboard struct {
	ctx     context.Context
	run     func(context.Context, []byte) []byte
	running sync.WaitGroup

	mu    sync.Mutex
	calls map[string]*call
}

type call struct {
	ctx      context.Context
	hangUp   context.CancelFunc
	silence  *time.Timer
	question []byte
	started  bool
	done     chan struct{} // closed once result is set
	result   []byte
}

// Answer runs the calls that come by the topic's lines, until ctx ends and they have been cancelled.
func (n *Node) Answer(ctx context.Context, topic string, run func(ctx context.Context, question []byte) []byte) {
	s := &switchboard{ctx: ctx, run: run, calls: map[string]*call{}}
	n.Serve(topic, s.hear)
	<-ctx.Done()
	s.mu.Lock() // no call starts after this
	clear(s.calls)
	s.mu.Unlock()
	s.running.Wait()
}

func (s *switchboard) hear(ctx context.Context, data []byte) ([]byte, error) {
	var p piece
	if err := json.Unmarshal(data, &p); err != nil {
		return nil, err
	}
	id, c, whole := s.take(p)
	answer := piece{Line: id}
	if whole {
		select {
		case <-c.done:
			answer.Done, answer.Size, answer.Data = true, len(c.result), cut(c.result, p.Heard)
		case <-time.After(askWait / 2):
		case <-ctx.Done():
		}
		if c.ctx.Err() != nil { // its result is only that it was cancelled
			answer = piece{}
		}
	}
	if err := s.ctx.Err(); err != nil { // the caller asks again, and so learns whether this daemon comes back
		return nil, err
	}
	return json.Marshal(answer)
}

// take adds a piece to its line, and starts the call once the question is whole.
func (s *switchboard) take(p piece) (id string, c *call, whole bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch c = s.calls[p.Line]; {
	case s.ctx.Err() != nil:
		return "", nil, false
	case p.Line == "" && len(s.calls) < maxLines:
		return s.open(), nil, false
	case c == nil:
		return "", nil, false
	case p.Done || p.Size > maxCallBytes:
		c.silence.Reset(0)
		return "", nil, false
	}
	if c.silence.Reset(hangUpAfter); p.At == len(c.question) {
		c.question = append(c.question, p.Data...)
	}
	if !c.started && len(c.question) == p.Size {
		c.started = true
		question := c.question
		s.running.Go(func() {
			defer close(c.done)
			c.result = s.run(c.ctx, question)
		})
	}
	return p.Line, c, c.started
}

func (s *switchboard) open() string {
	id, c := rand.Text(), &call{done: make(chan struct{})}
	c.ctx, c.hangUp = context.WithCancel(s.ctx)
	c.silence = time.AfterFunc(hangUpAfter, func() {
		c.hangUp()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.calls, id)
	})
	s.calls[id] = c
	return id
}
