package main

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/skip2/go-qrcode"
	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/render"
)

var consolePages = []string{"inbox", "sessions", "builds", "failures", "tickets", "notes", "usage", "audit"}

func (a *app) consoleCommand() *cobra.Command {
	var o client.Options
	cmd := &cobra.Command{
		Use:   "console [PAGE | APPROVAL]",
		Short: "Print a link that logs a browser in to the console",
		Long: `Print a link, and on a terminal its QR code. It logs one browser in as you, and
works once, within 10 minutes. It opens an approval, given the start of its id,
or a page: a path, or one of ` + strings.Join(consolePages, ", ") + ".",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: consolePages,
		RunE: func(cmd *cobra.Command, args []string) error {
			page, err := a.consolePage(cmd.Context(), strings.Join(args, ""))
			if err != nil {
				return err
			}
			link, err := a.client.ConsoleLink(cmd.Context(), page, o)
			if err != nil {
				return err
			}
			a.show(link, func() {
				a.out.Linef(render.Plain, "%s", link.URL)
				a.log.Linef(render.Dim, "It logs one browser in as %s (%s), and expires %s.", link.Name, string(link.Level), render.Relative(link.ExpiresAt, time.Now()))
				if render.IsTerminal(os.Stdout) {
					err = a.showQR(link.URL)
				}
			})
			return err
		},
	}
	cmd.Flags().StringVar(&o.Access, "access", "", "log in at this lower `level`, such as viewer")
	return cmd
}

func (a *app) consolePage(ctx context.Context, name string) (string, error) {
	switch word := strings.ToLower(name); {
	case name == "", strings.HasPrefix(name, "/"):
		return name, nil
	case word == "inbox":
		return "/", nil
	case slices.Contains(consolePages, word):
		return "/" + word, nil
	case strings.Contains(name, "/"):
		return "/" + name, nil
	}
	p, err := a.findApproval(ctx, name)
	return "/approvals/" + p.ID, err
}

func (a *app) showQR(link string) error {
	code, err := qrcode.New(link, qrcode.Low)
	if err != nil {
		return fmt.Errorf("draw the QR code: %w", err)
	}
	// White on black, whatever the terminal's theme: some cameras cannot read the inverse.
	for line := range strings.Lines(code.ToSmallString(false)) {
		if line = strings.TrimSuffix(line, "\n"); os.Getenv("NO_COLOR") == "" {
			line = "\x1b[97;40m" + line + "\x1b[0m"
		}
		if _, err := fmt.Fprintln(os.Stdout, line); err != nil {
			return err
		}
	}
	if u, err := url.Parse(link); err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()) {
		a.log.Linef(render.Dim, "This address works only on this machine. For a phone, set public_url.")
	}
	return nil
}
