package main

import "github.com/spf13/cobra"

func (a *app) verifiersCommand() *cobra.Command { return &cobra.Command{Use: "verifiers"} }
