package sandbox

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
)

const (
	maxFile  = 1 << 20
	asBase64 = "base64"
	asText   = "utf8"
)

func checkPath(field, name string) error {
	switch {
	case strings.ContainsRune(name, 0):
		return fault.Invalid("%s must not contain a NUL character", field)
	case path.IsAbs(name), slices.Contains(strings.Split(name, "/"), ".."):
		return fault.Invalid("%s %.200q escapes the checkout; give a relative path with no \"..\"", field, name)
	}
	return nil
}

// pathFault says what is wrong with a name, without the host's path to the sandbox.
func pathFault(field, name string, err error) error {
	errno, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fault.Missing("%s %.200q does not exist in the sandbox", field, name)
	case errno == syscall.ENXIO: // a socket, or a FIFO with no reader
		return notRegular(name)
	case fromSystem:
		return fault.Refused("%s %.200q cannot be used: %v", field, name, errno)
	}
	// That is the one failure that os.Root adds, and it has no exported value.
	return fault.Invalid("%s %.200q escapes the checkout through a symbolic link", field, name)
}

func notRegular(name string) error { return fault.Refused("path %.200q is not a regular file", name) }

func (b box) checkDir(name string) error {
	root, err := os.OpenRoot(b.work())
	if err != nil {
		return pathFault("cwd", name, err)
	}
	defer root.Close()
	switch info, err := root.Stat(name); {
	case err != nil:
		return pathFault("cwd", name, err)
	case !info.IsDir():
		return fault.Refused("cwd %.200q is not a directory", name)
	}
	return nil
}

// open opens a regular file in the checkout. A detached command may be changing
// the tree, so it asks the open file what it is, and never blocks on a FIFO.
func (b box) open(name string, flag int) (*os.File, error) {
	root, err := os.OpenRoot(b.work())
	if err != nil {
		return nil, pathFault("path", name, err)
	}
	defer root.Close()
	flag |= syscall.O_NONBLOCK
	f, err := root.OpenFile(name, flag, 0o644)
	if errors.Is(err, fs.ErrNotExist) && flag&os.O_CREATE != 0 {
		if err = root.MkdirAll(path.Dir(name), 0o755); err == nil {
			f, err = root.OpenFile(name, flag, 0o644)
		}
	}
	if err != nil {
		return nil, pathFault("path", name, err)
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		f.Close()
		return nil, notRegular(name)
	}
	return f, nil
}

// ReadInput is the input of sandbox.read_file.
type ReadInput struct {
	registry.Repo
	Path     string `json:"path" jsonschema:"required,minLength=1,maxLength=4096" jsonschema_description:"The file, relative to the checkout."`
	Encoding string `json:"encoding,omitzero" jsonschema:"enum=utf8,enum=base64,default=utf8" jsonschema_description:"How the content is written: as text, or the exact bytes in base64."`
}

// Canonicalise refuses a path that leads out.
func (in *ReadInput) Canonicalise() error { return checkPath("path", in.Path) }

// ReadResult is the result of sandbox.read_file.
type ReadResult struct {
	Encoding string `json:"encoding"`
	Bytes    int    `json:"bytes"`
	Content  string `json:"content"`
}

func (s *Service) readFile(ctx context.Context, c *registry.Call, in *ReadInput) (ReadResult, error) {
	return use(ctx, s, c, in.Repo, nil, func(b box) (ReadResult, error) {
		f, err := b.open(in.Path, os.O_RDONLY)
		if err != nil {
			return ReadResult{}, err
		}
		defer f.Close()
		data, err := io.ReadAll(io.LimitReader(f, maxFile+1))
		switch {
		case err != nil:
			return ReadResult{}, pathFault("path", in.Path, err)
		case len(data) > maxFile:
			return ReadResult{}, fault.Invalid("path %.200q is over %s; read a part of it with sandbox.exec", in.Path, fault.Bytes(maxFile)).WithCode(fault.CodeTooLarge)
		case in.Encoding == asBase64 || !utf8.Valid(data) || slices.Contains(data, 0):
			return ReadResult{asBase64, len(data), base64.StdEncoding.EncodeToString(data)}, nil
		}
		// Text with no secret comes as it is, so that writing it back changes nothing.
		content := string(data)
		if scrubbed := s.masker.Scrub(content); strings.Contains(scrubbed, text.Marker) || s.masker.Mask(content) != content {
			content = scrubbed
		}
		return ReadResult{asText, len(data), content}, nil
	})
}

// WriteInput is the input of sandbox.write_file.
type WriteInput struct {
	ReadInput
	Content string `json:"content" jsonschema:"required" jsonschema_description:"The whole new content, at most 1 MiB."`
}

// Verbatim keeps the content as it was sent, since it goes to a file and not to the log.
func (in *WriteInput) Verbatim() (name string, into *string) { return "content", &in.Content }

// WriteResult is the result of sandbox.write_file.
type WriteResult struct {
	Path  string `json:"path"`
	Bytes int    `json:"bytes"`
}

func (in *WriteInput) data() (data []byte, err error) {
	if in.Encoding != asBase64 {
		data = []byte(in.Content)
	} else if data, err = base64.StdEncoding.DecodeString(in.Content); err != nil {
		return nil, fault.Invalid("content is not base64: %v", err)
	}
	if len(data) > maxFile {
		return nil, fault.TooLarge("content", len(data), maxFile)
	}
	return data, nil
}

func (s *Service) writeFile(ctx context.Context, c *registry.Call, in *WriteInput) (WriteResult, error) {
	data, err := in.data()
	if err != nil {
		return WriteResult{}, err
	}
	preview := &event.Preview{Summary: fmt.Sprintf("Write %d bytes to %.200q in the sandbox.", len(data), in.Path)}
	preview.Show("content", brief(s.masker.Scrub(in.Content)))
	return use(ctx, s, c, in.Repo, preview, func(b box) (WriteResult, error) {
		f, err := b.open(in.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
		if err != nil {
			return WriteResult{}, err
		}
		_, err = f.Write(data)
		if err := errors.Join(err, f.Close()); err != nil {
			return WriteResult{}, pathFault("path", in.Path, err)
		}
		return WriteResult{in.Path, len(data)}, nil
	})
}
