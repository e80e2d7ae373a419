package telemetry

import (
	"math"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/protobuf/encoding/protowire"
)

// message is a protobuf message in the making. The field numbers are those of opentelemetry-proto v1.
type message []byte

func (m message) bytes(field protowire.Number, v []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), v)
}

// text mends invalid UTF-8, for which a collector would refuse the whole batch.
func (m message) text(field protowire.Number, v string) message {
	return m.bytes(field, []byte(strings.ToValidUTF8(v, "\ufffd")))
}

func (m message) varint(field protowire.Number, v int64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(v))
}

func (m message) fixed(field protowire.Number, v uint64) message {
	return protowire.AppendFixed64(protowire.AppendTag(m, field, protowire.Fixed64Type), v)
}

func (m message) attributes(field protowire.Number, attrs []attribute.KeyValue) message {
	for _, a := range attrs {
		var value message // AnyValue
		switch a.Value.Type() {
		case attribute.INT64:
			value = value.varint(3, a.Value.AsInt64())
		case attribute.FLOAT64:
			value = value.fixed(4, math.Float64bits(a.Value.AsFloat64()))
		default: // spans and resources have no other type but strings
			value = value.text(1, a.Value.AsString())
		}
		m = m.bytes(field, message{}.text(1, string(a.Key)).bytes(2, value))
	}
	return m
}

// encode makes an ExportTraceServiceRequest of one or more spans from our one tracer.
func encode(spans []sdk.ReadOnlySpan) []byte {
	scopeSpans := message{}.bytes(1, message{}.text(1, service)).text(3, conventions)
	for _, s := range spans {
		scopeSpans = scopeSpans.bytes(2, encodeSpan(s))
	}
	resource := message{}.attributes(1, spans[0].Resource().Attributes())
	return message{}.bytes(1, message{}.bytes(1, resource).bytes(2, scopeSpans))
}

func encodeSpan(s sdk.ReadOnlySpan) message {
	traceID, spanID := s.SpanContext().TraceID(), s.SpanContext().SpanID()
	m := message{}.bytes(1, traceID[:]).bytes(2, spanID[:])
	if parent := s.Parent().SpanID(); parent.IsValid() {
		m = m.bytes(4, parent[:])
	}
	m = m.text(5, s.Name()).varint(6, int64(s.SpanKind())).
		fixed(7, uint64(s.StartTime().UnixNano())).fixed(8, uint64(s.EndTime().UnixNano())).attributes(9, s.Attributes())
	if s.Status().Code == codes.Error {
		const statusCodeError = 2
		m = m.bytes(15, message{}.varint(3, statusCodeError))
	}
	return m
}
