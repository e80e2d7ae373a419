package daemon

import (
	"context"
	"maps"
	"slices"

	"orchestrator/internal/access"
	"orchestrator/internal/cluster"
	"orchestrator/internal/registry"
)

// Peer is one daemon in the result of cluster.status.
type Peer struct {
	Name string `json:"name"`
	cluster.Info
	Working    bool `json:"working"`
	Partitions int  `json:"partitions"`
	Leads      bool `json:"leads"`
}

// ClusterStatus is the result of cluster.status.
type ClusterStatus struct {
	// Self is the daemon that answered.
	Self     string `json:"self"`
	Replicas int    `json:"replicas"`
	Daemons  []Peer `json:"daemons"`
}

func (a *app) clusterStatusOp() *registry.Op {
	return registry.Define(registry.Spec{
		Name: "cluster.status", Description: "Lists the daemons that share the store. Only a daemon started with --nats-url has it.",
		Returns: "`{self, replicas, daemons}`; each daemon is `{name, host, url, version, started, config, working, partitions, leads}`",
		Level:   access.Admin, Hints: registry.Read,
	}, func(context.Context, *registry.Call, *struct{}) (ClusterStatus, error) {
		roster, out := a.node.Roster(), ClusterStatus{Self: a.node.Name(), Replicas: a.set.Log.Replicas()}
		for _, name := range slices.Sorted(maps.Keys(roster)) {
			m := roster[name]
			out.Daemons = append(out.Daemons, Peer{name, m.Info, m.Working, m.Partitions.Len(), m.Leads})
		}
		return out, nil
	})
}
