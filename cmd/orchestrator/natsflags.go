package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"orchestrator/internal/broker"
)

// natsFlags adds the flags that reach an existing server. The command then uses r.WithEnv(os.Getenv).
func natsFlags(cmd *cobra.Command, r *broker.Remote, wait time.Duration) {
	f := cmd.Flags()
	f.StringVar(&r.URL, "nats-url", "", "keep the log on the existing JetStream servers at these `URLs`, with commas between them (default $ORCHESTRATOR_NATS_URL)")
	f.StringVar(&r.User, "nats-user", "", "the `name` that goes with $"+broker.PasswordVariable+" (default orchestrator)")
	f.StringVar(&r.Creds, "nats-creds", "", "sign in to NATS with this .creds `file`")
	f.StringVar(&r.NKey, "nats-nkey", "", "sign in to NATS with the nkey seed in this `file`")
	f.StringVar(&r.CA, "nats-ca", "", "require TLS of NATS, and trust the PEM certificates in this `file`")
	f.StringVar(&r.Cert, "nats-cert", "", "show NATS the client certificate in this `file`")
	f.StringVar(&r.Key, "nats-key", "", "the `file` with the client certificate's private key")
	f.DurationVar(&r.Wait, "nats-wait", wait, "how long to wait for NATS servers that are starting")
}

func replicasFlag(cmd *cobra.Command, n *int) {
	*n = 1
	cmd.Flags().Var((*replicas)(n), "replicas", "how many copies of the log a cluster keeps")
}

type replicas int

func (r *replicas) String() string { return strconv.Itoa(int(*r)) }
func (*replicas) Type() string     { return "int" }

func (r *replicas) Set(s string) error {
	n, err := strconv.Atoi(s)
	if err != nil || n < 1 || n > broker.MaxReplicas {
		return fmt.Errorf("JetStream keeps from 1 to %d copies", broker.MaxReplicas)
	}
	*r = replicas(n)
	return nil
}
