package builds

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
)

// defaultWindow is how much text one read returns unless it asks for another amount.
const defaultWindow = 32 << 10

// ArtifactInput is the input of builds.artifact.
type ArtifactInput struct {
	Ref
	Kind   string `json:"kind,omitzero" jsonschema:"minLength=1,maxLength=64,default=log" jsonschema_description:"Which artifact; builds.get lists the kinds."`
	Rev    int    `json:"rev,omitzero" jsonschema:"minimum=1" jsonschema_description:"Which revision. By default the latest."`
	Offset *int64 `json:"offset,omitzero" jsonschema:"minimum=0" jsonschema_description:"The byte to start at. Without it, a long text is read at its end and searched from its start."`
	Limit  int64  `json:"limit,omitzero" jsonschema:"minimum=1,maximum=4194304" jsonschema_description:"The most bytes to return. By default 32 KiB of text."`
	Grep   string `json:"grep,omitzero" jsonschema:"maxLength=512" jsonschema_description:"Return only the lines that match this RE2 pattern, each as line:offset:text. Start it with (?i) to ignore case."`
}

// ArtifactResult is the result of builds.artifact. It has one of the two contents.
type ArtifactResult struct {
	Meta          ArtifactMeta `json:"meta"`
	Content       *string      `json:"content,omitzero"`
	ContentBase64 []byte       `json:"contentBase64,omitzero"`
}

// ArtifactMeta places what was read within the artifact.
type ArtifactMeta struct {
	Artifact
	LatestRev int `json:"latestRev"`
	// Offset and Length are the bytes that were returned, or searched.
	Offset int64 `json:"offset"`
	Length int64 `json:"length"`
	// NextOffset is where to go on, unless the end was reached.
	NextOffset int64 `json:"nextOffset,omitzero"`
	// Matches counts the lines that a search returned.
	Matches *int   `json:"matches,omitzero"`
	Hint    string `json:"hint,omitzero"`
}

// revision finds an artifact, and its kind's latest revision. Zero asks for the latest.
func (b *Build) revision(kind string, rev int) (_ upload, latest int, _ error) {
	revisions := b.artifacts[kind]
	switch {
	case len(b.artifacts) == 0:
		return upload{}, 0, fault.Missing("build %s has no artifacts yet", b.slug)
	case len(revisions) == 0:
		return upload{}, 0, fault.Missing("build %s has no artifact %q; it has %s", b.slug, kind, strings.Join(b.kinds(), ", "))
	case rev > len(revisions):
		return upload{}, 0, fault.Missing("artifact %s of build %s has no revision %d; the latest is %d", kind, b.slug, rev, len(revisions))
	}
	u := revisions[cmp.Or(rev, len(revisions))-1]
	return u, len(revisions), b.available(u)
}

func (s *Service) artifact(ctx context.Context, call *registry.Call, in *ArtifactInput) (out ArtifactResult, _ error) {
	u, err := view(ctx, s, &in.Ref, func(b *Build) (u upload, err error) {
		u, out.Meta.LatestRev, err = b.revision(in.Kind, in.Rev)
		return u, err
	})
	if err != nil {
		return out, err
	}
	src := source{u.Size, func(offset, limit int64) ([]byte, error) {
		return s.readBlob(ctx, in.id(), u, offset, limit)
	}}
	offset, room := *cmp.Or(in.Offset, new(int64)), int64(call.PageBytes())
	var got excerpt
	switch {
	case offset > u.Size:
		return out, fault.Invalid("offset: %d is past the end of artifact %s, which has %d bytes", offset, u.Kind, u.Size)
	case u.Binary && in.Grep != "":
		return out, fault.Invalid("grep: artifact %s is binary, and only text can be searched", u.Kind)
	case u.Binary:
		got, err = src.bytes(offset, min(cmp.Or(in.Limit, room), room*3/4))
		out.ContentBase64 = got.data
	case in.Grep != "":
		// Half the room, since quoting can double the text.
		got, err = src.grep(ctx, in.Grep, offset, min(cmp.Or(in.Limit, defaultWindow), room/2))
		out.Content, out.Meta.Matches = new(string(got.data)), &got.matches
	default:
		limit := min(cmp.Or(in.Limit, defaultWindow), room)
		if got, err = src.text(in.Offset, limit); err == nil && call.ByAgent() && quotedLen(got.data) > room {
			got, err = src.text(in.Offset, room/2)
		}
		out.Content = new(string(got.data))
	}
	out.Meta.Artifact = u.Artifact
	out.Meta.place(got)
	return out, err
}

func quotedLen(data []byte) int64 {
	quoted, _ := jsontext.AppendQuote(nil, data) // stored text is valid UTF-8
	return int64(len(quoted))
}

func (m *ArtifactMeta) place(got excerpt) {
	m.Offset, m.Length = got.start, got.end-got.start
	switch {
	case got.end < m.Size:
		m.NextOffset = got.end
		m.Hint = fmt.Sprintf("There is more: call again with offset %d.", got.end)
	case got.start > 0 && m.Matches == nil && !m.Binary:
		m.Hint = fmt.Sprintf("This is the end. For what comes before it, call again with offset %d, or search with grep.", max(0, got.start-defaultWindow))
	}
}
