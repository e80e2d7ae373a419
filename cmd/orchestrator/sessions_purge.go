package main

import "github.com/spf13/cobra"

func (a *app) sessionsPurgeCommand() *cobra.Command { return &cobra.Command{Use: "purge"} }
