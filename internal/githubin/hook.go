package githubin

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	gh "github.com/google/go-github/v93/github"
	"github.com/tidwall/gjson"

	"orchestrator/internal/fault"
)

const (
	maxBody   = 32 << 20
	largeBody = 1 << 20
)

// Receive takes one delivery. When it returns nil, whatever was news in it is on disk.
func (s *Service) Receive(w http.ResponseWriter, req *http.Request) error {
	if req.ContentLength > maxBody {
		return fault.TooLarge("the delivery", int(req.ContentLength), maxBody)
	}
	// One answer for every cause, so that it does not tell which repositories are served.
	refused := fault.Unauthenticated("X-Hub-Signature-256 is missing or wrong; give the webhook the secret that the repository's webhook_secret_env names")
	signature := req.Header.Get(gh.SHA256SignatureHeader)
	if !strings.HasPrefix(signature, "sha256=") {
		return refused
	}
	if req.ContentLength < 0 || req.ContentLength > largeBody {
		select {
		case s.large <- struct{}{}:
			defer func() { <-s.large }()
		case <-req.Context().Done():
			return fault.Unavailable(req.Context().Err())
		}
	}
	raw, err := io.ReadAll(http.MaxBytesReader(w, req.Body, maxBody))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return fault.TooLarge("the delivery", maxBody+1, maxBody)
	} else if err != nil {
		return fault.Invalid("the delivery could not be read: %v", err)
	}
	payload := payloadOf(raw)
	name := gjson.GetBytes(payload, "repository.full_name").Str
	for _, r := range s.repos {
		// An organisation's ping names no repository.
		named := strings.EqualFold(name, r.Owner+"/"+r.Name)
		if (named || name == "") && len(r.secret) > 0 && gh.ValidateSignature(signature, raw, r.secret) == nil {
			return s.take(req, r, named, payload)
		}
	}
	return refused
}

// payloadOf undoes the form encoding, which is a webhook's default.
func payloadOf(raw []byte) []byte {
	const field = "payload="
	if len(raw) < len(field) || string(raw[:len(field)]) != field {
		return raw
	}
	form, _ := url.ParseQuery(string(raw)) // a broken form has no payload, and is refused as such
	return []byte(form.Get("payload"))
}

func (s *Service) take(req *http.Request, r *repo, named bool, payload []byte) error {
	kind := gh.WebHookType(req)
	if named && (kind == "issues" || kind == "issue_dependencies") {
		for _, f := range s.onIssues {
			f(r.URL)
		}
	}
	if kind != "workflow_run" && kind != "pull_request" {
		return nil
	}
	var d struct {
		Action     string          `json:"action"`
		Run        *gh.WorkflowRun `json:"workflow_run"`
		Pull       *gh.PullRequest `json:"pull_request"`
		Repository *gh.Repository  `json:"repository"`
	}
	if err := json.Unmarshal(payload, &d, jsontext.AllowInvalidUTF8(true)); err != nil {
		return fault.Invalid("the %s delivery is not as GitHub sends it: %s", kind, s.line(err.Error(), 200))
	} else if !named {
		return fault.Invalid("the %s delivery has no repository.full_name", kind)
	}
	if kind == "pull_request" {
		if p := s.pullOf(d.Pull, d.Action == "reopened"); p != nil {
			return s.accept(req.Context(), r, nil, []*Pull{p}, nil)
		}
		return nil
	}
	run := s.runOf(d.Run, d.Repository)
	if run == nil {
		return fault.Invalid("the %s delivery has no workflow_run.id", kind)
	}
	return s.accept(req.Context(), r, []*Run{run}, nil, nil)
}
