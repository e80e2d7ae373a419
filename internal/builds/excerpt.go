package builds

import (
	"bytes"
	"unicode/utf8"
)

// source is an artifact that is read only where it is needed.
type source struct {
	size int64
	read func(offset, limit int64) ([]byte, error)
}

// excerpt is what the bytes from start to end gave.
type excerpt struct {
	data       []byte
	start, end int64
	matches    int
}

func (s source) bytes(offset, limit int64) (excerpt, error) {
	data, err := s.read(offset, limit)
	return excerpt{data: data, start: offset, end: offset + int64(len(data))}, err
}

// text returns whole characters from the offset, or from near the end if there is none.
func (s source) text(offset *int64, limit int64) (excerpt, error) {
	switch {
	case offset != nil:
		return s.window(*offset, limit)
	case s.size <= limit:
		return s.bytes(0, limit)
	}
	// One byte more shows whether the end starts a line as it is.
	data, err := s.read(s.size-limit-1, limit+1)
	if err != nil {
		return excerpt{}, err
	}
	// A line is not worth starting at if that loses most of the text.
	skip := bytes.IndexByte(data[:(len(data)+1)/2], '\n') + 1
	if skip == 0 {
		skip = nextChar(data, 1)
	}
	return excerpt{data: data[skip:], start: s.size - int64(len(data)-skip), end: s.size}, nil
}

// window has at least one character whatever the limit, so that paging gets on.
func (s source) window(offset, limit int64) (excerpt, error) {
	data, err := s.read(offset, limit+2*utf8.UTFMax)
	if err != nil {
		return excerpt{}, err
	}
	start := nextChar(data, 0)
	end := min(start+int(limit), len(data))
	for end > start && end < len(data) && !utf8.RuneStart(data[end]) {
		end--
	}
	if end == start && start < len(data) {
		end = nextChar(data, start+1)
	}
	return excerpt{data: data[start:end], start: offset + int64(start), end: offset + int64(end)}, nil
}

// nextChar returns the first character boundary from i on.
func nextChar(data []byte, i int) int {
	for i < len(data) && !utf8.RuneStart(data[i]) {
		i++
	}
	return i
}
