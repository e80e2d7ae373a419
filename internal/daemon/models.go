package daemon

import (
	"cmp"
	"maps"
	"net/url"
	"slices"

	"orchestrator/internal/chat"
	"orchestrator/internal/config"
	"orchestrator/internal/model"
)

// ModelConfig is how a daemon reaches a configured model.
func ModelConfig(m config.Model, getenv func(string) string) model.Config {
	c := model.Config{Model: modelOf(m), BaseURL: m.BaseURL, APIKey: getenv(m.APIKeyEnv), APIKeyEnv: m.APIKeyEnv,
		MaxRetries: m.MaxRetries, IdleTimeout: m.IdleTimeout.Duration, ContextTokens: m.ContextTokens}
	if m.InputPrice != nil {
		c.Price = &model.Price{Input: *m.InputPrice, CachedInput: *cmp.Or(m.CachedInputPrice, m.InputPrice), Output: *m.OutputPrice}
	}
	return c
}

func modelOf(m config.Model) chat.Model {
	endpoint := m.BaseURL
	if u, err := url.Parse(m.BaseURL); err == nil {
		endpoint = (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
	}
	return chat.Model{Name: m.Name, API: m.API, Endpoint: endpoint,
		ReasoningEffort: m.ReasoningEffort, Temperature: m.Temperature, MaxOutputTokens: m.MaxOutputTokens}
}

func modelPool(cfg *config.Config, getenv func(string) string) model.Pool {
	pool := model.Pool{model.New(ModelConfig(cfg.Model, getenv))}
	for _, name := range slices.Sorted(maps.Keys(cfg.Models)) {
		c := ModelConfig(config.Model(cfg.Models[name]), getenv)
		c.Model = namedModel(cfg, name)
		pool = append(pool, model.New(c))
	}
	return pool
}

// namedModel takes a name that the config has checked.
func namedModel(cfg *config.Config, name string) chat.Model {
	table, ok := cfg.Models[name]
	if !ok {
		return modelOf(cfg.Model)
	}
	m := modelOf(config.Model(table))
	m.Alias = name
	return m
}

func fallbackModel(cfg *config.Config) *chat.Model {
	if name := cfg.Orchestrator.FallbackModel; name != "" {
		return new(namedModel(cfg, name))
	}
	return nil
}

func (a *app) route(cfg *config.Config, task string, names []string) model.Route {
	r := model.Route{Task: task, Client: a.model}
	for _, name := range names {
		r.Models = append(r.Models, namedModel(cfg, name))
	}
	if len(names) == 0 {
		r.Models = []chat.Model{modelOf(cfg.Model)}
	}
	return r
}
