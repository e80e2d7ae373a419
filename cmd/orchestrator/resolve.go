package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/config"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
	"orchestrator/internal/sessions"
	"orchestrator/internal/text"
	"orchestrator/internal/tokens"
)

// candidates is how many matches of an ambiguous prefix are listed.
const candidates = 10

// hint is a command to suggest, which reaches the same daemon as this one.
func (a *app) hint(words ...string) string {
	return "orchestrator " + strings.Join(words, " ") + dataDirArg(a.dataDir)
}

// sessionFilter resolves a --session flag. A purged session is not found and still
// has records, so a name that matches no session stands, and missing says so.
func (a *app) sessionFilter(ctx context.Context, name string) (id string, missing, _ error) {
	if name == "" {
		return "", nil, nil
	}
	switch s, err := a.findSession(ctx, name); {
	case err == nil:
		return s.Value.ID, nil, nil
	case fault.From(err).Kind == fault.NotFound:
		return name, err, nil
	default:
		return "", nil, err
	}
}

// findSession reads the session with that id, or else the only one whose id starts so.
func (a *app) findSession(ctx context.Context, name string) (client.Result[session.View], error) {
	found, err := a.client.Session(ctx, name)
	if !client.IsKind(err, fault.NotFound) {
		return found, err
	}
	list, err := client.Call[sessions.List](ctx, a.client, "sessions.list", client.Input{"prefix": name, "limit": candidates})
	switch matches := list.Value.Sessions; {
	case err != nil:
		return found, err
	case len(matches) == 0:
		return found, fault.Missing("there is no session %s; `%s` lists them", name, a.hint("sessions"))
	case len(matches) == 1:
		return a.client.Session(ctx, matches[0].ID)
	default:
		return found, ambiguous(name, "session", list.Value.Cursor != "", matches, func(s sessions.Entry) string { return s.ID + "  " + s.Repo })
	}
}

// findApproval returns the pending approval whose id starts so. A whole id that
// is not pending comes back alone, since answering it tells what became of it.
func (a *app) findApproval(ctx context.Context, prefix string) (none session.PendingApproval, _ error) {
	prefix = strings.ToUpper(strings.TrimSpace(prefix))
	if len(prefix) > ulid.EncodedSize {
		return none, fault.Missing("there is no approval %.40s; `%s` lists those that are pending", prefix, a.hint("approvals"))
	}
	list, err := client.Call[sessions.Approvals](ctx, a.client, "approvals.list", client.Input{"prefix": prefix, "limit": candidates})
	switch matches := list.Value.Approvals; {
	case err != nil:
		return none, err
	case list.Value.Total > 1:
		return none, ambiguous(prefix, "approval", list.Value.Cursor != "", matches, func(p session.PendingApproval) string {
			return p.ID + "  " + p.Session + "  " + p.Preview.Summary
		})
	case len(matches) == 1:
		return matches[0], nil
	case len(prefix) == ulid.EncodedSize:
		return session.PendingApproval{ID: prefix}, nil
	}
	return none, fault.Missing("no pending approval starts with %s; `%s` lists them, and a whole id tells how one was answered", prefix, a.hint("approvals"))
}

func ambiguous[T any](prefix, what string, more bool, matches []T, describe func(T) string) error {
	list := ""
	for _, m := range matches {
		list += "\n  " + text.Line(describe(m), 200)
	}
	if more {
		list += "\n  and more"
	}
	return fault.Invalid("more than one %s starts with %s; give more of the id:%s", what, prefix, list).WithCode("ambiguous")
}

func repoFlag(cmd *cobra.Command, repo *string, usage string) {
	cmd.Flags().StringVar(repo, "repo", "", usage)
}

// repoOf returns the repository that --repo names, by URL or by the path of a checkout. Without the flag it is this checkout's.
func repoOf(ctx context.Context, flag string) (string, error) {
	dir := flag
	if flag == "" {
		dir = "."
	}
	if filepath.IsAbs(dir) || strings.HasPrefix(dir, ".") {
		if _, err := os.Stat(dir); err == nil {
			if repo, ok := config.Checkout(ctx, dir); ok {
				return repo.URL, nil
			}
		}
	}
	if flag == "" {
		return "", fault.Invalid("this directory is not in a git checkout; name the repository with --repo URL")
	}
	return flag, nil
}

// repoFilter is repoOf for a listing, where no flag means every repository.
func repoFilter(ctx context.Context, flag string) (string, error) {
	if flag == "" {
		return "", nil
	}
	return repoOf(ctx, flag)
}

// completion offers what a listing has for a command's first argument. A shell must not hang on a daemon that does.
func completion[T any](a *app, op string, input func(typed string) client.Input, offers func(T) [][2]string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (words []cobra.Completion, _ cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		list, _ := client.Call[T](ctx, a.client, op, input(typed))
		for _, offer := range offers(list.Value) {
			if strings.HasPrefix(strings.ToUpper(offer[0]), strings.ToUpper(typed)) {
				words = append(words, cobra.CompletionWithDesc(text.Line(offer[0], 200), text.Line(offer[1], 80)))
			}
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}

func byPrefix(typed string) client.Input { return client.Input{}.With("prefix", typed) }
func everything(string) client.Input     { return client.Input{} }

func (a *app) completeSessions() cobra.CompletionFunc {
	return completion(a, "sessions.list", byPrefix, func(l sessions.List) (offers [][2]string) {
		for _, s := range l.Sessions {
			offers = append(offers, [2]string{s.ID, string(s.Status) + " " + s.Repo})
		}
		return offers
	})
}

func (a *app) completeApprovals() cobra.CompletionFunc {
	return completion(a, "approvals.list", byPrefix, func(l sessions.Approvals) (offers [][2]string) {
		for _, p := range l.Approvals {
			offers = append(offers, [2]string{p.ID, p.Preview.Summary})
		}
		return offers
	})
}

func (a *app) completeOperations() cobra.CompletionFunc {
	return completion(a, "tools.list", everything, func(l registry.Listing) (offers [][2]string) {
		for _, op := range l.Tools {
			offers = append(offers, [2]string{op.Name, op.Description})
		}
		return offers
	})
}

func (a *app) completeTokens() cobra.CompletionFunc {
	return completion(a, "tokens.list", everything, func(l tokens.Listing) (offers [][2]string) {
		for _, t := range l.Tokens {
			if t.RevokedAt.IsZero() {
				offers = append(offers, [2]string{t.Name, string(t.Level)})
			}
		}
		return offers
	})
}
