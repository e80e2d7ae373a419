package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"orchestrator/internal/backup"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/render"
)

func (a *app) backupCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write the running daemon's whole store to a file",
		Long: `Write the running daemon's whole store to a file, while it goes on working. This
takes an admin's token. The file appears only once it is whole and on disk.`,
		Args: named("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			contents, size, err := a.backup(ctx, args[0], force)
			if err != nil {
				return err
			}
			a.show(struct {
				File  string `json:"file"`
				Bytes int64  `json:"bytes"`
				backup.Contents
			}{args[0], size, contents}, func() {
				a.out.Linef(render.Plain, "Wrote %s: %s, %.2f MB. It has every conversation and log, so keep it private.",
					args[0], render.Count(int(contents.Commits), "commit"), max(float64(size)/1e6, 0.01))
			})
			return nil
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "replace the file if it exists, once the new one is whole")
	return cmd
}

func (a *app) backup(ctx context.Context, path string, force bool) (contents backup.Contents, size int64, _ error) {
	exists := fault.Conflicts("%s already exists; choose another name, or pass --force to replace it", path)
	if old, err := os.Lstat(path); path == "-" || err == nil && !old.Mode().IsRegular() {
		return contents, 0, fault.Invalid("%s is not a regular file; name the file to write", path)
	} else if err == nil && !force {
		return contents, 0, exists
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return contents, 0, fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer dir.Close()
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir.Name()), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return contents, 0, fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer file.Cleanup() //nolint:errcheck // at worst a hidden file stays
	err = a.client.Backup(ctx, func(r io.Reader) (err error) {
		if contents, err = backup.Read(io.TeeReader(r, file), a.progress("Backing up"), func(eventlog.Message) error { return nil }); err != nil {
			return fmt.Errorf("the backup did not arrive whole, and %s was not written: %v", path, err) //nolint:errorlint // the fault is not the caller's
		}
		size, err = file.Seek(0, io.SeekCurrent)
		return err
	})
	if err != nil {
		return contents, 0, err
	}
	if force {
		err = file.CloseAtomicallyReplace()
	} else if err = file.Sync(); err == nil {
		// Unlike a rename, a link fails if the name was taken meanwhile. Some file systems have none.
		if err = os.Link(file.Name(), path); errors.Is(err, fs.ErrExist) {
			err = exists
		} else if err != nil {
			err = file.CloseAtomicallyReplace()
		}
	}
	if err != nil {
		return contents, 0, err
	}
	return contents, size, dir.Sync()
}

// progress prints a line at the start, at the end, and at most every two seconds between.
func (a *app) progress(doing string) backup.Progress {
	var last time.Time
	return func(done, of uint64) {
		if done == of || time.Since(last) >= 2*time.Second {
			last = time.Now()
			a.log.Linef(render.Dim, "%s: %d%% (%d of %d records)", doing, 100*done/max(of, 1), done, of)
		}
	}
}
