package main

import (
	"bytes"
	"context"
	stdjson "encoding/json"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"github.com/tidwall/gjson"

	wire "orchestrator/internal/model"
)

type read struct {
	name, op string
	input    in
}

var reads = []read{
	{"sessions.list", "sessions.list", in{}},
	{"sessions.events", "sessions.events", in{"session": "s1"}},
	{"approvals.list", "approvals.list", in{}},
	{"builds.list", "builds.list", in{"repo": busy}},
	{"tickets.list", "tickets.list", in{"repo": busy}},
	{"builds.artifact, the log's end", "builds.artifact", in{"repo": busy, "slug": "big", "kind": "log"}},
	{"builds.artifact, grep", "builds.artifact", in{"repo": busy, "slug": "big", "kind": "log", "grep": "FAIL|panic:"}},
}

// scenario prepares one call, untimed.
type scenario struct {
	name, op string
	input    func() (in, error)
}

func (b *bench) scenarios() []scenario {
	fresh := func(input func() in) func() (in, error) { return func() (in, error) { return input(), nil } }
	all := []scenario{
		{"a turn of 3 model calls and 2 tools", "sessions.post", fresh(func() in { return post(b.newID(), repoOf(1), work) })},
		{"the same in the long session", "sessions.post", fresh(func() in { return post("long", repoOf(0), work) })},
		{"approve to completed", "approvals.answer", func() (in, error) {
			r, err := b.turn(b.newID(), repoOf(2), gate)
			return in{"id": r.Get("pendingApprovals.0.id").Str, "decision": "approve", "waitSeconds": 60}, err
		}},
		{"builds.report", "builds.report", fresh(func() in { return in{"repo": busy, "slug": b.newID(), "type": "phase.started"} })},
		{"tickets.create", "tickets.create", fresh(func() in { return in{"repo": busy, "title": b.newID()} })},
	}
	for _, r := range reads {
		all = append(all, scenario{r.name, r.op, fresh(func() in { return r.input })})
	}
	return all
}

// faces prints the median time of each scenario through each face.
func (b *bench) faces() error {
	nc, err := nats.Connect(b.NATSURL, nats.Token(b.Token))
	if err != nil {
		return err
	}
	defer nc.Close()
	agent, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(context.Background(), &mcp.CommandTransport{Command: b.Command("mcp")}, nil)
	if err != nil {
		return err
	}
	defer agent.Close()
	listed, err := b.call("tools.list", in{})
	if err != nil {
		return err
	}
	faces := []func(op string, input []byte) (string, error){
		func(op string, input []byte) (string, error) {
			r, err := b.call(op, string(input))
			return r.Raw, err
		},
		func(op string, input []byte) (string, error) {
			reply, err := nc.Request("orch.call."+op, input, 2*time.Minute)
			if err != nil {
				return "", err
			} else if reply.Header.Get(micro.ErrorHeader) != "" {
				return "", fmt.Errorf("%s: %s", op, reply.Data)
			}
			return string(reply.Data), nil
		},
		func(op string, input []byte) (string, error) {
			cmd := b.Command("call", op, "-")
			cmd.Stdin = bytes.NewReader(input)
			out, err := cmd.Output()
			return string(out), err
		},
		func(op string, input []byte) (string, error) {
			r, err := agent.CallTool(context.Background(), &mcp.CallToolParams{Name: wire.WireName(op), Arguments: stdjson.RawMessage(input)})
			if err != nil {
				return "", err
			} else if r.IsError {
				return "", fmt.Errorf("%s: %v", op, r.StructuredContent)
			}
			return r.Content[0].(*mcp.TextContent).Text, nil
		},
	}
	fmt.Println()
	report("median of 15", "%10s %10s %10s %10s", "HTTP", "NATS", "CLI", "MCP stdio")
	for _, s := range b.scenarios() {
		var cells []any
		for i, face := range faces {
			if overMCP := i == len(faces)-1; overMCP && !listed.Get(`tools.#(name=="`+s.op+`").agent`).Bool() {
				cells = append(cells, "-")
				continue
			}
			took, err := median(15, func() (time.Duration, error) {
				input, err := s.input()
				if err != nil {
					return 0, err
				}
				body, _ := json.Marshal(input) // plain values cannot fail
				var result string
				took, err := timed(func() (err error) { result, err = face(s.op, body); return err })
				if err == nil && input["waitSeconds"] != nil && gjson.Get(result, "text").Str != answer {
					err = fmt.Errorf("a turn ended as %s", result)
				}
				return took, err
			})
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			cells = append(cells, ms(took))
		}
		report(s.name, "%10s %10s %10s %10s", cells...)
	}
	fmt.Println()
	return nil
}
