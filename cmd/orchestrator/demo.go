package main

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"orchestrator/internal/config"
	"orchestrator/internal/demo"
	"orchestrator/internal/prompt"
	"orchestrator/internal/render"
)

func (a *app) demoCommand() *cobra.Command {
	var yes, standIn, night bool
	var configFile string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch the agent handle a failed build, and survive a crash",
		Long: `Play a short story in a temporary directory: a build fails, the agent files a
ticket and asks to abort it, the daemon is killed, and you answer all the same.
With --night, 41 builds fail, and you see the one message that you would wake to.
It uses the configured model, or else a scripted stand-in. It needs git and sh.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			o := demo.Options{Config: config.Default(), Out: a.out}
			if o.Program, err = os.Executable(); err != nil {
				return err
			}
			if !standIn {
				if o.Config, err = loadConfig(configFile); err != nil {
					return err
				}
			}
			if !yes {
				o.In = prompt.New(os.Stdin)
			}
			if a.json {
				o.Out = a.log
			} else if render.IsTerminal(os.Stdout) {
				o.Pause = time.Second
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
			defer stop()
			var counts any
			if night {
				counts, err = demo.PlayNight(ctx, o)
			} else {
				counts, err = demo.Play(ctx, o)
			}
			if ctx.Err() != nil {
				a.log.Linef(render.Plain, "Interrupted. The demo's processes and directory are gone.")
				return exitInterrupted
			}
			if err == nil {
				a.show(counts, func() {})
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "approve without asking")
	cmd.Flags().BoolVar(&standIn, "stand-in", false, "use the scripted stand-in even if a model is configured")
	cmd.Flags().BoolVar(&night, "night", false, "play a night of 41 failures with four causes")
	configFlag(cmd, &configFile)
	return cmd
}
