package checkout

import (
	"context"
	"strings"

	"orchestrator/internal/fault"
	"orchestrator/internal/text"
)

// Push points a branch of the real repository at commit, whatever it held. The
// branch must be the caller's own; the base and default branches are refused.
func (s *Source) Push(ctx context.Context, commit, branch string) error {
	if err := checkIDs(commit); err != nil {
		return err
	}
	return s.setBranch(ctx, "+"+commit, branch)
}

// Unpush deletes a branch of the real repository, if it is there.
func (s *Source) Unpush(ctx context.Context, branch string) error {
	return s.setBranch(ctx, "", branch)
}

func (s *Source) setBranch(ctx context.Context, from, branch string) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()
	if _, err := s.git(ctx, "check-ref-format", heads+branch); saidNo(err) {
		return fault.Invalid("%q is not a branch name", text.Line(branch, 80))
	} else if err != nil {
		return err
	}
	out, err := s.reach(ctx, "ls-remote", "--symref", remoteName, "HEAD", heads+branch)
	switch {
	case err != nil:
		return err
	case branch == s.Repo.Base || branch == s.defaultsIn(out)[0]:
		return fault.Refused("%s is the base or default branch of %s, which is never overwritten or deleted", branch, s.Repo.URL)
	case from == "" && !strings.Contains(out+"\n", "\t"+heads+branch+"\n"):
		return nil
	}
	return s.push(ctx, from+":"+heads+branch)
}

func (s *Source) fence(ctx context.Context) error {
	if s.Fence == nil {
		return nil
	}
	return s.Fence(ctx)
}

func (s *Source) push(ctx context.Context, refspec string) error {
	if err := s.fence(ctx); err != nil {
		return err
	}
	_, err := s.reach(ctx, "push", "--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no", remoteName, refspec)
	return err
}
