package jail

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var systemDirs = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"}

// etc is what programs need of /etc. The rest stays out: it holds keys, and services' environment files.
var etc = []string{
	"alternatives", "ld.so.cache", "passwd", "group", "hosts", "resolv.conf", "nsswitch.conf", "protocols", "services",
	"os-release", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust", "ca-certificates/extracted",
	"crypto-policies", "fonts", "java*",
}

// A mount is bubblewrap's arguments for one path.
type mount struct {
	at   string
	args []string
}

// view returns the arguments that show the host's read-only directories, and the PATH to go with them.
func view(cfg Config) (args []string, path string, err error) {
	var mounts []mount
	shown := map[string]string{} // from the path inside to the real one
	show := func(at string) error {
		source, err := filepath.EvalSymlinks(at)
		if err == nil {
			shown[at] = source
			mounts = append(mounts, mount{at, []string{"--ro-bind", source, at}})
		}
		return err
	}
	for _, dir := range systemDirs {
		if target, err := os.Readlink(dir); err == nil {
			mounts = append(mounts, mount{dir, []string{"--symlink", target, dir}})
		} else {
			_ = show(dir) // no system has them all
		}
	}
	for _, pattern := range etc {
		found, _ := filepath.Glob("/etc/" + pattern)
		for _, name := range found {
			_ = show(name) // a broken link shows nothing
		}
	}
	var dirs []string
	for _, dir := range cfg.Toolchains {
		if err := show(dir); err != nil {
			return nil, "", fmt.Errorf("a toolchain cannot be read (%w); correct toolchains under [sandbox]", err)
		}
		if bin := filepath.Join(dir, "bin"); isDir(bin) {
			dir = bin
		}
		dirs = append(dirs, dir)
	}
	for _, dir := range filepath.SplitList(cfg.Path) {
		if slices.ContainsFunc(slices.Concat(systemDirs, cfg.Toolchains), func(top string) bool { return within(top, dir) }) {
			dirs = append(dirs, dir)
		}
	}
	dirs = append(dirs, "/usr/local/bin", "/usr/bin", "/bin")

	covers, seal := cover(cfg.Hide, shown)
	// Outer paths come first, so a toolchain shows through a hidden home, and a data directory in that toolchain does not.
	mounts = append(mounts, covers...)
	slices.SortStableFunc(mounts, func(a, b mount) int { return cmp.Compare(len(a.at), len(b.at)) })
	for _, m := range mounts {
		args = append(args, m.args...)
	}
	return append(args, seal...), strings.Join(dirs, ":"), nil
}

// cover puts something empty over each place where a hidden path would show. Seal makes those read-only.
func cover(hide []string, shown map[string]string) (covers []mount, seal []string) {
	var dirs []string
	for _, name := range hide {
		if name == "" {
			continue
		}
		name, _ = filepath.Abs(name)
		hidden, err := filepath.EvalSymlinks(name)
		if err != nil {
			continue // nothing is there
		}
		for top, source := range shown {
			if !within(source, hidden) {
				continue
			}
			at := filepath.Join(top, strings.TrimPrefix(hidden, source))
			if isDir(hidden) {
				covers, dirs = append(covers, mount{at, []string{"--tmpfs", at}}), append(dirs, at)
			} else {
				covers = append(covers, mount{at, []string{"--ro-bind", os.DevNull, at}})
			}
		}
	}
	for _, dir := range dirs {
		seal = append(seal, "--remount-ro", dir)
	}
	return covers, seal
}

func within(dir, name string) bool {
	rel, err := filepath.Rel(dir, name)
	return err == nil && filepath.IsLocal(rel)
}

func isDir(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}
