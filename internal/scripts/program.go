package scripts

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"orchestrator/internal/text"
)

// Host is where configured programs run.
type Host struct {
	// Dir is the config file's directory.
	Dir    string
	Getenv func(string) string
	Masker *text.Masker
}

// CheckProgram fails unless the command's program can be run.
func CheckProgram(command []string) error {
	if _, err := exec.LookPath(command[0]); err != nil {
		return fmt.Errorf("the program %s is missing or cannot be run: %w", command[0], errors.Unwrap(err))
	}
	return nil
}

// Command returns a command whose environment has only PATH and the named variables.
func (h Host) Command(argv, variables []string) (*exec.Cmd, *Stderr) {
	cmd, stderr := exec.Command(argv[0], argv[1:]...), &Stderr{masker: h.Masker}
	cmd.Dir, cmd.Stderr = h.Dir, stderr
	cmd.WaitDelay = time.Second // for a child that is left holding the pipes
	cmd.Env = []string{"PATH=" + cmp.Or(h.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin")}
	for _, name := range variables {
		if value := h.Getenv(name); value != "" {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd, stderr
}

// Stderr keeps the end of what a program says about itself.
type Stderr struct {
	masker *text.Masker
	mu     sync.Mutex
	end    []byte
}

func (s *Stderr) Write(p []byte) (int, error) {
	const keep = 64 << 10 // far more than is shown, so that no secret is cut before it is masked
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.end = append(s.end, p...); len(s.end) > 2*keep {
		s.end = slices.Delete(s.end, 0, len(s.end)-keep)
	}
	return len(p), nil
}

// Suffix is the masked end of stderr, to append to an error.
func (s *Stderr) Suffix() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if end := strings.TrimSpace(s.masker.Scrub(string(s.end))); end != "" {
		return "; stderr: " + text.Tail(end, 2000)
	}
	return ""
}
