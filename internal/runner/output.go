package runner

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"

	"orchestrator/internal/fault"
	"orchestrator/internal/text"
)

const (
	maxLog             = 8 << 20
	maxObservations    = 100
	maxObservationsKiB = 256
	maxSummary         = 1000 // characters
)

// tail keeps the end of a command's output. It masks before it cuts, since half a secret is not recognised.
type tail struct {
	mu     sync.Mutex
	stream *text.Stream
	kept   []byte
	total  int
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(t.stream.Write(string(p)))
	return len(p), nil
}

func (t *tail) add(s string) {
	t.kept, t.total = append(t.kept, s...), t.total+len(s)
	if len(t.kept) > 2*maxLog {
		t.kept = append(t.kept[:0], text.Tail(string(t.kept), maxLog)...)
	}
}

// String ends the output.
func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(t.stream.Flush())
	end := text.Tail(string(t.kept), maxLog)
	if len(end) < t.total {
		return fmt.Sprintf("[the first %s were dropped]\n%s", fault.Bytes(t.total-len(end)), end)
	}
	return end
}

// readObservations returns the lines that a step left in dir. Anything there but a regular file has none.
func readObservations(dir string, masker *text.Masker) (lines []string) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	f, err := root.OpenFile(fileObservations, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data, err := text.Decode(io.LimitReader(f, maxObservationsKiB<<10), 2*maxObservationsKiB)
	if err != nil {
		return nil
	}
	all := masker.Scrub(string(data))
	if info.Size() > maxObservationsKiB<<10 { // the line that was cut may end in half a secret
		all = all[:strings.LastIndexByte(all, '\n')+1]
	}
	for line := range strings.Lines(all) {
		if line = text.Line(line, maxSummary); line != "" && len(lines) < maxObservations {
			lines = append(lines, line)
		}
	}
	return lines
}
