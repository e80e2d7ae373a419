package config

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

func TestCheckout(t *testing.T) {
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	deep := filepath.Join(root, "a", "b")
	must(t, os.MkdirAll(deep, 0o700))
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(deep, link))
	t.Setenv("GIT_DIR", filepath.Join(root, "elsewhere"))

	const scp = "git@github.com:Acme/Widgets.git"
	upstream := filepath.Join(root, "..", "upstream")
	for _, step := range []struct {
		args []string
		want Repo
	}{
		{[]string{"init"}, Repo{URL: "file://" + root, Origin: root, Path: root}},
		{[]string{"remote", "add", "origin", scp}, Repo{URL: "https://github.com/acme/widgets", Origin: scp, Path: root}},
		{[]string{"remote", "set-url", "origin", "../upstream"}, Repo{URL: "file://" + upstream, Origin: upstream, Path: root}},
	} {
		_, err := git(t.Context(), root, step.args...)
		must(t, err)
		for _, dir := range []string{root, deep, link} {
			if got, ok := Checkout(t.Context(), dir); !ok || !reflect.DeepEqual(got, step.want) {
				t.Errorf("after git %v, %s gives %+v, %v", step.args, dir, got, ok)
			}
		}
	}
}

func TestCheckoutStartsNoGitOutsideARepository(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "git"), []byte("#!/bin/sh\n: >\"$0.ran\"\n"), 0o700))
	t.Setenv("PATH", dir)
	if got, ok := Checkout(t.Context(), dir); ok {
		t.Errorf("got %+v", got)
	}
	if _, err := os.Stat(filepath.Join(dir, "git.ran")); err == nil {
		t.Error("git was started")
	}
}
