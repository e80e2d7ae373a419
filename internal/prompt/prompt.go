// Package prompt reads lines from a person, and tells an answer to a question
// from whatever was typed before the question was on the screen.
package prompt

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"orchestrator/internal/render"
)

const (
	maxLine = 1 << 20
	// settle is a pause long enough that a pasted text has all arrived.
	settle = 50 * time.Millisecond
)

// Reader is for one goroutine. Its own goroutine lasts until the input ends, since a read of stdin cannot be cancelled.
type Reader struct {
	// Terminal says that a person is typing.
	Terminal bool

	lines chan string
	err   error // set before lines is closed
	ahead []string
}

// New starts reading.
func New(in io.Reader) *Reader {
	r := &Reader{Terminal: render.IsTerminal(in), lines: make(chan string)}
	go func() {
		defer close(r.lines)
		scanner := bufio.NewScanner(in)
		scanner.Buffer(nil, maxLine)
		for scanner.Scan() {
			r.lines <- strings.TrimPrefix(scanner.Text(), "\uFEFF")
		}
		if r.err = cmp.Or(scanner.Err(), io.EOF); errors.Is(r.err, bufio.ErrTooLong) {
			r.err = fmt.Errorf("a line of input is over %d MiB", maxLine>>20)
		}
	}()
	return r
}

// Line returns the next line, or io.EOF.
func (r *Reader) Line(ctx context.Context) (line string, _ error) {
	if len(r.ahead) > 0 {
		line, r.ahead = r.ahead[0], r.ahead[1:]
		return line, nil
	}
	return r.fresh(ctx)
}

func (r *Reader) fresh(ctx context.Context) (string, error) {
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case line, ok := <-r.lines:
		if !ok {
			return "", r.err
		}
		return line, nil
	}
}

// Answer is a reply to a question.
type Answer int

// Only a plain yes is Yes.
const (
	Later Answer = iota
	Yes
	No
)

// Ask puts a question, again if the reply is none of yes, no and an empty line.
// What was typed ahead on a terminal is no answer, and is kept for Line.
func (r *Reader) Ask(ctx context.Context, w *render.Writer, question string) (Answer, error) {
	for r.Terminal {
		quiet, cancel := context.WithTimeout(ctx, settle)
		line, err := r.fresh(quiet)
		if cancel(); err != nil {
			break
		}
		r.ahead = append(r.ahead, line)
	}
	for {
		w.Text(render.Bold, question+" ")
		line, err := r.fresh(ctx)
		if err != nil || !r.Terminal {
			w.Blank()
		}
		if err != nil {
			return Later, err
		}
		switch strings.ToLower(strings.TrimSpace(line)) {
		case "y", "yes":
			return Yes, nil
		case "n", "no":
			return No, nil
		case "":
			return Later, nil
		}
		if !r.Terminal { // the lines after it were not written for this question
			return Later, errors.New("the answer was neither y nor n")
		}
	}
}
