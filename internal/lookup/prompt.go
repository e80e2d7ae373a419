package lookup

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/fault"
	"orchestrator/internal/text"
)

const (
	maxPrompt = 64 << 10
	showFunc  = "_show"
)

// prompt is a compiled template.
type prompt struct {
	*template.Template
	// fields are those of the input that it is sure to read.
	fields map[string]bool
}

func compile(source string) (*prompt, error) {
	t, err := template.New("prompt").Funcs(template.FuncMap{showFunc: show}).Parse(source)
	if err != nil {
		return nil, err
	}
	p := &prompt{t, map[string]bool{}}
	for _, part := range t.Templates() {
		p.walk(part.Root, part == t)
	}
	return p, nil
}

// walk ends each printing action with show. Top says that dot is the whole input.
func (p *prompt) walk(node parse.Node, top bool) {
	branch := func(b *parse.BranchNode, topInside bool) {
		p.walk(b.Pipe, top)
		p.walk(b.List, topInside)
		if b.ElseList != nil {
			p.walk(b.ElseList, top)
		}
	}
	switch n := node.(type) {
	case *parse.ListNode:
		for _, child := range n.Nodes {
			p.walk(child, top)
		}
	case *parse.ActionNode:
		if p.walk(n.Pipe, top); len(n.Pipe.Decl) == 0 {
			n.Pipe.Cmds = append(n.Pipe.Cmds, &parse.CommandNode{NodeType: parse.NodeCommand, Args: []parse.Node{parse.NewIdentifier(showFunc)}})
		}
	case *parse.IfNode:
		branch(&n.BranchNode, top)
	case *parse.RangeNode:
		branch(&n.BranchNode, false)
	case *parse.WithNode:
		branch(&n.BranchNode, false)
	case *parse.PipeNode:
		for _, command := range n.Cmds {
			for _, arg := range command.Args {
				p.walk(arg, top)
			}
		}
	case *parse.FieldNode:
		if top {
			p.fields[n.Ident[0]] = true
		}
	}
}

// show prints a missing value as nothing and a list or object as JSON, where a template would print Go's own forms.
func show(value any) (string, error) {
	switch v := value.(type) {
	case nil:
		return "", nil
	case string:
		return v, nil
	}
	var out strings.Builder
	enc := stdjson.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	err := enc.Encode(value)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// plain makes a null field a missing one, and whole numbers fit to compare. Other numbers keep their digits.
func plain(value any) any {
	switch v := value.(type) {
	case stdjson.Number:
		if n, err := v.Int64(); err == nil {
			return n
		}
	case []any:
		for i := range v {
			v[i] = plain(v[i])
		}
	case map[string]any:
		maps.DeleteFunc(v, func(_ string, field any) bool { return field == nil })
		for name := range v {
			v[name] = plain(v[name])
		}
	}
	return value
}

var errLong = errors.New("too long")

type bounded struct{ text []byte }

func (b *bounded) Write(p []byte) (int, error) {
	if len(b.text)+len(p) > maxPrompt {
		return 0, errLong
	}
	b.text = append(b.text, p...)
	return len(p), nil
}

func (p *prompt) render(input jsontext.Value) (string, error) {
	if len(input) > maxPrompt {
		return "", fault.TooLarge("the lookup's input", len(input), maxPrompt)
	}
	var data any
	dec := stdjson.NewDecoder(bytes.NewReader(input))
	dec.UseNumber()
	if err := dec.Decode(&data); err != nil {
		return "", fmt.Errorf("read the input: %w", err)
	}
	var out bounded
	switch err := p.Execute(&out, plain(data)); {
	case errors.Is(err, errLong):
		return "", fault.Invalid("the input makes a prompt of more than %s", fault.Bytes(maxPrompt)).WithCode(fault.CodeTooLarge)
	case err != nil:
		return "", fault.Invalid("the input does not fit the lookup's prompt: %s", text.Line(err.Error(), 300))
	case len(bytes.TrimSpace(out.text)) == 0:
		return "", fault.Invalid("the input leaves the lookup's prompt empty")
	}
	return string(out.text), nil
}
