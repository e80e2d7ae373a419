package config

import (
	"maps"
	"slices"
	"strings"
)

// MainModel is what a route calls [model], unless a table under [models] has that name.
const MainModel = "main"

// Routes says which models do each task.
type Routes struct {
	Turn       []string `toml:"turn" default:"main" doc:"The models that run turns, tried in order when one fails. Each is main, for [model], or the NAME of a [models.NAME] table."`
	Lookup     []string `toml:"lookup" default:"main" doc:"The models that answer lookup tools."`
	Compaction []string `toml:"compaction" default:"main" doc:"The models that summarise a long history."`
	Harvest    []string `toml:"harvest" default:"main" doc:"The models that turn observations into tickets."`
}

func (f *file) checkRoutes(cfg *Config) {
	known, r := slices.Sorted(maps.Keys(cfg.Models)), cfg.Routes
	if !slices.Contains(known, MainModel) {
		known = append(known, MainModel)
	}
	for task, names := range map[string][]string{"turn": r.Turn, "lookup": r.Lookup, "compaction": r.Compaction, "harvest": r.Harvest} {
		for i, name := range names {
			key := element(child("routes", task), i)
			if at := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, name) }); at < 0 {
				f.reject(key, "names the unknown model %.80q; the models are %s", name, strings.Join(known, ", "))
			} else if !slices.Contains(known, name) {
				names[i] = known[at]
			}
			if slices.Contains(names[:i], names[i]) {
				f.reject(key, "names %.80q twice", name)
			}
		}
	}
}
