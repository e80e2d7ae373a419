package checkout

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"orchestrator/internal/fault"
)

// MaxPack is the most bytes that Pack returns.
const MaxPack = 64 << 20

// ErrPackTooLarge means that the commits are over MaxPack.
var ErrPackTooLarge = errors.New("the commits are too large to pack")

type packWriter struct {
	data []byte
	over bool
}

func (w *packWriter) Write(p []byte) (int, error) {
	if w.over = len(w.data)+len(p) > MaxPack; w.over {
		return 0, ErrPackTooLarge
	}
	w.data = append(w.data, p...)
	return len(p), nil
}

// Pack returns what a repository that has base needs in order to have commit.
func (s *Source) Pack(ctx context.Context, commit, base string) ([]byte, error) {
	if err := checkIDs(commit, base); err != nil {
		return nil, err
	}
	var out packWriter
	_, err := command{dir: s.dir, args: []string{"pack-objects", "--quiet", "--revs", "--thin", "--stdout"},
		stdin: strings.NewReader(commit + "\n^" + base + "\n"), stdout: &out}.run(ctx)
	if out.over {
		return nil, ErrPackTooLarge
	}
	return out.data, err
}

// Unpack is Import for what Pack returned.
func (s *Source) Unpack(ctx context.Context, pack []byte, commit, branch string) error {
	if err := checkIDs(commit); err != nil {
		return err
	}
	return s.importPack(ctx, bytes.NewReader(pack), commit, branch)
}

// Has reports whether a commit is here, after fetching from the real repository if it was not.
func (s *Source) Has(ctx context.Context, commit string) (bool, error) {
	_, err := s.resolve(ctx, commit)
	if err != nil && fault.From(err).Kind == fault.NotFound {
		return false, nil
	}
	return err == nil, err
}

// Imported lists the branches that have been imported and not dropped.
func (s *Source) Imported(ctx context.Context) ([]string, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()
	out, err := s.git(ctx, "for-each-ref", "--format=%(refname:lstrip=2)", heads)
	return strings.Fields(out), err
}
