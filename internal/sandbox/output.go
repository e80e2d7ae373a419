package sandbox

import (
	"fmt"
	"sync"

	"orchestrator/internal/text"
)

// The most bytes that are kept of one stream.
const (
	maxOutput = 64 << 10
	// modelOutput lets both streams fit in one tool result, which would otherwise lose its end.
	modelOutput = 24 << 10
	// quoted is for output in a failure's message.
	quoted = 4 << 10
)

// An output keeps the start and the end of a stream. It masks before it cuts, since half a secret is not recognised.
type output struct {
	limit int

	mu     sync.Mutex
	stream *text.Stream
	head   string
	tail   []byte
	total  int
}

func newOutput(masker *text.Masker, limit int) *output {
	return &output{limit: limit, stream: masker.Stream()}
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.keep(o.stream.Write(string(p)))
	return len(p), nil
}

func (o *output) keep(s string) {
	o.total += len(s)
	if len(o.tail) == 0 {
		start := text.Cut(s, o.limit/4-len(o.head))
		o.head, s = o.head+start, s[len(start):]
	}
	if o.tail = append(o.tail, s...); len(o.tail) > 2*o.limit {
		o.tail = append(o.tail[:0], o.tail[len(o.tail)-o.limit:]...)
	}
}

// end returns the text of a stream that has ended.
func (o *output) end() string {
	o.mu.Lock()
	o.keep(o.stream.Flush())
	o.mu.Unlock()
	return o.String()
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.total <= o.limit {
		return o.head + string(o.tail)
	}
	const roomForNote = 64
	tail := text.Tail(string(o.tail), o.limit-len(o.head)-roomForNote)
	return fmt.Sprintf("%s\n[truncated: %d bytes left out]\n%s", o.head, o.total-len(o.head)-len(tail), tail)
}

// brief shortens text that is already masked, for a failure's message.
func brief(s string) string {
	o := &output{limit: quoted}
	o.keep(s)
	return o.String()
}
