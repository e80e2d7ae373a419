package natsface

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"

	"orchestrator/internal/access"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
)

// requestOf reads a message whose subject was orch.<subject>.
func requestOf(subject string, m *nats.Msg, caller access.Principal) (registry.Request, error) {
	header := func(name string) string { return headerOf(m.Header, name) }
	if op, ok := strings.CutPrefix(subject, "call."); ok {
		return registry.NewRequest(op, m.Data, caller, header)
	}
	rest, isSession := strings.CutPrefix(subject, "session.")
	id, isPost := strings.CutSuffix(rest, ".post")
	switch {
	case !isSession || !isPost:
		return registry.Request{Caller: caller}, fault.Missing("nothing is served on this subject; publish to orch.session.<id>.post or orch.call.<operation>, " +
			"and subscribe to orch.feed.events.<id> or orch.feed.live.<id>")
	case strings.ContainsAny(id, ".*>"):
		return registry.Request{Caller: caller}, fault.Invalid("session: an id cannot have '.', '*' or '>'; use letters, digits, '_' and '-'")
	}
	input, err := postInput(id, m.Data)
	if err != nil {
		return registry.Request{Caller: caller}, err
	}
	return registry.NewRequest("sessions.post", input, caller, header)
}

// headerOf ignores case, as HTTP does. NATS does not, and a dry run must not turn real over its spelling.
func headerOf(h nats.Header, name string) string {
	for key, values := range h {
		if strings.EqualFold(strings.TrimSpace(key), name) && len(values) > 0 {
			return strings.TrimSpace(values[0])
		}
	}
	return ""
}

// objectStart tells JSON, however broken, from text that merely begins with a
// brace. It takes in {text: …} and {'text': …}, which is JSON that a shell has unquoted.
var objectStart = regexp.MustCompile(`^\{\s*(?:$|\}\s*$|["'\\]|(?:text|repo|waitSeconds)\s*:)`)

// postInput makes the input of sessions.post, and leaves its checking to the registry.
func postInput(id string, body []byte) ([]byte, error) {
	if len(body) > registry.MaxInput {
		return nil, fault.TooLarge("the request", len(body), registry.MaxInput)
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	// AppendQuote mends invalid UTF-8, and its error says only that it did.
	input, _ := jsontext.AppendQuote(append(make([]byte, 0, len(body)+len(id)+32), `{"session":`...), id)
	object := bytes.TrimSpace(body)
	if len(object) == 0 || object[0] != '{' || !objectStart.Match(object) {
		input, _ = jsontext.AppendQuote(append(input, `,"text":`...), body)
		return append(input, '}'), nil
	}
	if !jsontext.Value(object).IsValid(jsontext.AllowInvalidUTF8(true)) {
		return nil, fault.Invalid(`the message starts like a JSON object but is not valid JSON; send plain text, or {"text": "…"}`)
	}
	if named := gjson.GetBytes(object, "session"); named.Exists() {
		if named.Str != id {
			return nil, fault.Invalid("session: the subject names another session; leave this field out")
		}
		return object, nil
	}
	if fields := bytes.TrimSpace(object[1:]); fields[0] != '}' {
		return append(append(input, ','), fields...), nil
	}
	return append(input, '}'), nil
}

// targetOf says what a request touches. Where it is unsure it says everything, which is slower but always right.
func targetOf(req registry.Request) target {
	session, id := gjson.GetBytes(req.Input, "session"), gjson.GetBytes(req.Input, "id")
	switch {
	case req.Op == "sessions.create":
		return target{oneSession, id.Str}
	case session.Exists() && id.Exists(): // a fork touches two sessions
		return target{}
	case session.Exists():
		return target{oneSession, session.Str}
	}
	if repo, err := repourl.Normalize(gjson.GetBytes(req.Input, "repo").Str); err == nil {
		return target{oneRepo, repo}
	}
	return target{}
}
