package main

import "github.com/spf13/cobra"

func (a *app) usageCommand() *cobra.Command { return &cobra.Command{Use: "usage"} }
