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
	defaults := reflect.ValueOf(Default()).Elem()
	for _, section := range keysOf(defaults.Type()) {
		table, header := tableOf(section)
		values := defaults.FieldByIndex(section.Index)
		if values.Type() != table {
			values = reflect.Zero(table)
		}
		fmt.Fprintf(&b, "\n## `%s`\n\n%s\n\n", header, section.Tag.Get("doc"))
		b.WriteString("| Key | Type | Default | Meaning |\n|---|---|---|---|\n")
		for _, field := range keysOf(table) {
			typeName, _ := describe(field.Type, keyName(field))
			fmt.Fprintf(&b, "| `%s` | %s | %s | %s |\n",
				keyName(field), typeName, defaultCell(field, values.FieldByIndex(field.Index)), field.Tag.Get("doc"))
		}
	}
	return strings.TrimPrefix(b.String(), "\n")
}

func defaultCell(field reflect.StructField, value reflect.Value) string {
	if described := field.Tag.Get("default"); described != "" {
		return described
	}
	if value.IsZero() {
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
