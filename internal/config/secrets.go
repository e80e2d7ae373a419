package config

import (
	"reflect"
	"strings"
)

// SecretVariables returns the environment variables that the config names as
// holding secrets: the value of every key that is env or ends in _env.
func (c *Config) SecretVariables() []string { return secretVariables(reflect.ValueOf(c), false) }

func secretVariables(v reflect.Value, named bool) (names []string) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.String:
		if named && v.String() != "" {
			names = append(names, v.String())
		}
	case reflect.Slice, reflect.Map:
		for _, entry := range v.Seq2() {
			names = append(names, secretVariables(entry, named)...)
		}
	case reflect.Struct:
		for _, field := range keysOf(v.Type()) {
			names = append(names, secretVariables(v.FieldByIndex(field.Index), strings.HasSuffix("_"+keyName(field), "_env"))...)
		}
	default:
	}
	return names
}
