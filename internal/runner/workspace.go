package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"orchestrator/internal/checkout"
	"orchestrator/internal/config"
	"orchestrator/internal/jail"
)

const (
	setupTimeout = time.Hour
	gitTimeout   = 10 * time.Minute

	fileObservations = "observations"
	fileBundle       = "work.bundle"
)

// These run in the jail, since a step can write the clone's hooks and config.
const (
	gitPrelude = `set -e
git() { command git -c core.hooksPath=/dev/null -c commit.gpgSign=false -c gc.auto=0 -c maintenance.auto=false "$@"; }
rm -f .git/index.lock
`
	// What setup leaves behind is no part of the work.
	afterSetup = gitPrelude + `git reset -q --hard "$FROM"
mkdir -p .git/info
git -c core.quotePath=false ls-files --others --exclude-standard > .git/made-by-setup
sed 's/[][*?\\ ]/\\&/g; s,^,/,' .git/made-by-setup >> .git/info/exclude`

	discardChanges = gitPrelude + `git reset -q --hard "$FROM"
git clean -qffd`

	// A step that rewrote history keeps its tree, on top of the commit that it was given.
	commitChanges = gitPrelude + `git add -A
git merge-base --is-ancestor "$FROM" HEAD || git reset -q --soft "$FROM"
git diff --cached --quiet || git commit -q -m "$MESSAGE"
test "$(git rev-parse HEAD)" = "$FROM" || git bundle create -q ` + jail.OutDir + "/" + fileBundle + ` "$FROM..HEAD"`
)

// inputs are the files that a step is given.
type inputs struct{ spec, guidance, failure []byte }

// workspace is a build's clone, and the directories through which a step is spoken to.
type workspace struct {
	*job
	root, clone, in, out string
}

func (j *job) workspace() workspace {
	root := filepath.Join(j.Dir, j.Build)
	return workspace{j, root, filepath.Join(root, "clone"), filepath.Join(root, "in"), filepath.Join(root, "out")}
}

func empty(dir string) error {
	if err := checkout.RemoveTree(dir); err != nil {
		return err
	}
	return os.MkdirAll(dir, 0o700)
}

// create makes the workspace afresh, at a commit.
func (w workspace) create(ctx context.Context, commit string) result {
	err := empty(w.root)
	if err == nil {
		err = w.Source.Clone(ctx, w.clone, commit, w.branch())
	}
	if err != nil {
		return failure("cloning", err)
	}
	setup := w.Source.Repo.Setup
	if setup == "" {
		return result{}
	}
	if out := w.exec(ctx, jail.Command{Script: setup, Network: true, Timeout: setupTimeout}); out.failure != "" {
		out.failure = "setup: " + out.failure
		return out
	}
	if err := w.git(ctx, afterSetup, commit, ""); err != nil {
		return failure("tidying up after setup", err)
	}
	return result{}
}

func (w workspace) exec(ctx context.Context, c jail.Command) (out result) {
	log := &tail{stream: w.Masker.Stream()}
	c.Dir, c.Stdout, c.Stderr = w.clone, log, log
	if err := w.Fence(ctx); err != nil {
		return failure("starting the command", err)
	}
	switch code, err := w.Jail.Run(ctx, c); {
	case errors.Is(err, jail.ErrTimeout):
		out.failure = fmt.Sprint("timed out after ", config.Duration{Duration: c.Timeout})
	case err != nil:
		out = failure("starting the command", err)
	case code != 0:
		out.failure, out.verdict = fmt.Sprint("exit code ", code), true
	}
	out.log = log.String()
	return out
}

func (w workspace) git(ctx context.Context, script, from, message string) error {
	if err := empty(w.out); err != nil {
		return err
	}
	out := w.exec(ctx, jail.Command{Script: script, Out: w.out, Timeout: gitTimeout, Env: []string{"FROM=" + from, "MESSAGE=" + message}})
	if out.failure != "" {
		return fmt.Errorf("%s: %s", out.failure, out.log)
	}
	return nil
}

// step runs a step on the commit that the workspace is at. Clean says that it is then at the result's.
func (w workspace) step(ctx context.Context, step config.Step, from string, in inputs) (out result, clean bool) {
	env, err := w.lay(step, in)
	if err != nil {
		out = failure("writing the step's files", err)
		out.commit = from
		return out, false
	}
	out = w.exec(ctx, jail.Command{Script: step.Run, Env: env, In: w.in, Out: w.out, Network: step.Network, Timeout: step.Timeout.Duration})
	out.commit, out.observations = from, readObservations(w.out, w.Masker)
	if w.recheck {
		return out, w.git(ctx, discardChanges, from, "") == nil
	}
	commit, err := w.keep(ctx, from, fmt.Sprintf("%s\n\nTicket: %s\nStep: %s", titleOf(string(in.spec)), w.Ticket, step.Name))
	if err != nil {
		lost := failure("committing its changes", err).failure
		out.failure, out.verdict, out.log = lost, false, out.log+"\n"+lost+"\n"
		return out, false
	}
	out.commit = commit
	return out, true
}

// lay puts out a step's files, and returns its environment.
func (w workspace) lay(step config.Step, in inputs) (env []string, _ error) {
	for _, name := range step.Env {
		if value := w.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	env = append(env, "ORCH_TICKET="+w.Ticket, "ORCH_BUILD="+w.Build, "ORCH_STEP="+step.Name, "ORCH_OBSERVATIONS="+jail.OutDir+"/"+fileObservations)
	err := errors.Join(empty(w.in), empty(w.out))
	if err != nil {
		return nil, err
	}
	for _, f := range []struct {
		variable, name string
		content        []byte
	}{{"ORCH_SPEC", "spec.md", in.spec}, {"ORCH_GUIDANCE", "guidance.md", in.guidance}, {"ORCH_FAILURE", "failure.log", in.failure}} {
		env = append(env, f.variable+"="+jail.InDir+"/"+f.name)
		err = errors.Join(err, os.WriteFile(filepath.Join(w.in, f.name), f.content, 0o600))
	}
	return env, errors.Join(err, os.WriteFile(filepath.Join(w.out, fileObservations), nil, 0o600))
}

// keep commits what a step changed, and takes it out of the workspace.
func (w workspace) keep(ctx context.Context, from, message string) (string, error) {
	if err := w.git(ctx, commitChanges, from, message); err != nil {
		return "", err
	}
	bundle := filepath.Join(w.out, fileBundle)
	if _, err := os.Lstat(bundle); errors.Is(err, fs.ErrNotExist) {
		return from, nil
	}
	commit, err := w.Source.Import(ctx, bundle, w.branch())
	if err != nil {
		return "", err
	}
	if follows, err := w.Source.Contains(ctx, commit, from); err != nil || !follows {
		return "", errors.Join(err, errors.New("they do not follow from the commit that the step was given"))
	}
	return commit, nil
}
