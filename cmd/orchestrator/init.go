package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"

	"orchestrator/internal/config"
	"orchestrator/internal/fault"
	"orchestrator/internal/render"
)

const afterInit = "Next: name a model in it, test it with `orchestrator doctor`, and start `orchestrator serve`."

func (a *app) initCommand() *cobra.Command {
	var force bool
	var org, apiURL string
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write an " + config.DefaultFile + " for this checkout, or for an organisation on GitHub",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			apiURL, err := checkAPIURL(apiURL)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("github-org") {
				return a.initOrg(cmd.Context(), org, cmp.Or(apiURL, config.GitHubAPI("github.com")), force)
			}
			repo, inCheckout := config.Checkout(cmd.Context(), ".")
			connected := githubTable(repo.URL, apiURL)
			if err := writeConfig(starterConfig(checkoutTable(repo.URL)+connected), force); err != nil {
				return err
			}
			a.show(map[string]string{"path": config.DefaultFile, "repo": repo.URL}, func() {
				if inCheckout {
					a.out.Linef(render.Plain, "Wrote %s for %s.", config.DefaultFile, repo.URL)
				} else {
					a.out.Linef(render.Plain, "Wrote %s. This is not a git checkout, so fill in [[repos]] yourself.", config.DefaultFile)
				}
				if connected != "" {
					a.out.Linef(render.Plain, "It connects to GitHub with the token in %s.", config.GitHubTokenEnv)
				}
				a.out.Linef(render.Plain, afterInit)
			})
			return nil
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "replace the file if it exists")
	cmd.Flags().StringVar(&org, "github-org", "", "serve this organisation's unarchived repositories, as $"+config.GitHubTokenEnv+" sees them")
	cmd.Flags().StringVar(&apiURL, "github-api-url", "", "the root of the API of a GitHub Enterprise Server")
	return cmd
}

func writeConfig(content string, force bool) error {
	mode := os.O_EXCL
	if force {
		mode = os.O_TRUNC
	}
	f, err := os.OpenFile(config.DefaultFile, os.O_WRONLY|os.O_CREATE|mode, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fault.Conflicts("%s already exists; edit it, or replace it with --force", config.DefaultFile)
	} else if err != nil {
		return err
	}
	_, err = f.WriteString(content)
	return cmp.Or(err, f.Close())
}

func checkoutTable(repo string) string {
	if repo == "" {
		return "# [[repos]]\n# url = 'https://github.com/acme/widgets'\n# session = 'oncall'\n"
	}
	return "[[repos]]\n" + setting("url", repo) + "path = '.'\nsession = 'oncall'\n"
}

// starterConfig shows the defaults as comments, so that the file follows them when they change.
func starterConfig(repos string) string {
	defaults := config.Default()
	repos += "\n# To have ready tickets built, add [[repos.steps]] tables, each with name and run.\n"
	return fmt.Sprintf(`# Settings that are commented out show their defaults. Secrets stay out of this
# file: a key that ends in _env names an environment variable.

[model]
# Any OpenAI-compatible server will do; a local one is like http://127.0.0.1:8080/v1.
# name = ''  # required, here or in $ORCHESTRATOR_MODEL
%s%s
[orchestrator]
# The calls that wait for a person, as tool or tool:qualifier.
%s
# The events that wake a standing session.
%s
# The repository, and its standing session.
%s`,
		comment(setting("base_url", defaults.Model.BaseURL)), comment(setting("api_key_env", defaults.Model.APIKeyEnv)),
		comment(setting("approvals", defaults.Orchestrator.Approvals)), comment(setting("wake", defaults.Orchestrator.Wake)), repos)
}

func setting[T string | []string](key string, value T) string {
	var out strings.Builder
	_ = toml.NewEncoder(&out).SetArraysMultiline(true).Encode(map[string]T{key: value}) // strings always encode
	return out.String()
}

func comment(lines string) (out string) {
	for line := range strings.Lines(lines) {
		out += "# " + line
	}
	return out
}
