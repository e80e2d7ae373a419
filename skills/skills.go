// Package skills holds the agent's instructions.
package skills

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"orchestrator/internal/text"
)

//go:embed operate/SKILL.md
var operate string

const maxKiB = 64

// frontMatter is a leading block between "---" lines that is empty or opens,
// after any comments, with a YAML key. Prose between two rules is not one.
var frontMatter = regexp.MustCompile(`\A---[ \t]*\n(?:[ \t]*(?:#.*)?\n)*(?:[ \t]*["']?[\w-]+["']?[ \t]*:.*\n(?:.*\n)*?)??---[ \t]*(?:\n|\z)`)

// Operate returns the on-call agent's instructions without their front matter:
// the built-in ones, or those in the file at overridePath if that is not empty.
func Operate(overridePath string) (string, error) {
	if overridePath == "" {
		return body(operate), nil
	}
	skill, err := read(overridePath)
	if err != nil {
		return "", fmt.Errorf("read skill %s: %w; correct the file, or remove orchestrator.skill from the config to use the built-in one", overridePath, err)
	}
	return skill, nil
}

func read(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", errors.Unwrap(err) // the caller names the file
	}
	defer f.Close()
	data, err := text.Decode(f, maxKiB)
	if err != nil {
		return "", err
	}
	if !utf8.Valid(data) {
		return "", errors.New("the file is not UTF-8 text")
	}
	skill := body(string(data))
	if skill == "" {
		return "", errors.New("the file has no instructions")
	}
	return skill, nil
}

func body(markdown string) string {
	markdown = strings.TrimSpace(text.Clean(markdown))
	return strings.TrimSpace(markdown[len(frontMatter.FindString(markdown)):])
}
