package builds

import (
	"bytes"
	"context"
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
)

// ReportInput is the input of builds.report.
type ReportInput struct {
	Ref
	Type            string            `json:"type" jsonschema:"required,maxLength=64,pattern=^[a-z0-9._-]+$" jsonschema_description:"The event's type, such as phase.started, phase.failed or build.completed. Unknown types are stored too."`
	Payload         jsontext.Value    `json:"payload,omitzero" jsonschema_description:"The event's facts, at most 64 KiB."`
	Artifacts       map[string]string `json:"artifacts,omitzero" jsonschema_description:"Text output by kind; the log's kind is log. Each becomes the next revision of its kind. A build has at most 32 kinds."`
	ArtifactsBase64 map[string]string `json:"artifactsBase64,omitzero" jsonschema_description:"Like artifacts, in standard base64, for binary output."`
	Commit          string            `json:"commit,omitzero" jsonschema:"maxLength=128" jsonschema_description:"The commit being built."`
	Branch          string            `json:"branch,omitzero" jsonschema:"maxLength=256" jsonschema_description:"The branch being built."`
	URL             string            `json:"url,omitzero" jsonschema:"maxLength=2048" jsonschema_description:"The build's page in its CI."`
}

// ReportResult is the result of builds.report.
type ReportResult struct {
	Seq    int64  `json:"seq"`
	Status Status `json:"status"`
	// Requested is the control that the runner has yet to acknowledge.
	Requested Action `json:"requested,omitzero"`
}

var kindName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,64}$`)

// Canonicalise checks all that does not depend on the build.
func (in *ReportInput) Canonicalise() error {
	if strings.Contains(in.Slug+in.Type, text.Marker) {
		return fault.Invalid("the slug or type has a secret in it; choose another name")
	}
	if len(in.Payload) == 0 {
		in.Payload = jsontext.Value("{}")
	}
	if err := in.Payload.Format(jsontext.AllowInvalidUTF8(true)); err != nil {
		return fault.Invalid("payload: %v", err)
	}
	if err := checkReport(in.Type, in.Payload); err != nil {
		return err
	}
	in.Commit, in.Branch, in.URL = text.Line(in.Commit, 128), text.Line(in.Branch, 256), text.Line(in.URL, 2048)
	if n := len(in.Artifacts) + len(in.ArtifactsBase64); n > maxKinds {
		return fault.Invalid("artifacts: %d kinds are over the limit of %d", n, maxKinds)
	}
	kinds := in.kinds()
	for i, kind := range kinds {
		if !kindName.MatchString(kind) {
			return fault.Invalid("artifacts: the kind %.70q must match %s", kind, kindName)
		} else if i > 0 && kind == kinds[i-1] {
			return fault.Invalid("artifacts: the kind %s is also in artifactsBase64; send it once", kind)
		}
	}
	return nil
}

func (in *ReportInput) kinds() []string {
	kinds := slices.AppendSeq(slices.Collect(maps.Keys(in.Artifacts)), maps.Keys(in.ArtifactsBase64))
	slices.Sort(kinds)
	return kinds
}

// content returns an artifact's bytes as they are to be stored.
func (s *Service) content(in *ReportInput, kind string) (data []byte, binary bool, _ error) {
	if plain, ok := in.Artifacts[kind]; ok {
		return []byte(plain), false, nil
	}
	data, err := base64.StdEncoding.DecodeString(in.ArtifactsBase64[kind])
	if err != nil {
		return nil, false, fault.Invalid("artifactsBase64.%s: %v; use standard base64 with padding", kind, err)
	}
	if utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 {
		return []byte(s.masker.Scrub(string(data))), false, nil
	}
	// One stray byte makes a log binary, and must not let its secrets through.
	return []byte(s.masker.Mask(string(data))), true, nil
}

func (s *Service) report(ctx context.Context, call *registry.Call, in *ReportInput) (ReportResult, error) {
	m := meta{Repo: in.Repo.Repo, Slug: in.Slug, Commit: in.Commit, Branch: in.Branch, URL: in.URL}
	var contents [][]byte
	for _, kind := range in.kinds() {
		data, binary, err := s.content(in, kind)
		if err != nil {
			return ReportResult{}, err
		}
		blob := eventlog.BlobOf(data)
		m.Artifacts = append(m.Artifacts, upload{Artifact: Artifact{Kind: kind, Size: blob.Size, Binary: binary}, Hash: blob.Hash})
		contents = append(contents, data)
	}
	id := in.id()
	out, err := aggregate.Write(ctx, s.store, id, call.Intent, func(tx *aggregate.Tx[*Build]) (ReportResult, error) {
		b := tx.State
		if err := b.checkOutsider(in.Type); err != nil {
			return ReportResult{}, err
		}
		if b.seq == 0 {
			m.Order = s.index.nextOrder(tx.Now)
		}
		plan, err := b.report(in.Type, in.Payload, m)
		if err == nil {
			err = tx.Do(plan)
		}
		// The event is appended only after this returns. So the blobs come first, and
		// none is stored for a dry run, a refusal or a repeat.
		for i := 0; err == nil && i < len(contents); i++ {
			_, err = s.log.PutBlob(ctx, s.store.Name(id), contents[i])
		}
		return ReportResult{b.seq, b.Status(), b.pendingAction()}, err
	})
	if err == nil && s.AfterReport != nil {
		s.AfterReport(ctx)
	}
	return out, err
}
