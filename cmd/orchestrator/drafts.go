package main

import "github.com/spf13/cobra"

func (a *app) draftsCommand() *cobra.Command { return &cobra.Command{Use: "drafts"} }
