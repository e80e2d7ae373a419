package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"orchestrator/internal/config"
	"orchestrator/internal/suggest"
	"orchestrator/internal/verifiers"
)

// wireVerifiers comes after every part that adds operations.
func (a *app) wireVerifiers(_ context.Context, o Options) error {
	if len(o.Config.Verifiers) == 0 {
		return nil
	}
	ops := a.registry.Ops()
	if !o.describing {
		// A config is not wrong for naming an operation whose backend this machine lacks.
		ops = append(ops, Operations()...)
	}
	known := []string{config.EveryTool}
	for _, op := range ops {
		known = append(known, op.Name)
	}
	for _, v := range o.Config.Verifiers {
		for _, name := range v.Tools {
			// A server that is down has not listed its tools. A glob would match none of them.
			remote := !strings.Contains(name, "*") && slices.ContainsFunc(o.Config.MCPServers, func(s config.MCPServer) bool {
				return strings.HasPrefix(strings.ToLower(name), strings.ToLower(s.Name)+".")
			})
			if !remote && !slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, name) }) {
				nearest, _ := suggest.Nearest(name, known)
				return fmt.Errorf("verifier %s: there is no tool %.80q; the nearest name is %s", v.Name, name, nearest)
			}
		}
	}
	set, err := verifiers.New(o.Config.Verifiers, a.programHost(o))
	if err != nil {
		return err
	}
	a.registry.Verifiers = set
	return nil
}
