package sandbox

import (
	"cmp"
	"context"

	"orchestrator/internal/access"
	"orchestrator/internal/event"
	"orchestrator/internal/registry"
)

// Ops are the sandbox tools. Even the reads are for operators, since a first call makes a clone.
func (s *Service) Ops() []*registry.Op {
	runs, replaces := registry.Hints{Destructive: true}, registry.Hints{Destructive: true, Idempotent: true}
	return []*registry.Op{
		define(s, registry.Spec{
			Name: "sandbox.exec", Description: "Runs a shell command in your isolated clone of the repository, by default with no network. " +
				"Files last between calls; processes and /tmp do not. Long output keeps its start and end.",
			Returns: "`{exitCode, stdout, stderr}`; at the deadline, the failure `" + CodeTimeout + "`",
			Level:   access.Operator, Hints: runs, Tool: true, Outside: true, Scratch: true,
		}, s.exec),
		define(s, registry.Spec{
			Name: "sandbox.start", Description: "Starts a shell command in the sandbox that may run for up to an hour. Follow it with sandbox.wait.",
			Returns: "`{commandId}`",
			Level:   access.Operator, Hints: runs, Tool: true, Outside: true, Scratch: true,
		}, s.start),
		define(s, registry.Spec{
			Name: opWait, Description: "Waits for a command from sandbox.start, and returns its output so far.",
			Returns: "`{state, exitCode, stdout, stderr, note}`, where state is running or exited; after a restart, the failure `" + CodeLost + "`",
			Level:   access.Operator, Hints: registry.Read, Tool: true, Waits: true,
		}, s.wait),
		define(s, registry.Spec{
			Name: "sandbox.read_file", Description: "Reads a file of up to 1 MiB in the sandbox's checkout.",
			Returns: "`{content, encoding, bytes}`; a file that is not text comes as base64",
			Level:   access.Operator, Hints: registry.Read, Tool: true, Waits: true,
		}, s.readFile),
		define(s, registry.Spec{
			Name: "sandbox.write_file", Description: "Creates or replaces a file in the sandbox's checkout, with its directories. The repository itself does not change.",
			Returns: "`{path, bytes}`",
			Level:   access.Operator, Hints: replaces, Tool: true, Outside: true, Scratch: true,
		}, s.writeFile),
		define(s, registry.Spec{
			Name: opReset, Description: "Discards the sandbox's files and commands, and starts again from a commit.",
			Returns: "`{commit}`",
			Level:   access.Operator, Hints: replaces, Tool: true, Outside: true, Scratch: true,
		}, s.reset),
	}
}

// ResetInput is the input of sandbox.reset.
type ResetInput struct {
	registry.Repo
	Commit string `json:"commit,omitzero" jsonschema:"minLength=1,maxLength=256" jsonschema_description:"A commit, branch or tag. By default the base branch's head."`
}

// ResetResult is the result of sandbox.reset.
type ResetResult struct {
	Commit string `json:"commit"`
}

func (s *Service) reset(ctx context.Context, c *registry.Call, in *ResetInput) (ResetResult, error) {
	b, err := s.boxOf(c, in.Repo)
	if err != nil {
		return ResetResult{}, err
	}
	commit, err := b.source.Resolve(ctx, cmp.Or(in.Commit, "HEAD"))
	if err != nil {
		return ResetResult{}, err
	}
	release, err := s.begin(ctx, c, b, &event.Preview{Summary: "Discard everything in the sandbox, and start again from " + commit + "."})
	if err != nil {
		return ResetResult{}, err
	}
	defer release()
	return ResetResult{commit}, s.create(ctx, b, commit)
}
