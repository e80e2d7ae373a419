package builds

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

const (
	// MaxPayload is the limit on a reported payload, in bytes.
	MaxPayload = 64 << 10
	// maxDepth leaves a payload readable inside the events and requests that quote it.
	maxDepth       = 32
	maxEscalations = 20
	maxKinds       = 32
)

// checkReport fails for a report that no build could take.
func checkReport(eventType string, payload jsontext.Value) error {
	if reserved(eventType) {
		return fault.Refused("%s records an operator's control or answer, so it cannot be reported; use builds.control or builds.answer", eventType)
	}
	if len(payload) > MaxPayload {
		tooLarge := fault.TooLarge("the payload", len(payload), MaxPayload)
		tooLarge.Message += "; send long text as an artifact"
		return tooLarge
	}
	for dec := jsontext.NewDecoder(bytes.NewReader(payload)); ; {
		if _, err := dec.ReadToken(); err != nil {
			return fault.Invalid("payload: %v", err)
		} else if dec.StackDepth() > maxDepth {
			return fault.Invalid("payload: is nested more than %d deep", maxDepth)
		} else if dec.StackDepth() == 0 {
			break
		}
	}
	if i := slices.IndexFunc(ReportTypes, func(t ReportType) bool { return t.Name == eventType }); i >= 0 {
		for _, field := range ReportTypes[i].Fields {
			if v := gjson.GetBytes(payload, field); v.Type != gjson.String && v.Type != gjson.Null {
				return fault.Invalid("payload.%s: must be a string in %s", field, eventType)
			}
		}
	}
	return nil
}

// report plans one reported event. The meta names the build, and its uploads have no revisions yet.
func (b *Build) report(eventType string, payload jsontext.Value, m meta) (event.Plan, error) {
	if eventType == TypeEscalation && len(b.escalations) >= maxEscalations &&
		!slices.Contains(b.escalationIDs(), escalationID(gjson.ParseBytes(payload), b.seq+1)) {
		return event.Plan{}, fault.Refused("build %s has %d open escalations, which is the limit; they must be answered first", b.slug, maxEscalations)
	}
	preview := event.Preview{Summary: fmt.Sprintf("Create build %s with the event %s.", m.Slug, eventType)}
	if b.seq > 0 {
		preview.Summary = fmt.Sprintf("Record %s for build %s, which is %s.", eventType, b.slug, b.Status())
		m.Repo, m.Slug, m.Order = "", "", 0
	}
	kinds := len(b.artifacts)
	m.Artifacts = slices.Clone(m.Artifacts)
	for i := range m.Artifacts {
		u := &m.Artifacts[i]
		if u.Rev = len(b.artifacts[u.Kind]) + 1; u.Rev == 1 {
			kinds++
		}
		preview.Show("Artifact "+u.Kind, fmt.Sprintf("revision %d, %d bytes", u.Rev, u.Size))
	}
	if kinds > maxKinds {
		return event.Plan{}, fault.Refused("build %s would have %d kinds of artifact, over the limit of %d; reuse a kind", b.slug, kinds, maxKinds)
	}
	beside, err := json.Marshal(&m)
	if string(beside) == "{}" {
		beside = nil
	}
	return event.Plan{
		Events:   []event.Payload{&event.Open{Type: eventType, Value: payload, Meta: beside}},
		Proposal: event.Proposal{Preview: preview},
	}, err
}
