package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"orchestrator/internal/config"
	"orchestrator/internal/daemon"
	"orchestrator/internal/fault"
)

func (a *app) serveCommand() *cobra.Command {
	var configFile, level, format string
	var server config.Server
	o := daemon.Options{Getenv: os.Getenv, Environ: os.Environ(), Version: buildVersion().Version}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon",
		Long: `Run the daemon until it is interrupted. In a git checkout with no [[repos]]
configured, it serves that repository with a standing session named oncall.

SIGINT or SIGTERM lets work in progress drain. A second signal exits at once;
turns carry on at the next start either way.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err = startLogging(level, format); err != nil {
				return err
			}
			if o.Config, err = loadConfig(configFile); err != nil {
				return err
			}
			o.Remote = o.Remote.WithEnv(os.Getenv)
			s := &o.Config.Server
			s.TLSCert, s.TLSKey = cmp.Or(server.TLSCert, s.TLSCert), cmp.Or(server.TLSKey, s.TLSKey)
			if cmd.Flags().Changed("behind-proxy") {
				s.BehindProxy = server.BehindProxy
			}
			if o.DataDir, err = dataDir(a.dataDir, os.Getenv); err != nil {
				return err
			}
			if o.WorkDir, err = os.Getwd(); err != nil {
				return err
			}
			return serve(cmd.Context(), o)
		},
	}
	configFlag(cmd, &configFile)
	f := cmd.Flags()
	f.StringVar(&o.HTTP, "http", "127.0.0.1:7420", "the `address` of the HTTP face; port 0 picks a free one")
	f.StringVar(&o.NATS, "nats", "127.0.0.1:4222", "the `address` of the embedded NATS server; port 0 picks a free one")
	natsFlags(cmd, &o.Remote, 30*time.Second)
	f.StringVar(&server.TLSCert, "tls-cert", "", "serve TLS with the PEM certificate chain in this `file`")
	f.StringVar(&server.TLSKey, "tls-key", "", "the `file` with the certificate's private key")
	f.BoolVar(&server.BehindProxy, "behind-proxy", false, "listen beyond loopback without TLS, since a proxy or a private network encrypts the traffic")
	replicasFlag(cmd, &o.Replicas)
	choiceFlag(cmd, &level, "log-level", "info", "the least level to log", "debug", "info", "warn", "error")
	choiceFlag(cmd, &format, "log-format", "text", "the form of the log on stderr", "text", "json")
	return cmd
}

func configFlag(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVar(file, "config", "", "the config `file` (default ./"+config.DefaultFile+" if it exists)")
	_ = cmd.MarkFlagFilename("config", "toml")
}

func loadConfig(file string) (*config.Config, error) {
	cfg, err := config.Load(file, os.Getenv)
	if err != nil {
		return nil, fault.Invalid("%v", err)
	}
	return cfg, nil
}

func startLogging(level, format string) error {
	var least slog.Level
	if err := least.UnmarshalText([]byte(level)); err != nil {
		return err
	}
	options := &slog.HandlerOptions{Level: least}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if format == "json" {
		handler = slog.NewJSONHandler(os.Stderr, options)
	}
	slog.SetDefault(slog.New(handler))
	return nil
}

func serve(ctx context.Context, o daemon.Options) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	ctx, drain := context.WithCancel(ctx)
	defer drain()
	stopped := make(chan error, 1)
	go func() { stopped <- daemon.Run(ctx, o) }()
	for {
		select {
		case err := <-stopped:
			if ctx.Err() != nil && errors.Is(err, context.Canceled) {
				return nil // the signal came while it was starting
			}
			return err
		case sig := <-signals:
			if ctx.Err() != nil {
				slog.Warn("a second signal came; exiting without draining")
				return exitCode(128 + sig.(syscall.Signal))
			}
			drain()
		}
	}
}
