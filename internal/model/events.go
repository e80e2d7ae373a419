package model

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

const doneMarker = "[DONE]"

// An eventReader splits a response into server-sent events. It goes by the
// bytes, not the Content-Type, and keeps what is no event in stray.
type eventReader struct {
	in *bufio.Reader
	// name and data belong to the event that next returned.
	name, data []byte
	// stray is a whole JSON answer, a web page, or an error written without framing.
	stray []byte

	long    []byte // a line that did not fit the buffer
	pending []byte // what is left of the current line
	err     error  // why there are no more lines
}

var readers = sync.Pool{New: func() any { return &eventReader{in: bufio.NewReaderSize(nil, 4<<10)} }}

func newEventReader(r io.Reader) *eventReader {
	e := readers.Get().(*eventReader)
	e.in.Reset(r)
	return e
}

func (e *eventReader) release() {
	e.in.Reset(nil)
	if cap(e.data) > 64<<10 {
		e.data = nil
	}
	*e = eventReader{in: e.in, data: e.data[:0]}
	readers.Put(e)
}

// next reads an event. It returns io.EOF at the clean end of the response.
func (e *eventReader) next() error {
	e.name, e.data = e.name[:0], e.data[:0]
	for afterFirst := false; ; { // whether the line before was the first of data
		if len(e.pending) == 0 && !e.readLine() {
			if errors.Is(e.err, io.EOF) && len(e.data) > 0 {
				return nil // the last event may lack its blank line
			}
			return e.err
		}
		line, rest := cutLine(e.pending)
		field, value, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("\uFEFF")), []byte(":"))
		value = bytes.TrimSpace(value)
		if afterFirst && len(line) > 0 && jsontext.Value(e.data).IsValid(lenient) {
			return nil // some servers leave out the blank line
		}
		e.pending, afterFirst = rest, false
		switch string(field) {
		case "":
			if len(line) == 0 && len(e.data) > 0 {
				return nil
			} else if len(line) == 0 {
				e.name = e.name[:0]
			}
		case "error": // llama.cpp's own field
			e.name = append(e.name[:0], field...)
			fallthrough
		case "data":
			if afterFirst = len(e.data) == 0; !afterFirst {
				e.data = append(e.data, '\n')
			}
			if e.data = append(e.data, value...); string(e.data) == doneMarker {
				return nil
			}
		case "event":
			e.name = append(e.name[:0], value...)
		case "id", "retry":
		default:
			e.stray = append(append(e.stray, line...), '\n')
		}
		if len(e.data)+len(e.stray) > maxEventBytes {
			return errTooLarge()
		}
	}
}

// readLine fills pending, up to and including a line feed.
func (e *eventReader) readLine() bool {
	if e.err != nil {
		return false
	}
	line, err := e.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		for e.long = append(e.long[:0], line...); errors.Is(err, bufio.ErrBufferFull); e.long = append(e.long, line...) {
			if len(e.long) > maxEventBytes {
				e.err = errTooLarge()
				return false
			}
			line, err = e.in.ReadSlice('\n')
		}
		line = e.long
	}
	e.pending, e.err = line, err
	return len(line) > 0
}

// cutLine cuts at LF, CRLF or a lone CR. Only the last byte of b can be LF.
func cutLine(b []byte) (line, rest []byte) {
	if line, rest, found := bytes.Cut(b, []byte("\r")); found {
		return line, bytes.TrimPrefix(rest, []byte("\n"))
	}
	return bytes.TrimSuffix(b, []byte("\n")), nil
}
