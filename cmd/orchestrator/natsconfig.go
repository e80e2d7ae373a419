package main

import (
	"github.com/spf13/cobra"

	"orchestrator/internal/broker"
	"orchestrator/internal/render"
)

func (a *app) natsConfigCommand() *cobra.Command {
	var o broker.ConfigOptions
	cmd := &cobra.Command{
		Use:   "nats-config",
		Short: "Print a config for a NATS server of your own",
		Long: `Print a nats-server config for use with "serve --nats-url". It syncs every write
and keeps other clients out of the log. It holds a new password, so keep it private.`,
		Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			text := broker.ServerConfig(o)
			a.show(map[string]string{"config": text}, func() { a.out.Text(render.Plain, text) })
		},
	}
	cmd.Flags().StringVar(&o.Listen, "listen", "127.0.0.1:4222", "the `address` that the server listens on")
	cmd.Flags().StringVar(&o.StoreDir, "store-dir", "/var/lib/nats", "the `directory` of its store")
	return cmd
}
