// Package openapi describes the HTTP face, from the registry, in OpenAPI 3.1.
package openapi

import (
	"bytes"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"orchestrator/internal/access"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/feed"
	"orchestrator/internal/registry"
)

// Document describes the operations, and the routes beside them.
func Document(ops []*registry.Op) (jsontext.Value, error) {
	paths, schemas := otherPaths(), sharedSchemas()
	for _, op := range ops {
		input, err := inputOf(op)
		if err != nil {
			return nil, fmt.Errorf("describe %s: %w", op.Name, err)
		}
		schemas[op.Name+".input"], schemas[op.Name+".result"] = input, resultOf(op)
		paths["/v1/call/"+op.Name] = object{"post": operation(op)}
	}
	return json.Marshal(object{
		"openapi": "3.1.0",
		"info": object{"title": "orchestrator", "version": "1",
			"description": "The operations of this daemon, with its configured tools. Results may gain fields."},
		"security": []object{{"token": []string{}}},
		"paths":    paths,
		"components": object{
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
			"schemas":         schemas,
			"parameters":      headers(),
			"responses": object{"Failure": object{"content": jsonOf(ref("schemas", "Failure")),
				"description": "The call failed, and `kind` says how. Send a 429 or 503 again, a write under its Idempotency-Key."}},
		},
	}, json.Deterministic(true))
}

func operation(op *registry.Op) object {
	parameters := []object{ref("parameters", registry.HeaderDryRun), ref("parameters", registry.HeaderAccess)}
	if !op.Hints.ReadOnly {
		parameters = append(parameters, ref("parameters", registry.HeaderIdempotencyKey))
	}
	return object{
		"operationId": op.Name, "tags": []string{op.Module()}, "description": op.Description, "parameters": parameters,
		"x-level": op.Level, "x-reporters": op.Allows(access.Reporter), "x-hints": op.Hints, "x-agent": op.Tool,
		"requestBody": object{"required": gjson.GetBytes(op.Schema(), "required.#").Int() > 0, "content": jsonOf(ref("schemas", op.Name+".input"))},
		"responses": responses("The result, or the preview of a dry run.",
			jsonOf(object{"anyOf": []object{ref("schemas", op.Name+".result"), ref("schemas", "DryRun")}})),
	}
}

// inputOf gives a configured schema an id if it has references or a dialect of its own,
// which would otherwise be taken as the whole document's.
func inputOf(op *registry.Op) (jsontext.Value, error) {
	s := op.Schema()
	if !bytes.Contains(s, []byte(`"$`)) || gjson.GetBytes(s, "$id").Exists() {
		return s, nil
	}
	return sjson.SetBytes(s, "$id", "tool:///"+op.Name+"/input")
}

func resultOf(op *registry.Op) object {
	t := op.Result
	if t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	s := schemaOf(t)
	if properties, ok := s["properties"].(object); ok {
		properties["verifierWarnings"] = ref("schemas", "VerifierWarnings")
	}
	if op.Returns != "" {
		s["description"] = op.Returns
	}
	return s
}

func sharedSchemas() object {
	failure := schemaOf(reflect.TypeFor[fault.Error]())
	failure["properties"].(object)["kind"] = oneOf(fault.Validation, fault.Auth, fault.NotFound, fault.Conflict, fault.Refusal, fault.Internal)
	return object{
		"Failure":          failure,
		"DryRun":           schemaOf(reflect.TypeFor[registry.DryRunResult]()),
		"VerifierWarnings": schemaOf(reflect.TypeFor[[]event.Verdict]()),
		"LiveNote":         schemaOf(reflect.TypeFor[feed.Live]()),
		"SessionEvent": schemaOf(reflect.TypeOf(struct {
			Session string `json:"session"`
			event.Stored
		}{})),
	}
}

func headers() object {
	all := object{}
	add := func(name, description string, schema object) {
		all[name] = parameter("header", name, description, schema)
	}
	add(registry.HeaderIdempotencyKey, "A repeat returns the first result and writes nothing. With other input it is a conflict.", object{"type": "string"})
	add(registry.HeaderDryRun, "Returns a preview and changes nothing.", object{"type": "boolean"})
	add(registry.HeaderAccess, "Acts at a lower level than the token's.", oneOf(access.Reporter, access.Viewer, access.Operator, access.Admin))
	return all
}

func otherPaths() object {
	get := func(id, description string, content object) object {
		return object{"operationId": id, "tags": []string{"daemon"}, "description": description, "responses": responses("Success.", content)}
	}
	probe := func(id, description string) object {
		op := get(id, description, jsonOf(object{"type": "object", "properties": object{"status": object{"type": "string"}}}))
		op["security"] = []object{}
		return op
	}
	seq := object{"type": "integer", "minimum": 0}
	events := get("GET-events", "Streams a session's events without gaps or repeats. In each, `id:` is its seq and `data:` is a SessionEvent. In an `event: live`, `data:` is a LiveNote.",
		object{"text/event-stream": object{"schema": object{"type": "string"}}})
	events["tags"], events["parameters"] = []string{"sessions"}, []object{
		parameter("path", "id", "The session.", object{"type": "string"}),
		parameter("header", "Last-Event-ID", "Starts after this seq.", seq),
		parameter("query", "cursor", "Starts after this seq, unless Last-Event-ID is given.", seq),
		parameter("query", "live", "Adds the model's text as it is produced.", object{"type": "boolean"}),
		ref("parameters", registry.HeaderAccess),
	}
	return object{
		"/v1/sessions/{id}/events": object{"get": events},
		"/v1/openapi.json":         object{"get": get("GET-openapi", "Returns this document.", jsonOf(object{"type": "object"}))},
		"/metrics":                 object{"get": get("GET-metrics", "Returns Prometheus metrics, to a viewer of every repository.", object{"text/plain": object{"schema": object{"type": "string"}}})},
		"/healthz":                 object{"get": probe("GET-healthz", "Says that the process is up.")},
		"/readyz":                  object{"get": probe("GET-readyz", "Says that the daemon takes calls.")},
	}
}

func responses(description string, content object) object {
	failure := ref("responses", "Failure")
	return object{"200": object{"description": description, "content": content}, "4XX": failure, "5XX": failure}
}

func parameter(in, name, description string, schema object) object {
	return object{"in": in, "name": name, "description": description, "required": in == "path", "schema": schema}
}

func oneOf[T ~string](values ...T) object { return object{"type": "string", "enum": values} }
func ref(section, name string) object     { return object{"$ref": "#/components/" + section + "/" + name} }
func jsonOf(schema object) object         { return object{"application/json": object{"schema": schema}} }
