package main

import (
	"os"

	"github.com/spf13/cobra"

	"orchestrator/internal/broker"
	"orchestrator/internal/fault"
	"orchestrator/internal/render"
)

func (a *app) natsConfigCommand() *cobra.Command {
	var o broker.ConfigOptions
	cmd := &cobra.Command{
		Use:   "nats-config",
		Short: "Print a config for a NATS server of your own",
		Long: `Print a nats-server config for use with "serve --nats-url". It syncs every write,
lets clients in with their tokens, and keeps them out of the log.

It holds the daemons' password, so keep it private. That is $` + broker.PasswordVariable + `,
or a new one. For a cluster set the variable, and run this once for each server.`,
		Example: `  orchestrator nats-config > nats.conf
  orchestrator nats-config --name n1 --routes n1:6222,n2:6222,n3:6222 --listen 0.0.0.0:4222 \
    --tls-cert /etc/nats/cert.pem --tls-key /etc/nats/key.pem --tls-ca /etc/nats/ca.pem > n1.conf`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			o.Password = broker.Remote{}.WithEnv(os.Getenv).Password
			text, err := broker.ServerConfig(o)
			if err != nil {
				return fault.Invalid("%v", err)
			}
			a.show(map[string]string{"config": text}, func() { a.out.Text(render.Plain, text) })
			return nil
		},
	}
	f := cmd.Flags()
	f.StringVar(&o.Listen, "listen", "127.0.0.1:4222", "the `address` that the server listens on")
	f.StringVar(&o.StoreDir, "store-dir", "/var/lib/nats", "the `directory` of its store")
	f.IntVar(&o.Seats, "seats", broker.DefaultSeats, "how many tokens can use NATS")
	f.StringSliceVar(&o.Routes, "routes", nil, "the route `addresses` of all the servers of a cluster, this one too")
	f.StringVar(&o.Name, "name", "", "this server's `name` in the cluster")
	f.StringVar(&o.RouteListen, "route-listen", "", "the `address` on which it takes routes (default port 6222 on the host of --listen)")
	f.StringVar(&o.TLSCert, "tls-cert", "", "require TLS, with the PEM certificate chain in this `file` on the server's host")
	f.StringVar(&o.TLSKey, "tls-key", "", "the `file` with the certificate's private key")
	f.StringVar(&o.TLSCA, "tls-ca", "", "the `file` with the authority of the other servers' and the clients' certificates")
	f.BoolVar(&o.VerifyClients, "verify-clients", false, "require a certificate of daemons and clients too")
	f.BoolVar(&o.BehindProxy, "behind-proxy", false, "listen beyond loopback without TLS, since a proxy or a private network encrypts the traffic")
	return cmd
}
