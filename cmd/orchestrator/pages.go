package main

import (
	"context"
	"maps"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"orchestrator/internal/client"
)

// paging is how much of a listing to show.
type paging struct {
	all   bool
	limit int
}

func (p *paging) flags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&p.all, "all", false, "list every page")
	cmd.Flags().IntVar(&p.limit, "limit", 100, "the most to list")
	cmd.MarkFlagsMutuallyExclusive("all", "limit")
}

// list calls a listing whose items are in member. With all, the result reads as one page that has them all.
func list[T any](ctx context.Context, c *client.Client, op, member string, input client.Input, p paging) (out client.Result[T], _ error) {
	input = maps.Clone(input)
	if input["limit"] = p.limit; !p.all {
		return client.Call[T](ctx, c, op, input)
	}
	input["limit"] = 1000
	var items []jsontext.Value
	for {
		page, err := client.Call[map[string]jsontext.Value](ctx, c, op, input)
		if err != nil {
			return out, err
		}
		var more []jsontext.Value
		if err := json.Unmarshal(page.Value[member], &more); err != nil {
			return out, err
		}
		items = append(items, more...)
		if input["cursor"] = page.Value["cursor"]; page.Value["cursor"] != nil {
			continue
		}
		if page.Value[member], err = json.Marshal(items); err != nil {
			return out, err
		}
		if out.JSON, err = json.Marshal(page.Value, json.Deterministic(true)); err != nil {
			return out, err
		}
		err = json.Unmarshal(out.JSON, &out.Value)
		return out, err
	}
}
