package tickets

import (
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
)

// MaxBody is the limit on a ticket's body, in bytes.
const MaxBody = 64 << 10

// ListInput is the input of tickets.list.
type ListInput struct {
	registry.Repo
	State  string   `json:"state,omitzero" jsonschema:"minLength=1,maxLength=64" jsonschema_description:"triage (the default), ready, doing, done, or all."`
	Labels []string `json:"labels,omitzero" jsonschema:"maxItems=20,minLength=1,maxLength=64" jsonschema_description:"Only tickets that have every one of these labels."`
	registry.Page
}

// Canonicalise spells the labels as they are stored.
func (in *ListInput) Canonicalise() error { return tidyLabels(&in.Labels) }

// Ref is the input of tickets.get, and is embedded in that of a write to one ticket.
type Ref struct {
	registry.Repo
	ID string `json:"id" jsonschema:"required,minLength=1,maxLength=64" jsonschema_description:"The ticket's id, such as T-1, or #12 for a GitHub issue."`
}

// Canonicalise settles the id's spelling.
func (in *Ref) Canonicalise() error {
	in.ID = tidyID(in.ID)
	return nil
}

// CreateInput is the input of tickets.create.
type CreateInput struct {
	registry.Repo
	Title     string   `json:"title" jsonschema:"required,minLength=1,maxLength=256" jsonschema_description:"What is wrong or wanted, in one line."`
	Body      string   `json:"body,omitzero" jsonschema_description:"The evidence and what to do, at most 64 KiB. A build of the ticket takes it as its spec."`
	Labels    []string `json:"labels,omitzero" jsonschema:"maxItems=20,minLength=1,maxLength=64" jsonschema_description:"Labels to find it by."`
	State     string   `json:"state,omitzero" jsonschema:"minLength=1,maxLength=64" jsonschema_description:"triage (the default), ready, doing or done. Ready releases it to be built."`
	BlockedBy []string `json:"blockedBy,omitzero" jsonschema:"maxItems=50,minLength=1,maxLength=64" jsonschema_description:"The ids of tickets that must be done first."`
	Cause     string   `json:"cause,omitzero" jsonschema:"maxLength=512" jsonschema_description:"What will be the same each time this happens, such as a failing test's name. If an open ticket has it, that one gains an occurrence and nothing is filed."`
}

// Canonicalise checks the texts, and settles their spelling.
func (in *CreateInput) Canonicalise() error {
	in.Cause = text.Line(in.Cause, 512)
	tidyIDs(in.BlockedBy)
	return tidyTexts(&in.Title, &in.Body, &in.Labels)
}

// UpdateInput is the input of tickets.update.
type UpdateInput struct {
	Ref
	Title  *string  `json:"title,omitzero" jsonschema:"minLength=1,maxLength=256" jsonschema_description:"The new title."`
	Body   *string  `json:"body,omitzero" jsonschema_description:"The whole new body, at most 64 KiB."`
	Labels []string `json:"labels,omitzero" jsonschema:"maxItems=20,minLength=1,maxLength=64" jsonschema_description:"The whole new set of labels; an empty list removes them."`
}

// Canonicalise checks the texts, and settles their spelling.
func (in *UpdateInput) Canonicalise() error {
	if in.Title == nil && in.Body == nil && in.Labels == nil {
		return fault.Invalid("give one or more of title, body and labels; tickets.move changes the state")
	}
	in.ID = tidyID(in.ID)
	return tidyTexts(in.Title, in.Body, &in.Labels)
}

// MoveInput is the input of tickets.move.
type MoveInput struct {
	Ref
	State string `json:"state" jsonschema:"required,minLength=1,maxLength=64" jsonschema_description:"triage, ready, doing or done. Ready releases it to be built."`
}

// BlockInput is the input of tickets.block and tickets.unblock.
type BlockInput struct {
	Ref
	BlockerIDs []string `json:"blockerIds" jsonschema:"required,minItems=1,maxItems=50,minLength=1,maxLength=64" jsonschema_description:"The ids of the blocking tickets."`
}

// Canonicalise settles the ids' spelling.
func (in *BlockInput) Canonicalise() error {
	tidyIDs(in.BlockerIDs)
	return in.Ref.Canonicalise()
}

// tidyID leaves what is no id as it is, to be named when it is not found.
func tidyID(id string) string {
	if n, ok := parseID(id); ok {
		return n.String()
	}
	return id
}

func tidyIDs(ids []string) {
	for i, id := range ids {
		ids[i] = tidyID(id)
	}
}

// tidyTexts takes nil for a title or body that was not given.
func tidyTexts(title, body *string, labels *[]string) error {
	if body != nil && len(*body) > MaxBody {
		return fault.TooLarge("the ticket's body", len(*body), MaxBody)
	}
	if title != nil {
		if *title = text.Line(*title, 256); *title == "" {
			return fault.Invalid("title: is blank")
		}
	}
	return tidyLabels(labels)
}

// tidyLabels drops repeats in any case, and keeps an empty list apart from none.
func tidyLabels(labels *[]string) error {
	kept := (*labels)[:0]
	for _, label := range *labels {
		if label = text.Line(label, 64); label == "" {
			return fault.Invalid("labels: one is blank")
		} else if !hasLabel(kept, label) {
			kept = append(kept, label)
		}
	}
	*labels = kept
	return nil
}
