package mcpface

import (
	"context"
	"crypto/rand"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"orchestrator/internal/fault"
	"orchestrator/internal/httpface"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
	"orchestrator/internal/tokens"
)

const (
	// maxBody leaves room around the largest input for the JSON-RPC envelope.
	maxBody = registry.MaxInput + 64<<10
	// maxBatch bounds the calls of one request, which all run at once.
	maxBatch      = 32
	headerSession = "Mcp-Session-Id"
)

// visit is what a tool call needs of the HTTP request that carried it.
type visit struct {
	Binding
	// request has the caller, and what the headers asked for.
	request    registry.Request
	credential *tokens.Credential
	// ctx is the request's; the SDK gives handlers its values but not its end.
	ctx    context.Context
	client string
}

type visitKey struct{}

func visitOf(ctx context.Context) *visit { return ctx.Value(visitKey{}).(*visit) }

// Mount serves /mcp. It keeps nothing between requests, and builds nothing before the first.
func Mount(face *httpface.Face, cfg Config) {
	handler := sync.OnceValue(func() http.Handler {
		server := newServer(cfg.Version, newTools(cfg))
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
			Stateless: true, JSONResponse: true, MaxRequestBodyBytes: maxBody,
			// A page that rebinds DNS has no token, and the check would turn away a reverse proxy on this host.
			DisableLocalhostProtection: true,
		})
	})
	face.HandlePost("/mcp", maxBody, func(w http.ResponseWriter, r *http.Request, credential *tokens.Credential, body []byte) (err error) {
		v := &visit{credential: credential, ctx: r.Context()}
		if v.Binding, err = parseBinding(r.URL.RawQuery); err != nil {
			return err
		}
		if v.request, err = registry.NewRequest("", nil, credential.Principal, r.Header.Get); err != nil {
			return err
		}
		if v.Repo != "" {
			if err := v.request.Caller.Reach(v.Repo); err != nil {
				return err
			}
		}
		message := gjson.ParseBytes(body)
		if message.IsArray() && message.Get("#").Int() > maxBatch {
			return fault.Invalid("the batch is over the limit of %d messages", maxBatch).WithCode(fault.CodeTooLarge)
		}
		// Before protocol 2026-07-28 a client says its name only once, but it repeats
		// the session id. So the id holds the name, and outlives the daemon.
		if message.Get("method").Str == "initialize" {
			w.Header().Set(headerSession, cleanName(cfg.Masker, message.Get("params.clientInfo.name").Str)+"~"+rand.Text())
		}
		v.client, _, _ = strings.Cut(r.Header.Get(headerSession), "~")
		handler().ServeHTTP(w, r.WithContext(context.WithValue(v.ctx, visitKey{}, v)))
		return nil
	})
}

var notName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[^A-Za-z0-9._-]+`) })

// cleanName makes what a client calls itself fit for a header, a terminal and a prompt.
func cleanName(masker *text.Masker, name string) string {
	name = notName().ReplaceAllString(masker.Scrub(text.Cut(name, 4<<10)), "-")
	if name = strings.Trim(name[:min(len(name), 64)], "-"); name == "" {
		return "unknown"
	}
	return name
}
