package config

import (
	"slices"
	"strings"
)

// Sandbox says how commands are isolated.
type Sandbox struct {
	Toolchains   []string `toml:"toolchains" doc:"Directories that commands may read besides the system's. Each one's bin directory, or else the directory itself, goes on PATH."`
	Network      bool     `toml:"network" doc:"Gives every command the host's network, with its local ports. Otherwise only setup has it."`
	MaxProcesses int      `toml:"max_processes" default:"1024" doc:"The most processes that one command may have at once."`
	TmpMiB       int      `toml:"tmp_mib" default:"1024" doc:"The size of a command's /tmp, which is kept in memory, in MiB."`
	Wrapper      []string `toml:"wrapper" default:"bubblewrap" doc:"A program and its arguments that isolate commands in place of bubblewrap, such as docker run. It must show {dir} at /workspace; see sandbox.md."`
}

const (
	minProcesses = 8
	maxTmpMiB    = 1 << 20
)

func (f *file) checkSandbox(s *Sandbox) {
	for i, dir := range s.Toolchains {
		key := element("sandbox.toolchains", i)
		if s.Toolchains[i] = f.resolve(key, dir); dir == "" || s.Toolchains[i] == "/" {
			f.reject(key, `must name a directory other than the root, such as "/opt/node"`)
		}
	}
	if s.MaxProcesses != 0 {
		f.checkMin("sandbox.max_processes", int64(s.MaxProcesses), minProcesses)
	}
	if s.TmpMiB < 0 || s.TmpMiB > maxTmpMiB {
		f.reject("sandbox.tmp_mib", "must be from 1 to %d", maxTmpMiB)
	}
	if len(s.Wrapper) == 0 {
		return
	}
	if !slices.ContainsFunc(s.Wrapper, func(arg string) bool { return strings.Contains(arg, "{dir}") }) {
		f.reject("sandbox.wrapper", "must have {dir} in an argument, to show that directory at /workspace")
	}
	if strings.Contains(s.Wrapper[0], "/") {
		s.Wrapper[0] = f.resolve("sandbox.wrapper", s.Wrapper[0])
	}
}
