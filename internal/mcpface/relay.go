package mcpface

import (
	"context"
	stdjson "encoding/json"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"orchestrator/internal/client"
	"orchestrator/internal/fault"
)

// maxLine is far above maxBody: the daemon refuses a large call by name, while a longer line ends the connection.
const maxLine = 64 << 20

// Relay passes each request for tools to a daemon's /mcp. It holds no
// connection, so the daemon may start later, or restart on another port.
type Relay struct {
	Binding
	Client *client.Client
	// Access may lower the token's level.
	Access string
}

// ServeStdio serves one client, until it closes stdin.
func (r Relay) ServeStdio(ctx context.Context, version string) error {
	return newServer(version, r).Run(ctx, &mcp.StdioTransport{MaxLineLength: maxLine})
}

func (r Relay) list(ctx context.Context) ([]*mcp.Tool, error) {
	result, err := r.send(ctx, "tools/list", &mcp.ListToolsParams{})
	if err != nil {
		return nil, protocolError(jsonrpc.CodeInternalError, err)
	} else if result.Error != nil {
		return nil, result.Error
	}
	var listed mcp.ListToolsResult
	err = stdjson.Unmarshal(result.Result, &listed)
	return listed.Tools, err
}

func (r Relay) call(ctx context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	params := &mcp.CallToolParamsRaw{Name: call.Params.Name, Arguments: call.Params.Arguments, Meta: mcp.Meta{}}
	if info := call.ClientInfo(); info != nil {
		params.Meta[mcp.MetaKeyClientInfo] = &mcp.Implementation{Name: info.Name, Version: info.Version}
	}
	for name, value := range call.Params.Meta {
		if strings.HasPrefix(strings.ToLower(name), metaPrefix) {
			params.Meta[name] = value
		}
	}
	reply, err := r.send(ctx, "tools/call", params)
	switch {
	case fault.HasCode(err, client.CodeUnreachable):
		return toolError(client.Unreachable("%v. If it stopped during a write, check whether that took effect before you repeat it", err)), nil
	case err != nil:
		return toolError(err), nil
	case reply.Error != nil:
		return nil, reply.Error
	}
	var result struct {
		Body   jsontext.Value `json:"structuredContent"`
		Failed bool           `json:"isError"`
	}
	if err := json.Unmarshal(reply.Result, &result); err != nil {
		return nil, err
	}
	return answer(result.Body, result.Failed), nil
}

func (r Relay) send(ctx context.Context, method string, params mcp.Params) (*jsonrpc.Response, error) {
	request, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": params},
		jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) // the daemon judges the arguments
	if err != nil {
		return nil, err
	}
	body, err := r.Client.MCP(ctx, r.query(), request, client.Options{Access: r.Access})
	if err != nil {
		return nil, err
	}
	message, _ := jsonrpc.DecodeMessage(body)
	response, ok := message.(*jsonrpc.Response)
	if !ok {
		return nil, client.Unreachable("what answers at /mcp is not the daemon")
	}
	return response, nil
}
