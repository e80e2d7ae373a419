package checkout

import (
	"context"
	"slices"
	"strings"
)

// LocalDefault returns the default branch of a repository on this machine, or nothing for any other.
// It fetches nothing and takes no lock, so it waits neither for the network nor for a clone.
func (s *Source) LocalDefault(ctx context.Context) (string, error) {
	if s.remote.path == "" {
		return "", nil
	}
	out, err := command{dir: "/", args: []string{"ls-remote", "--symref", remoteName, "HEAD", "main", "master"}, settings: s.remote.settings, asUser: true}.run(ctx)
	if err != nil {
		return "", err
	}
	refs := strings.Fields(out)
	for _, branch := range s.defaultsIn(out) {
		if slices.Contains(refs, heads+branch) || slices.Contains(refs, originHeads+branch) {
			return branch, nil
		}
	}
	return "", nil
}
