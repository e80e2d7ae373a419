// Package knowledge searches a repository's docs, notes, tickets and past failures.
// Its indexes are caches: made by the first search, and brought up to date by each later one.
package knowledge

import (
	"context"
	"slices"
	"strings"
	"sync"

	"orchestrator/internal/access"
	"orchestrator/internal/checkout"
	"orchestrator/internal/failures"
	"orchestrator/internal/fault"
	"orchestrator/internal/notes"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
	"orchestrator/internal/tickets"
)

// Config is what a Service works with.
type Config struct {
	// Dir is for the indexes alone: all in it is removed.
	Dir      string
	Masker   *text.Masker
	Sources  *checkout.Sources
	Notes    *notes.Service
	Tickets  *tickets.Service
	Failures *failures.Service
}

// Service searches every repository.
type Service struct {
	Config
	swept sync.Once
	work  sync.WaitGroup

	mu      sync.Mutex
	shelves map[string]*shelf
	made    int
	stopped bool
}

// New does no I/O.
func New(c Config) *Service { return &Service{Config: c, shelves: map[string]*shelf{}} }

// Ops returns knowledge.search.
func (s *Service) Ops() []*registry.Op {
	return []*registry.Op{registry.Define(registry.Spec{
		Name: "knowledge.search", Description: "Searches the repository's docs, notes, tickets and past failures.",
		Returns: "`{results, note}`, best first, each `{kind, source, line, title, state, score, text}`; `note` says what could not be searched",
		Level:   access.Viewer, Hints: registry.Read, Tool: true,
	}, s.search)}
}

// SearchInput is the input of knowledge.search.
type SearchInput struct {
	registry.Repo
	Query string `json:"query" jsonschema:"required,minLength=1,maxLength=1000" jsonschema_description:"Plain words."`
	Kind  string `json:"kind,omitzero" jsonschema_description:"Only this kind: doc, note, ticket or failure."`
	Limit int    `json:"limit,omitzero" jsonschema:"minimum=1,maximum=20,default=5" jsonschema_description:"The most passages."`
}

// Canonicalise takes a kind in the plural too.
func (in *SearchInput) Canonicalise() error {
	kind := strings.TrimSuffix(strings.ToLower(in.Kind), "s")
	if in.Kind != "" && !slices.Contains([]string{kindDoc, kindNote, kindTicket, kindFailure}, kind) {
		return fault.Invalid("kind: %.40q is not doc, note, ticket or failure", in.Kind)
	}
	in.Kind = kind
	return nil
}

// Found is the result of knowledge.search.
type Found struct {
	Note    string    `json:"note,omitzero"`
	Results []Passage `json:"results"`
}

func (s *Service) search(ctx context.Context, _ *registry.Call, in *SearchInput) (out Found, err error) {
	err = s.with(ctx, in.Repo.Repo, func(sh *shelf) (err error) {
		if out.Note, err = s.update(ctx, sh, in.Kind); err == nil {
			out.Results, err = sh.index.search(ctx, stems(in.Query), in.Kind, in.Limit)
		}
		return err
	})
	return out, err
}

// update brings one kind up to date, or all, and says what they lack.
func (s *Service) update(ctx context.Context, sh *shelf, kind string) (gaps string, err error) {
	if kind == "" || kind == kindDoc {
		if gaps, err = s.syncDocs(ctx, sh); err != nil {
			return "", err
		}
	}
	for _, o := range s.origins() {
		if kind == "" || kind == o.kind {
			gap, err := s.sync(ctx, sh, o)
			if err != nil {
				return "", err
			}
			gaps = strings.TrimSpace(gaps + " " + gap)
		}
	}
	return gaps, nil
}
