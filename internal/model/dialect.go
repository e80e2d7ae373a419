package model

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"slices"
	"strings"

	"orchestrator/internal/chat"
)

// A dialect is the form of request that one model at one endpoint accepts.
type dialect struct {
	// origin identifies the endpoint, model and API in chat.Echo.
	origin    string
	responses bool
	// limitField is the name of the output limit.
	limitField string
	// askUsage and askReasoning request what is otherwise left out of a reply.
	askUsage, askReasoning bool
	// mistral wants 9-character call ids, and no user message after a result.
	mistral bool
	// gemini and deepseek want their reasoning fields on every message with
	// calls, so another model's calls need a stand-in.
	gemini, deepseek bool
}

var mistralFamily = []string{"mistral", "mixtral", "ministral", "magistral", "codestral", "devstral", "pixtral"}

func dialectOf(m chat.Model) dialect {
	host, name := hostOf(m.Endpoint), strings.ToLower(m.Name)
	at := func(domain string) bool { return host == domain || strings.HasSuffix(host, "."+domain) }
	named := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(name, p) })
	}
	d := dialect{
		responses:  m.API == "responses",
		limitField: "max_tokens",
		mistral:    at("mistral.ai") || slices.ContainsFunc(mistralFamily, func(f string) bool { return strings.Contains(name, f) }),
		gemini:     at("googleapis.com") || named("gemini"),
		deepseek:   at("deepseek.com"),
	}
	api := "chat"
	if d.responses {
		api, d.limitField = "responses", "max_output_tokens"
		d.askReasoning = !named("gpt-3", "gpt-4", "chatgpt") // these do not reason, and refuse the request
	} else {
		d.askUsage = !at("mistral.ai") // it refuses unknown fields, and reports usage unasked
		if at("openai.com") || at("openai.azure.com") || named("gpt-5", "gpt-6", "o1", "o3", "o4") {
			d.limitField = "max_completion_tokens"
		}
	}
	// A digest, because every step with calls stores it.
	sum := sha256.Sum256([]byte(api + "\n" + strings.TrimRight(m.Endpoint, "/") + "\n" + m.Name))
	d.origin = hex.EncodeToString(sum[:8])
	return d
}

// route returns the API's path, and a decoder that fills out.
func (d dialect) route(out *draft) (string, decoder) {
	if d.responses {
		return "responses", &responsesDecoder{draft: out}
	}
	return "chat/completions", &chatDecoder{draft: out}
}

func hostOf(endpoint string) string {
	u, err := url.Parse(endpoint)
	if err != nil {
		return ""
	}
	return strings.ToLower(u.Hostname())
}

// accepts reports whether a call id from elsewhere can be sent as it is.
func (d dialect) accepts(id string) bool {
	allowed, shortest, longest := isNameByte, 1, 40
	if d.mistral {
		allowed, shortest, longest = isAlnum, idLength, idLength
	}
	return len(id) >= shortest && len(id) <= longest && !slices.ContainsFunc([]byte(id), func(c byte) bool { return !allowed(c) })
}
