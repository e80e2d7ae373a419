package model

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// reasoning gathers the Chat Completions fields that a provider wants back,
// under the names that it used.
type reasoning struct {
	// Each is nil until its field arrives: DeepSeek wants even "" returned.
	content, plain fragment
	details        []detail
	extra          jsontext.Value
}

// A detail is an element of OpenRouter's reasoning_details.
type detail map[string]jsontext.Value

// add takes the fields of a delta, and adds their bytes to size.
func (r *reasoning) add(d *delta, size *int) error {
	r.content, r.plain = extend(r.content, d.ReasoningContent), extend(r.plain, d.Reasoning)
	*size += len(fragmentOf(d.ReasoningContent)) + len(fragmentOf(d.Reasoning))
	if present(d.ExtraContent) {
		*size += len(d.ExtraContent) - len(r.extra)
		r.extra = d.ExtraContent
	}
	var details []detail
	if d.ReasoningDetails.Kind() == '[' && json.Unmarshal(d.ReasoningDetails, &details, lenient) != nil {
		details = nil // an unknown form cannot be merged
	}
	for _, next := range details {
		if *size += r.merge(next); len(r.details) > maxParts {
			return errTooLarge()
		}
	}
	return nil
}

func extend(f fragment, v jsontext.Value) fragment {
	if f == nil && v.Kind() == '"' {
		f = fragment{}
	}
	return append(f, fragmentOf(v)...)
}

// merge adds next to the detail that it continues, and returns the bytes added.
func (r *reasoning) merge(next detail) (added int) {
	var into detail
	for _, d := range slices.Backward(r.details) {
		if bytes.Equal(d["index"], next["index"]) {
			if d.continuedBy(next) {
				into = d
			}
			break
		}
	}
	if into == nil {
		into = detail{}
		r.details = append(r.details, into)
	}
	for key, value := range next {
		old := into[key]
		switch {
		case (key == "text" || key == "summary") && old.Kind() == '"' && value.Kind() == '"':
			into[key] = append(old[:len(old)-1], value[1:]...)
		case old == nil:
			into[key] = value
			added += len(key)
		case present(value):
			into[key] = value
		}
		added += len(into[key]) - len(old)
	}
	return added
}

// continuedBy tells a fragment of d from a new detail that reuses its index.
func (d detail) continuedBy(next detail) bool {
	return !slices.ContainsFunc([]string{"type", "id", "data", "signature"}, func(key string) bool {
		return present(d[key]) && present(next[key]) && !bytes.Equal(d[key], next[key])
	})
}

func (r *reasoning) fields() jsontext.Value {
	var fields map[string]any
	if r.content != nil {
		set[any](&fields, "reasoning_content", r.content.String())
	}
	if len(r.details) > 0 {
		set[any](&fields, "reasoning_details", r.details)
	} else if len(r.plain) > 0 { // beside the details it is only a copy of their text
		set[any](&fields, "reasoning", r.plain.String())
	}
	if r.extra != nil {
		set[any](&fields, "extra_content", r.extra)
	}
	if fields == nil {
		return nil
	}
	return storable(fields)
}
