package main

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/render"
	"orchestrator/internal/tokens"
)

func (a *app) tokensCommand() *cobra.Command {
	cmd := a.tokensListCommand()
	cmd.Use, cmd.Short, cmd.Aliases = "tokens", "List and manage access tokens", []string{"token"}
	cmd.AddCommand(a.tokensCreateCommand(), a.tokensListCommand(), a.tokensRotateCommand(), a.tokensRevokeCommand())
	return cmd
}

func (a *app) tokensListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List tokens, without their secrets",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			found, err := list[tokens.Listing](cmd.Context(), a.client, "tokens.list", "tokens", client.Input{}, paging{all: true})
			if err != nil {
				return err
			}
			rows, now := make([][]string, len(found.Value.Tokens)), time.Now()
			for i, t := range found.Value.Tokens {
				rows[i] = []string{t.Name, string(t.Level), tokenState(t, now), render.Relative(t.CreatedAt, now), cmp.Or(strings.Join(t.Repos, ", "), "all")}
			}
			a.show(found.JSON, func() { a.out.Table([]string{"NAME", "LEVEL", "STATE", "CREATED", "REPOS"}, rows) })
			return nil
		},
	}
}

func tokenState(t tokens.Record, now time.Time) string {
	switch {
	case !t.RevokedAt.IsZero():
		return "revoked"
	case t.ExpiresAt.IsZero():
		return "active"
	case t.ExpiresAt.After(now):
		return "expires " + render.Relative(t.ExpiresAt, now)
	}
	return "expired"
}

// expiresFlag puts the time that it is given into input.
func expiresFlag(cmd *cobra.Command, input client.Input) {
	cmd.Flags().Func("expires", "`when` it stops working: 12h, 90d, a date or an RFC 3339 time", func(s string) error {
		at, err := parseWhen(s, time.Now())
		input["expiresAt"] = at
		return err
	})
}

func parseWhen(s string, now time.Time) (time.Time, error) {
	if digits, ok := strings.CutSuffix(s, "d"); ok {
		if days, err := strconv.ParseUint(digits, 10, 16); err == nil {
			return now.AddDate(0, 0, int(days)), nil
		}
	}
	if d, err := time.ParseDuration(s); err == nil {
		return now.Add(d), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, s, now.Location()); err == nil {
			return at, nil
		}
	}
	return time.Time{}, errors.New("write it like 12h, 90d, 2030-01-31 or 2030-01-31T09:00:00Z")
}

func (a *app) tokensCreateCommand() *cobra.Command {
	var level string
	var repos []string
	input := client.Input{}
	cmd := &cobra.Command{
		Use:     "create NAME --level LEVEL",
		Short:   "Make a token, and print its secret this once",
		Example: "  orchestrator tokens create ci --level reporter --repo . --expires 90d",
		Args:    named("NAME"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			for i, repo := range repos {
				if repos[i], err = repoOf(cmd.Context(), repo); err != nil {
					return err
				}
			}
			input["name"], input["level"], input["repos"] = args[0], level, repos
			return a.issue(cmd.Context(), "tokens.create", input)
		},
	}
	choiceFlag(cmd, &level, "level", "", "what it may do", levels...)
	_ = cmd.MarkFlagRequired("level")
	cmd.Flags().StringArrayVar(&repos, "repo", nil, "a `repository` that it reaches; may be repeated (default all)")
	expiresFlag(cmd, input)
	return cmd
}

func (a *app) tokensRotateCommand() *cobra.Command {
	input := client.Input{}
	cmd := &cobra.Command{
		Use:               "rotate NAME",
		Short:             "Give a token a new secret, and end the old one",
		Args:              named("NAME"),
		ValidArgsFunction: a.completeTokens(),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.issue(cmd.Context(), "tokens.rotate", input.With("name", args[0]))
		},
	}
	expiresFlag(cmd, input)
	return cmd
}

// issue prints the secret alone on stdout, so that a script can capture it.
func (a *app) issue(ctx context.Context, op string, input client.Input) error {
	issued, err := client.Call[tokens.Issued](ctx, a.client, op, input)
	if err == nil {
		a.show(issued.JSON, func() {
			t := issued.Value
			a.log.Linef(render.Dim, "The %s token of %s, shown only this once. Its holder sets it as %s.", string(t.Level), t.Name, envToken)
			a.out.Linef(render.Plain, "%s", t.Token)
		})
	}
	return err
}

func (a *app) tokensRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "revoke NAME",
		Short:             "End a token's access for good",
		Args:              named("NAME"),
		ValidArgsFunction: a.completeTokens(),
		RunE: func(cmd *cobra.Command, args []string) error {
			revoked, err := client.Call[tokens.Revocation](cmd.Context(), a.client, "tokens.revoke", client.Input{"name": args[0]})
			if err == nil {
				a.show(revoked.JSON, func() {
					a.out.Linef(render.Plain, "Revoked the token of %s.", revoked.Value.Name)
					if lost := revoked.Value.Sessions; len(lost) > 0 {
						a.out.Linef(render.Yellow, "These sessions have lost their operator, and can no longer call tools: %s", strings.Join(lost, ", "))
					}
				})
			}
			return err
		},
	}
}
