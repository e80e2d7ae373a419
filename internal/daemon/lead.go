package daemon

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/cluster"
)

// fence comes before each effect on the outside world. It waits while the lease has lapsed, and fails once it is lost.
func (a *app) fence(ctx context.Context) error {
	if a.node == nil {
		return nil
	}
	_, err := a.node.Await(ctx, func(cluster.Roster) bool { return a.node.Leased() })
	return err
}

// exclusive returns nil for a lone daemon. Its lock shuts out the other daemons, and shows all that the last holder stored.
func (a *app) exclusive() func(ctx context.Context, name string) (release func(), _ error) {
	if a.node == nil {
		return nil
	}
	locks := cluster.NewLocks(a.node)
	return func(ctx context.Context, name string) (func(), error) {
		release, err := locks.Lock(ctx, name)
		if err != nil {
			return nil, err
		}
		if err := a.set.Sync(ctx); err != nil {
			release()
			return nil, err
		}
		return release, nil
	}
}

// atLead makes a quick function of a repository run on the daemon that leads. It waits for one no longer than limit.
func atLead[R any](a *app, topic string, limit time.Duration, f func(repo string) R) func(context.Context, string) (R, error) {
	if a.node == nil {
		return func(_ context.Context, repo string) (R, error) { return f(repo), nil }
	}
	a.node.Serve(topic, func(_ context.Context, repo []byte) ([]byte, error) { return json.Marshal(f(string(repo))) })
	return func(ctx context.Context, repo string) (result R, _ error) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		answer, err := a.node.AskLead(ctx, topic, []byte(repo))
		if err == nil {
			err = json.Unmarshal(answer, &result)
		}
		return result, err
	}
}
