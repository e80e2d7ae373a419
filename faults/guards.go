package main

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// guard is a piece of the product's source, and what stands in its place to take it out.
type guard struct{ file, with, without string }

var guards = map[string]guard{
	// A call that an earlier worker started is not started again.
	"in-doubt": {"internal/turn/worker.go", "next.calls[0].Key == inDoubt", "next.calls[0].Key == inDoubt && false"},
	// A write with a key that has been used returns the first result.
	"receipts": {"internal/aggregate/write.go", "e.receipts[in.Key]; ok", "e.receipts[in.Key]; ok && false"},
	// A session drops the wakes that it has.
	"wake-position": {"internal/session/commands.go", "w.Position > s.WakeAfter", "true"},
}

func guardNames() string { return strings.Join(slices.Sorted(maps.Keys(guards)), ", ") }

// source returns the guard's file, and its text without the guard.
func (g guard) source() (path, text string, _ error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", "", fmt.Errorf("find the module: %w", err)
	}
	path = filepath.Join(strings.TrimSpace(string(root)), g.file)
	data, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	} else if n := strings.Count(string(data), g.with); n != 1 {
		return "", "", fmt.Errorf("%s has %q %d times, and not once", g.file, g.with, n)
	}
	return path, strings.Replace(string(data), g.with, g.without, 1), nil
}

// overlay returns the flags that build the daemon without a guard, if one is named.
func overlay(dir, name string) ([]string, error) {
	g, ok := guards[name]
	if name == "" {
		return nil, nil
	} else if !ok {
		return nil, fmt.Errorf("there is no guard %q; there are %s", name, guardNames())
	}
	path, text, err := g.source()
	if err != nil {
		return nil, err
	}
	changed, list := filepath.Join(dir, "unguarded.go.txt"), filepath.Join(dir, "overlay.json")
	if err := os.WriteFile(changed, []byte(text), 0o600); err != nil {
		return nil, err
	}
	data, _ := json.Marshal(map[string]map[string]string{"Replace": {path: changed}}) // paths are text
	return []string{"-overlay", list}, os.WriteFile(list, data, 0o600)
}
