package model

import (
	"strconv"

	"orchestrator/internal/chat"
)

// wireUsage holds the counts under the names of both APIs.
type wireUsage struct {
	Prompt        count       `json:"prompt_tokens"`
	Input         count       `json:"input_tokens"`
	Completion    count       `json:"completion_tokens"`
	Output        count       `json:"output_tokens"`
	Total         count       `json:"total_tokens"`
	CacheHits     count       `json:"prompt_cache_hit_tokens"`
	PromptDetails cacheCounts `json:"prompt_tokens_details"`
	InputDetails  cacheCounts `json:"input_tokens_details"`
}

type cacheCounts struct {
	Cached count `json:"cached_tokens"`
}

// update replaces u's counts, since providers send running totals.
func (w *wireUsage) update(u *chat.Usage) {
	if w == nil {
		return
	}
	input, output := max(w.Prompt, w.Input), max(w.Completion, w.Output)
	if input > 0 {
		u.InputTokens = int64(input)
		output = max(output, w.Total-input) // Gemini counts thinking only in the total
	}
	if output > 0 {
		u.OutputTokens = int64(output)
	}
	if cached := max(w.CacheHits, w.PromptDetails.Cached, w.InputDetails.Cached); cached > 0 {
		u.CachedTokens = int64(cached)
	}
}

// A count is a number of tokens. One that makes no sense is zero, and so is
// estimated: it must neither fail the reply nor wreck the sum of a day's spend.
type count int64

func (c *count) UnmarshalJSON(b []byte) error {
	if n, ok := number(b); ok && n > 0 && n < 1<<32 {
		*c = count(n)
	}
	return nil
}

// A position is an index that may be absent.
type position struct {
	n     int
	known bool
}

func (p *position) UnmarshalJSON(b []byte) error {
	n, ok := number(b)
	*p = position{int(n), ok}
	return nil
}

// number reads a JSON number, also one in quotes.
func number(b []byte) (float64, bool) {
	if inner := fragmentOf(b); inner != nil {
		b = inner
	}
	n, err := strconv.ParseFloat(string(b), 64)
	return n, err == nil
}
