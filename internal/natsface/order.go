package natsface

import (
	"container/list"
	"sync"
)

// scope is the kind of thing that a call touches.
type scope int

const (
	everything scope = iota
	oneSession
	oneRepo
)

// target is what a call touches. Two calls are independent only if they have the
// same scope and different keys, since we cannot tell here which repository a session has.
type target struct {
	scope scope
	key   string
}

// job is a call that is waiting for its place in the order.
type job struct {
	target
	write bool
	// start must not block. A write then calls order.done.
	start func()

	next  *job          // behind it in its lane
	place *list.Element // in order.open, from when a write has a lane until it is done
}

// lane is the jobs on one target, from the write that is first. The jobs are linked by next.
type lane struct{ last *job }

// order starts each job once the earlier writes that it may depend on are done.
// A read holds nothing up. A job that waits has no goroutine.
type order struct {
	maxWrites int

	mu sync.Mutex
	// held starts with a write that must wait until the lanes are empty.
	held []*job
	// The lanes all have the same scope.
	scope scope
	lanes map[string]*lane
	// open is the writes in lanes, oldest first, and between them the reads that wait for all before them.
	open list.List
	// ready is the writes that are first in their lanes but over maxWrites.
	ready  []*job
	writes int
}

func newOrder(maxWrites int) *order { return &order{maxWrites: maxWrites, lanes: map[string]*lane{}} }

func (o *order) add(j *job) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.held = append(o.held, j)
	o.advance()
}

// done says that a write has taken effect or failed. A second call does nothing.
func (o *order) done(j *job) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if j.place == nil {
		return
	}
	o.open.Remove(j.place)
	o.writes--
	next := j.next
	for next != nil && !next.write {
		read := next
		next, read.next = read.next, nil
		read.start()
	}
	if j.place, j.next = nil, nil; next == nil {
		delete(o.lanes, j.key)
	} else {
		o.ready = append(o.ready, next)
	}
	for first := o.open.Front(); first != nil && !first.Value.(*job).write; first = o.open.Front() {
		o.open.Remove(first).(*job).start()
	}
	o.advance()
}

func (o *order) advance() {
	for len(o.held) > 0 && o.enter(o.held[0]) {
		pop(&o.held)
	}
	for ; len(o.ready) > 0 && o.writes < o.maxWrites; o.writes++ {
		pop(&o.ready).start()
	}
}

// enter finds the job a place behind what it depends on, unless it is a write of another scope.
func (o *order) enter(j *job) bool {
	if len(o.lanes) == 0 {
		o.scope = j.scope
	}
	if j.scope != o.scope {
		if !j.write {
			o.open.PushBack(j)
		}
		return !j.write
	}
	if j.write {
		j.place = o.open.PushBack(j)
	}
	switch l := o.lanes[j.key]; {
	case l != nil:
		l.last.next, l.last = j, j
	case j.write:
		o.lanes[j.key] = &lane{last: j}
		o.ready = append(o.ready, j)
	default:
		j.start()
	}
	return true
}

func pop(queue *[]*job) *job {
	j := (*queue)[0]
	(*queue)[0] = nil
	if *queue = (*queue)[1:]; len(*queue) == 0 {
		*queue = nil
	}
	return j
}
