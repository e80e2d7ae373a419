package config

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
)

// NamedModel is a model besides the main one.
type NamedModel Model

func (f *file) checkModels(cfg *Config) {
	main, o := &cfg.Model, &cfg.Orchestrator
	main.Name = cmp.Or(main.Name, strings.TrimSpace(f.getenv("ORCHESTRATOR_MODEL")))
	source := "model.base_url"
	if main.BaseURL == "" {
		source = "OPENAI_BASE_URL"
		main.BaseURL = cmp.Or(strings.TrimSpace(f.getenv(source)), Default().Model.BaseURL)
	}
	f.checkVariable("model.api_key_env", main.APIKeyEnv)
	f.checkModel("model", source, main, o.MaxCostPerDay > 0)

	names := slices.Sorted(maps.Keys(cfg.Models))
	for _, name := range names {
		m, table := Model(cfg.Models[name]), child("models", name)
		if f.rejected[table] {
			continue
		} else if m.Name == "" {
			f.reject(child(table, "name"), "is required")
		}
		if m.BaseURL == "" { // the main key goes to no other address unless the file says so
			m.BaseURL, m.APIKeyEnv, m.API = main.BaseURL, cmp.Or(m.APIKeyEnv, main.APIKeyEnv), cmp.Or(m.API, main.API)
		}
		if m.APIKeyEnv != "" {
			f.checkVariable(child(table, "api_key_env"), m.APIKeyEnv)
		}
		if f.lines[child(table, "max_retries")] == 0 {
			m.MaxRetries = main.MaxRetries
		}
		m.IdleTimeout, m.ContextTokens = cmp.Or(m.IdleTimeout, main.IdleTimeout), cmp.Or(m.ContextTokens, main.ContextTokens)
		f.checkModel(table, child(table, "base_url"), &m, o.MaxCostPerDay > 0)
		cfg.Models[name] = NamedModel(m)
	}
	f.checkAmount("orchestrator.max_cost_per_day", &o.MaxCostPerDay)
	if o.FallbackModel != "" && !slices.Contains(names, o.FallbackModel) {
		f.reject("orchestrator.fallback_model", "must be the NAME of a [models.NAME] table")
	}
}

func (f *file) checkModel(table, source string, m *Model, needsPrices bool) {
	key := func(name string) string { return child(table, name) }
	f.checkWebURL(source, &m.BaseURL, "http://localhost:11434/v1")
	for _, endpoint := range []string{"/chat/completions", "/responses"} {
		if strings.HasSuffix(m.BaseURL, endpoint) {
			f.reject(source, "must be the root of the API; remove %s from its end", endpoint)
		}
	}
	m.API = cmp.Or(m.API, defaultAPI(m.BaseURL))
	f.checkChoice(key("api"), &m.API, APIChat, APIResponses)
	if m.ReasoningEffort != "" {
		f.checkChoice(key("reasoning_effort"), &m.ReasoningEffort, "none", "minimal", "low", "medium", "high", "xhigh", "max")
	}
	if m.MaxRetries < 0 || m.MaxRetries > maxRetries {
		f.reject(key("max_retries"), "must be from 0 to %d", maxRetries)
	}
	if t := m.Temperature; t != nil && !(*t >= 0 && *t <= 2) { // NaN fails both comparisons
		f.reject(key("temperature"), "must be from 0 to 2")
	}
	f.checkMin(key("context_tokens"), int64(m.ContextTokens), 1)
	f.checkMin(key("max_output_tokens"), int64(m.MaxOutputTokens), 0)

	f.checkAmount(key("cached_input_price"), m.CachedInputPrice)
	priced := cmp.Or(m.InputPrice, m.OutputPrice, m.CachedInputPrice) != nil
	for name, price := range map[string]*float64{"input_price": m.InputPrice, "output_price": m.OutputPrice} {
		if f.checkAmount(key(name), price); price == nil && priced {
			f.reject(key(name), "is required along with the model's other prices")
		}
	}
	if needsPrices && !priced {
		f.reject("orchestrator.max_cost_per_day", "cannot be kept without input_price and output_price under [%s]", displayKey(table))
	}
}

func (f *file) checkAmount(key string, amount *float64) {
	if amount != nil && !(*amount >= 0 && *amount <= math.MaxFloat32) {
		f.reject(key, "must be a number that is not negative")
	}
}
