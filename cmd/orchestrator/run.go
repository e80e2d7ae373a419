package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/reporter"
)

var notInSlug = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

func (a *app) runCommand() *cobra.Command {
	var repo string
	o := reporter.Options{}
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command as a reported build",
		Long: `Run a command and report it as a build, with its log. Input, output, signals and
the exit status pass through. The agent or an operator can pause, resume and
abort it. If the daemon cannot be reached, run warns once and carries on.`,
		Example: `  orchestrator run -- make test
  orchestrator run --slug "nightly-$CI_JOB_ID" --phase test --hold 30m -- ./test.sh`,
		Args: func(cmd *cobra.Command, args []string) error {
			return named("COMMAND")(cmd, args[:min(len(args), 1)])
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Command, o.Client, o.Log = args, a.client, a.log
			o.Source = reporter.Detect(cmd.Context(), ".", os.Getenv)
			if repo != "" {
				o.Repo, _ = repoOf(cmd.Context(), repo) // it fails only without a flag
			}
			// A slug is often made from a branch's name.
			o.Slug = cmp.Or(notInSlug.ReplaceAllString(o.Slug, "-"), "run-"+strings.ToLower(rand.Text()[:8]))
			if o.Unavailable = a.unconfigured(); o.Unavailable == nil && o.Repo == "" {
				o.Unavailable = errors.New("this is not a git checkout; name the repository with --repo URL")
			}
			return exitCode(reporter.Run(cmd.Context(), o))
		},
	}
	f := cmd.Flags()
	f.SetInterspersed(false)
	repoFlag(cmd, &repo, "the build's `repository` (default this checkout's, else the CI's)")
	f.StringVar(&o.Slug, "slug", "", "the build's `name` (default a new one)")
	f.StringVar(&o.Phase, "phase", "build", "the `name` of the phase that the command is")
	f.DurationVar(&o.Hold, "hold", 0, "keep a failed build open this long, for the agent or an operator to act on")
	return cmd
}

// unconfigured says why no daemon is worth waiting for. One that has used the data directory may only be restarting.
func (a *app) unconfigured() error {
	_, err := locate(a.dataDir, os.Getenv)
	if dir, dirErr := dataDir(a.dataDir, os.Getenv); client.Transient(err) && dirErr == nil {
		if used, _ := os.ReadDir(dir); len(used) > 0 {
			return nil
		}
	}
	return err
}
