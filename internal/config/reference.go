package config

import (
	"fmt"
	"reflect"
	"strings"
)

// Reference returns Markdown with a second-level heading and a table of keys
// for each section of the file.
func Reference() string {
	var b strings.Builder
	for _, s := range sections() {
		fmt.Fprintf(&b, "\n## `%s`\n\n%s\n\n", s.header, s.doc)
		if s.defaults.Type() == reflect.TypeFor[NamedModel]() {
			b.WriteString("The keys are those of `[model]`, from which `max_retries`, `idle_timeout` and `context_tokens` take their defaults.\n")
			continue
		}
		b.WriteString("| Key | Type | Default | Meaning |\n|---|---|---|---|\n")
		for _, field := range keysOf(s.defaults.Type()) {
			if isSection(field.Type) {
				continue
			}
			typeName, _ := describe(field.Type, keyName(field))
			fmt.Fprintf(&b, "| `%s` | %s | %s | %s |\n",
				keyName(field), typeName, defaultCell(field, s.defaults.FieldByIndex(field.Index)), field.Tag.Get("doc"))
		}
	}
	return strings.TrimPrefix(b.String(), "\n")
}

func defaultCell(field reflect.StructField, value reflect.Value) string {
	if described := field.Tag.Get("default"); described != "" {
		return described
	}
	if value.IsZero() && value.Kind() != reflect.Bool {
		return "none"
	}
	switch v := value.Interface().(type) {
	case []string:
		return "`\"" + strings.Join(v, "\"`, `\"") + "\"`"
	case string, Duration:
		return fmt.Sprintf("`%q`", v)
	default:
		return fmt.Sprintf("`%v`", v)
	}
}
