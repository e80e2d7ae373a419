package main

import "github.com/spf13/cobra"

func (a *app) failuresCommand() *cobra.Command { return &cobra.Command{Use: "failures"} }
