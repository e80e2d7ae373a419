package mcpface

import (
	"net/url"

	"orchestrator/internal/fault"
	"orchestrator/internal/repourl"
	"orchestrator/internal/suggest"
)

const (
	paramRepo     = "repo"
	paramApproves = "client-approves"
)

// Binding is what whoever set the client up has chosen. It travels in the URL,
// and never in a call, where the client's model could change it.
type Binding struct {
	// Repo, if set, is left out of the schemas and put into every call.
	Repo string
	// ClientApproves lets a call that a rule holds run, since the client asks a person itself.
	ClientApproves bool
}

func (b Binding) query() url.Values {
	q := url.Values{}
	if b.Repo != "" {
		q.Set(paramRepo, b.Repo)
	}
	if b.ClientApproves {
		q.Set(paramApproves, "true")
	}
	return q
}

// parseBinding is strict, because a misspelt or empty repo must not open every repository.
func parseBinding(rawQuery string) (b Binding, _ error) {
	q, err := url.ParseQuery(rawQuery)
	if err != nil {
		return b, fault.Invalid("the URL's query cannot be read: %v", err)
	}
	for name, values := range q {
		switch value := values[0]; {
		case len(values) > 1:
			return b, fault.Invalid("the URL has the parameter %.40q twice", name)
		case name == paramRepo:
			if b.Repo, err = repourl.Normalize(value); err != nil {
				return b, fault.Invalid("repo: %v", err)
			}
		case name != paramApproves:
			return b, fault.Invalid("the URL has an unknown parameter %.40q%s", name, suggest.Hint(name, []string{paramRepo, paramApproves}))
		case value != "true" && value != "false":
			return b, fault.Invalid("%s must be true or false, not %.20q", name, value)
		default:
			b.ClientApproves = value == "true"
		}
	}
	return b, nil
}
