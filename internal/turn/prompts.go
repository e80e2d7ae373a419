package turn

import (
	"context"
	"log/slog"
	"sync"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/access"
	"orchestrator/internal/chat"
	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/model"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
)

// PromptOwner holds every skill and tool list that a turn has ever pinned.
// PromptOwner is the name under which every session's pinned prompts are stored.
var PromptOwner = eventlog.Name{Kind: "prompt", ID: "shared"}

// prompts stores the large, shared parts of requests once, and encodes them once.
type prompts struct {
	log *eventlog.Log
	// What new turns pin.
	skill, allTools, readTools event.Blob
	// One entry for each version of the skill or the tools that an open turn has used.
	skills, toolsets sync.Map
	// byWireName gives each tool's operation.
	byWireName map[string]string
}

func (p *prompts) pin(ctx context.Context, skill string, r *registry.Registry) (err error) {
	p.byWireName = map[string]string{}
	if p.skill, err = p.log.PutBlob(ctx, PromptOwner, []byte(skill)); err != nil {
		return err
	}
	if p.allTools, err = p.pinTools(ctx, r, access.Operator); err != nil {
		return err
	}
	p.readTools, err = p.pinTools(ctx, r, access.Viewer)
	return err
}

func (p *prompts) pinTools(ctx context.Context, r *registry.Registry, level access.Level) (event.Blob, error) {
	var specs []chat.ToolSpec
	for _, op := range r.Ops() {
		if op.Tool && op.Allows(level) {
			specs = append(specs, chat.ToolSpec{Name: op.Name, Description: op.Description, Schema: op.BoundSchema()})
			p.byWireName[model.WireName(op.Name)] = op.Name
		}
	}
	data, err := json.Marshal(specs)
	if err != nil {
		return event.Blob{}, err
	}
	return p.log.PutBlob(ctx, PromptOwner, data)
}

// fill gives a request the skill and tools that its turn pinned.
func (p *prompts) fill(ctx context.Context, r *model.Request, pin session.Pin) (err error) {
	r.Skill, err = loadOnce(ctx, p.log, &p.skills, pin.Skill, func(data []byte) (model.Text, error) { return model.NewText(string(data)), nil })
	if err != nil {
		return err
	}
	r.Tools, err = loadOnce(ctx, p.log, &p.toolsets, pin.Tools, func(data []byte) (*model.Tools, error) {
		var specs []chat.ToolSpec
		err := json.Unmarshal(data, &specs)
		return model.NewTools(specs), err
	})
	return err
}

func loadOnce[T any](ctx context.Context, log *eventlog.Log, cache *sync.Map, b event.Blob, decode func([]byte) (T, error)) (value T, _ error) {
	if cached, ok := cache.Load(b.Hash); ok {
		return cached.(T), nil
	}
	data, err := log.ReadBlob(ctx, PromptOwner, b, 0, b.Size)
	if err != nil {
		return value, err
	}
	if value, err = decode(data); err == nil {
		cache.Store(b.Hash, value)
	}
	return value, err
}

// pin is what a turn of the session starts with.
func (e *Engine) pin(ctx context.Context, s *session.State) session.Pin {
	pin := session.Pin{Model: e.Turns.Models[0], Skill: e.prompts.skill, Tools: e.prompts.allTools}
	if e.Fallback != nil && s.Outage.OnFallback() {
		pin.Model = *e.Fallback
	}
	caller := e.caller(s.Operator, s.Access)
	if !caller.Level.Covers(access.Operator) {
		pin.Tools = e.prompts.readTools
	}
	if !caller.Level.Covers(access.Viewer) || !caller.Sees(s.Repo) {
		return pin
	}
	// Notes that cannot be read must not stop every session of their repository.
	if notes, err := e.Notes(context.WithoutCancel(ctx), s.Repo); err != nil {
		slog.Error("a turn starts without the latest notes", "session", s.ID, "error", err)
	} else if notes.Revision != s.NotesRevision {
		pin.Notes = &notes
	}
	return pin
}
