package openapi

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// object is a JSON object of the document.
type object = map[string]any

// schemaOf describes what a type is encoded as. Unlike the reflector for inputs, it
// knows that a nil pointer is null and a nil slice is not. Objects are left open, since
// a later version may add fields. Within has the types that are being described.
func schemaOf(t reflect.Type, within ...reflect.Type) object {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case t == nil || t.Kind() == reflect.Interface || slices.Contains(within, t) || encodesItself(t):
		return object{}
	}
	within = append(within, t)
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		s := schemaOf(t.Elem(), within...)
		if kind, ok := s["type"].(string); ok {
			s["type"] = []string{kind, "null"}
		}
		return s
	case t.Kind() == reflect.Struct:
		properties := object{}
		required := addFields(properties, t, within)
		return object{"type": "object", "properties": properties, "required": required}
	case t.Kind() == reflect.Map:
		return object{"type": "object", "additionalProperties": schemaOf(t.Elem(), within...)}
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Array:
		if t.Elem() == reflect.TypeFor[byte]() {
			return object{"type": "string", "contentEncoding": "base64"}
		}
		return object{"type": "array", "items": schemaOf(t.Elem(), within...)}
	case t.Kind() == reflect.Bool:
		return object{"type": "boolean"}
	case zero.CanInt() || zero.CanUint():
		return object{"type": "integer"}
	case zero.CanFloat():
		return object{"type": "number"}
	}
	return object{"type": "string"}
}

func encodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[json.MarshalerTo]())
}

// addFields adds a struct's fields, and then those of its embedded structs that they do not hide.
func addFields(properties object, t reflect.Type, within []reflect.Type) (required []string) {
	var embedded []reflect.Type
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Anonymous && name == "" {
			embedded = append(embedded, f.Type)
			continue
		}
		if name = cmp.Or(name, f.Name); name == "-" || !f.IsExported() || properties[name] != nil {
			continue
		}
		held := f.Type
		if !strings.Contains(options, "omit") {
			required = append(required, name)
		} else if held.Kind() == reflect.Pointer { // left out, and so never null
			held = held.Elem()
		}
		properties[name] = schemaOf(held, within...)
	}
	for _, e := range embedded {
		if e.Kind() == reflect.Pointer {
			addFields(properties, e.Elem(), within)
		} else {
			required = append(required, addFields(properties, e, within)...)
		}
	}
	return required
}
