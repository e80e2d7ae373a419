package modeltest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/chat"
)

var (
	toolName  = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$`)
	mistralID = regexp.MustCompile(`^[a-zA-Z0-9]{9}$`)
)

func checkName(name string) error {
	if !toolName.MatchString(name) {
		return fmt.Errorf("tool name %q does not match %s", name, toolName)
	}
	return nil
}

func checkSchema(schema jsontext.Value) error {
	var root map[string]jsontext.Value
	if json.Unmarshal(schema, &root) != nil || string(root["type"]) != `"object"` || root["properties"] == nil {
		return errors.New(`the schema's root needs "type":"object" and properties`)
	}
	for _, keyword := range []string{"anyOf", "oneOf", "allOf", "enum", "not"} {
		if root[keyword] != nil {
			return fmt.Errorf("the schema has %s at its root", keyword)
		}
	}
	return nil
}

// checkConversation applies the rules that both APIs share, and Mistral's own
// if the model is named after it.
func checkConversation(messages []chat.Message, model string) error {
	if len(messages) == 0 {
		return errors.New("there are no messages")
	}
	mistral := strings.Contains(model, "mistral")
	var open []string // ids of the calls that await a result
	for i, m := range messages {
		at := slices.Index(open, m.CallID)
		switch {
		case m.Role == chat.Tool && at < 0:
			return fmt.Errorf("result %q does not answer an open call of the message before it", m.CallID)
		case m.Role == chat.Tool:
			open = slices.Delete(open, at, at+1)
		case len(open) > 0:
			return fmt.Errorf("call %q is followed by a %s message, not its result", open[0], m.Role)
		case strings.TrimSpace(m.Text) == "" && len(m.Calls) == 0:
			return fmt.Errorf("a message of the %s is empty", m.Role)
		case mistral && m.Role == chat.User && i > 0 && messages[i-1].Role == chat.Tool:
			return errors.New("a user message follows a tool result")
		}
		for _, c := range m.Calls {
			if c.ID == "" || slices.Contains(open, c.ID) || mistral && !mistralID.MatchString(c.ID) {
				return fmt.Errorf("call id %q is empty, repeated or malformed", c.ID)
			}
			if arguments := jsontext.Value(c.Arguments); arguments.Kind() != '{' || !arguments.IsValid() {
				return fmt.Errorf("the arguments of call %q are not a JSON object", c.ID)
			}
			if err := checkName(c.Tool); err != nil {
				return err
			}
			open = append(open, c.ID)
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("call %q has no result", open[0])
	}
	return nil
}
