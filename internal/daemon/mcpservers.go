package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"

	"orchestrator/internal/config"
	"orchestrator/internal/mcpclient"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
)

// maxTools is the most that OpenAI takes in one request.
const maxTools = 128

func (a *app) wireMCPServers(ctx context.Context, o Options) (err error) {
	configs := o.Config.MCPServers
	servers, lists := make([]*mcpclient.Server, len(configs)), make([][]mcpclient.Tool, len(configs))
	for i, cfg := range configs {
		if servers[i], err = mcpclient.New(cfg, a.programHost(o)); err != nil {
			return err
		}
	}
	var listing sync.WaitGroup
	for i, server := range servers {
		if o.describing {
			lists[i] = server.Named()
			continue
		}
		listing.Go(func() { lists[i] = server.Tools(ctx, filepath.Join(o.DataDir, "mcp")) })
		a.jobs = append(a.jobs, func(ctx context.Context) { <-ctx.Done(); server.Close() })
	}
	listing.Wait()

	builtIn := slices.DeleteFunc(a.registry.Ops(), func(op *registry.Op) bool { return !op.Tool })
	lookups := slices.DeleteFunc(slices.Clone(o.Config.Tools), func(t config.Tool) bool { return !t.IsLookup() })
	room := maxTools - len(builtIn) - len(lookups)
	for i, server := range servers {
		for _, tool := range lists[i] {
			op, err := server.Op(tool)
			if room <= 0 {
				err = fmt.Errorf("a model takes at most %d tools; choose among the server's with tools = [...]", maxTools)
			} else if err == nil {
				err = a.registry.AddConfigured(op)
			}
			if err != nil {
				slog.Warn("an MCP tool is left out", "server", configs[i].Name, "tool", text.Line(tool.Name, 80), "why", a.masker.Scrub(err.Error()))
				continue
			}
			room--
		}
	}
	return nil
}
