package daemon

import (
	"context"
	"slices"
	"strings"

	"orchestrator/internal/approvals"
	"orchestrator/internal/chat"
	"orchestrator/internal/config"
	"orchestrator/internal/lookup"
	"orchestrator/internal/registry"
)

func (a *app) wireLookups(ctx context.Context, o Options) error {
	s := lookup.New(a.set, lookup.Config{Registry: a.registry, Masker: a.masker, Budget: a.budget(ctx),
		Route: a.route(o.Config, chat.TaskLookup, o.Config.Routes.Lookup), Rules: func() approvals.Policy { return a.held },
		Away: func(tool string) bool { return a.away(o, tool) }})
	a.loads = append(a.loads, s.Load)
	return s.Register(o.Config.Tools)
}

// away reports whether a missing tool may be that of an MCP server that has not been heard from.
func (a *app) away(o Options, tool string) bool {
	server, own, _ := strings.Cut(tool, ".")
	heard := !o.describing && slices.ContainsFunc(a.registry.Ops(), func(op *registry.Op) bool { return op.Module() == server })
	return slices.ContainsFunc(o.Config.MCPServers, func(s config.MCPServer) bool {
		return s.Name == server && (!heard || slices.Contains(s.ReadOnly, own))
	})
}
