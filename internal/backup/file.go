// Package backup writes the store to one file, and reads it back.
//
// A file is a line of JSON, and then an S2 stream of frames. The last frame has the
// log's end, and is followed by the SHA-256 of the line and of all the frames.
package backup

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/s2"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/text"
)

const (
	// layout is the version of the file, as against that of the store in it.
	layout = 1
	// maxFrame is well above any message, and keeps an altered length from being believed.
	maxFrame = 16 << 20
)

// Header is a file's first line.
type Header struct {
	Layout  int       `json:"orchestratorBackup"`
	Format  int       `json:"format"`
	TakenAt time.Time `json:"takenAt"`
	// Messages is about how many follow.
	Messages uint64 `json:"messages"`
}

// Contents describes a whole file.
type Contents struct {
	TakenAt   time.Time `json:"takenAt"`
	Commits   uint64    `json:"commits"`
	BlobParts uint64    `json:"blobParts"`
	// Position is that of the log's end.
	Position uint64 `json:"position"`
}

// Progress is told how many messages are done, out of about how many.
type Progress func(done, of uint64)

// frame is followed by a subject and data.
type frame struct {
	Kind          byte
	Pos           uint64
	Subject, Data uint32
}

const (
	kindMessage = 'm'
	kindEnd     = 'e'
	// kindFailure has the reason why the writer gave up, since by then an HTTP status has been sent.
	kindFailure = 'x'
)

// Write streams a backup of the log. If it fails once it has begun, the stream says why.
func Write(ctx context.Context, log *eventlog.Log, h Header, w io.Writer) error {
	h.Layout, h.Format = layout, eventlog.Format
	line, err := json.Marshal(h)
	if err != nil {
		return err
	}
	sum := sha256.New()
	if _, err := io.MultiWriter(w, sum).Write(append(line, '\n')); err != nil {
		return err
	}
	packed := s2.NewWriter(w, s2.WriterConcurrency(1))
	summed := io.MultiWriter(packed, sum)
	var buf []byte
	put := func(kind byte, m eventlog.Message) (err error) {
		if buf, err = binary.Append(buf[:0], binary.BigEndian, frame{kind, m.Pos, uint32(len(m.Subject)), uint32(len(m.Data))}); err == nil {
			buf = append(append(buf, m.Subject...), m.Data...)
			_, err = summed.Write(buf)
		}
		return err
	}
	end, err := log.Export(ctx, func(m eventlog.Message) error { return put(kindMessage, m) })
	if err != nil {
		return errors.Join(err, put(kindFailure, eventlog.Message{Data: []byte(fault.From(err).Message)}), packed.Close())
	}
	if err := put(kindEnd, eventlog.Message{Pos: end}); err != nil {
		return err
	}
	_, err = packed.Write(sum.Sum(nil))
	return errors.Join(err, packed.Close())
}

var errAltered = fault.Invalid("it has been altered or damaged: it does not match its checksums")

// source remembers how its reader ended, which S2 reports as corruption whatever it was.
type source struct {
	io.Reader
	err error
}

func (s *source) Read(p []byte) (n int, _ error) {
	n, s.err = s.Reader.Read(p)
	return n, s.err
}

func (s *source) explain() error {
	switch {
	case s.err == nil:
		return errAltered
	case errors.Is(s.err, io.EOF):
		return fault.Invalid("it is truncated, or altered so that it seems so: it stops before its end mark")
	}
	return s.err
}

// Read visits a file's messages. They can be trusted only once it has returned no error.
func Read(r io.Reader, progress Progress, visit func(eventlog.Message) error) (c Contents, _ error) {
	buffered := bufio.NewReader(r)
	line, err := buffered.ReadSlice('\n')
	var h Header
	switch {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull):
		return c, err
	case json.Unmarshal(line, &h) != nil || h.Layout == 0:
		return c, fault.Invalid("it is not a backup, or its start is truncated or altered")
	case h.Layout > layout || h.Format > eventlog.Format:
		return c, fault.Invalid("it has a newer format (store %d, file %d) than this binary reads (store %d, file %d); use a newer orchestrator",
			h.Format, h.Layout, eventlog.Format, layout)
	}
	sum, from := sha256.New(), &source{Reader: buffered}
	sum.Write(line)
	unpacked := s2.NewReader(from)
	summed := io.TeeReader(unpacked, sum)
	for c.TakenAt = h.TakenAt; ; {
		var f frame
		if binary.Read(summed, binary.BigEndian, &f) != nil {
			return c, from.explain()
		} else if f.Subject > maxFrame || f.Data > maxFrame {
			return c, errAltered
		}
		body := make([]byte, f.Subject+f.Data)
		if _, err := io.ReadFull(summed, body); err != nil {
			return c, from.explain()
		}
		switch {
		case f.Kind == kindFailure:
			return c, fmt.Errorf("the daemon could not finish it: %s", text.Line(string(body), 500))
		case f.Kind == kindEnd:
			if rest, err := io.ReadAll(io.LimitReader(unpacked, sha256.Size+1)); len(rest) < sha256.Size {
				return c, from.explain()
			} else if err != nil || !bytes.Equal(rest, sum.Sum(nil)) {
				return c, errAltered
			}
			c.Position = f.Pos
			progress(c.Commits+c.BlobParts, c.Commits+c.BlobParts)
			return c, nil
		case f.Pos == 0:
			c.BlobParts++
		default:
			c.Commits++
		}
		if err := visit(eventlog.Message{Subject: string(body[:f.Subject]), Pos: f.Pos, Data: body[f.Subject:]}); err != nil {
			return c, err
		}
		progress(c.Commits+c.BlobParts, max(h.Messages, c.Commits+c.BlobParts+1))
	}
}
