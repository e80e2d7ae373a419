package main

import (
	"github.com/spf13/cobra"
)

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "orchestrator",
		Short: "The always-on operator agent for a repository's builds",
		Long: `orchestrator is an agent that stays on call for a repository's builds. It wakes
when one fails, looks into it, and asks a person before it does anything risky.

New here? Try "orchestrator demo". Then, in a checkout, "orchestrator init" and
"orchestrator serve".`,
		Version:       buildVersion().Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, and nothing else, on stdout")
	root.PersistentFlags().StringVar(&a.dataDir, "data-dir", "", "the daemon's data `directory` (default $ORCHESTRATOR_DATA_DIR, else ~/.local/state/orchestrator)")
	_ = root.MarkPersistentFlagDirname("data-dir")
	cobra.EnableCommandSorting = false
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Get started", a.demoCommand(), a.initCommand(), a.doctorCommand(), a.serveCommand())
	group("Talk to the agent", a.sayCommand(), a.chatCommand(), a.tailCommand(), a.sessionsCommand())
	group("Answer it", a.approvalsCommand(), a.approveCommand(), a.denyCommand(), a.consoleCommand())
	group("Look back", a.failuresCommand(), a.usageCommand(), a.auditCommand(), a.draftsCommand())
	group("Back up", a.backupCommand(), a.restoreCommand(), a.resumeCommand())
	group("Script and administer", a.runCommand(), a.callCommand(), a.toolsCommand(), a.verifiersCommand(), a.mcpCommand(), a.tokensCommand(), a.natsConfigCommand(), a.versionCommand())
	return root
}
