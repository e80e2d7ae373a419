package checkout

import (
	"context"
	"fmt"
	"strconv"
	"strings"
)

// File is a regular file of a commit.
type File struct {
	Path string
	Size int
	blob string
}

// Files lists a commit's files from the private repository, without symbolic links and submodules.
func (s *Source) Files(ctx context.Context, commit string) (files []File, _ error) {
	if err := checkIDs(commit); err != nil {
		return nil, err
	}
	out, err := s.git(ctx, "ls-tree", "-r", "-l", "-z", commit)
	if err != nil {
		return nil, err
	}
	for entry := range strings.SplitSeq(out, "\x00") {
		meta, path, _ := strings.Cut(entry, "\t")
		if f := strings.Fields(meta); len(f) == 4 && strings.HasPrefix(f[0], "100") {
			size, err := strconv.Atoi(f[3])
			if err != nil {
				return nil, fmt.Errorf("the size of %q: %w", path, err)
			}
			files = append(files, File{path, size, f[2]})
		}
	}
	return files, nil
}

// Read returns the contents of files that Files listed, in their order. The caller bounds their size.
func (s *Source) Read(ctx context.Context, files []File) ([]string, error) {
	var blobs strings.Builder
	for _, f := range files {
		blobs.WriteString(f.blob + "\n")
	}
	out, err := command{dir: s.dir, args: []string{"cat-file", "--batch"}, stdin: strings.NewReader(blobs.String())}.run(ctx)
	if err != nil {
		return nil, err
	}
	contents := make([]string, len(files))
	for i, f := range files {
		rest, ok := strings.CutPrefix(out, fmt.Sprintf("%s blob %d\n", f.blob, f.Size))
		if !ok || len(rest) < f.Size {
			return nil, fmt.Errorf("git cannot read %q", f.Path)
		}
		contents[i], out = rest[:f.Size], strings.TrimPrefix(rest[f.Size:], "\n")
	}
	return contents, nil
}

// LocalTips returns a text that changes when any branch of a repository on this machine does.
// For any other repository, local is false. Like LocalDefault, it fetches nothing and takes no lock.
func (s *Source) LocalTips(ctx context.Context) (tips string, local bool, err error) {
	if s.remote.path == "" {
		return "", false, nil
	}
	tips, err = command{dir: s.remote.path, args: []string{"for-each-ref", "--format=%(objectname) %(refname)%(HEAD)", heads, originHeads}, asUser: true}.run(ctx)
	return tips, true, err
}
