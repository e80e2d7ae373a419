package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2"

	"orchestrator/internal/text"
)

// decode fills cfg from data and reports whether data is TOML at all. It binds
// the values itself because the library stops at the first wrong type.
func (f *file) decode(data []byte, cfg *Config) bool {
	var doc map[string]any
	if err := toml.Unmarshal(data, &doc); err != nil {
		f.problems = append(f.problems, syntaxProblem(data, err))
		return false
	}
	f.lines = locate(data)
	f.bindTable("", doc, reflect.ValueOf(cfg).Elem())
	return true
}

// syntaxProblem leaves out the library's excerpt of the file, which could show a secret.
func syntaxProblem(data []byte, err error) problem {
	line, column := 1, 1
	if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column = decodeErr.Position()
	}
	reason := text.NewMasker().Scrub(strings.TrimPrefix(err.Error(), "toml: "))
	if lines := strings.Split(string(data), "\n"); line <= len(lines) && column <= len(lines[line-1]) {
		// The library names only the first byte of a character pasted from a web page.
		if r, size := utf8.DecodeRuneInString(lines[line-1][column-1:]); size > 1 {
			reason = fmt.Sprintf("unexpected character %#U; retype it as a plain space, quote or letter", r)
		}
	}
	return problem{line, "not valid TOML: " + text.Line(reason, 200)}
}

// keysOf returns the fields of a table's struct that the file can set.
func keysOf(table reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(table), func(f reflect.StructField) bool { return keyName(f) == "-" })
}

func keyName(field reflect.StructField) string { return field.Tag.Get("toml") }

// section is a table of the file, with its defaults.
type section struct {
	header, doc string
	defaults    reflect.Value
}

// sectionsOf returns the tables under a table, each followed by its own.
func sectionsOf(path string, table reflect.Value) (all []section) {
	for _, field := range keysOf(table.Type()) {
		if !isSection(field.Type) {
			continue
		}
		key, value := child(path, keyName(field)), table.FieldByIndex(field.Index)
		header := "[" + key + "]"
		switch value.Kind() {
		case reflect.Slice:
			header = "[" + header + "]"
		case reflect.Map:
			key += ".NAME"
			header = "[" + key + "]"
		default:
		}
		if value.Kind() != reflect.Struct {
			value = reflect.Zero(field.Type.Elem())
		}
		all = append(append(all, section{header, field.Tag.Get("doc"), value}), sectionsOf(key, value)...)
	}
	return all
}

func sections() []section { return sectionsOf("", reflect.ValueOf(Default()).Elem()) }

func isSection(t reflect.Type) bool {
	if k := t.Kind(); k == reflect.Slice || k == reflect.Pointer || k == reflect.Map {
		t = t.Elem()
	}
	return t.Kind() == reflect.Struct && t != reflect.TypeFor[Duration]()
}

func (f *file) bindTable(path string, table map[string]any, dst reflect.Value) {
	fields := keysOf(dst.Type())
	for _, name := range slices.Sorted(maps.Keys(table)) {
		key := child(path, name)
		i := slices.IndexFunc(fields, func(field reflect.StructField) bool { return keyName(field) == name })
		if i < 0 {
			f.reject(key, "is an unknown key; %s", advise(name, fields))
			continue
		}
		f.bind(key, table[name], dst.FieldByIndex(fields[i].Index))
	}
}

func (f *file) bind(key string, value any, dst reflect.Value) {
	if dst.Kind() == reflect.Pointer {
		dst.Set(reflect.New(dst.Type().Elem()))
		dst = dst.Elem()
	}
	duration, isDuration := dst.Addr().Interface().(*Duration)
	var got string
	switch v := value.(type) {
	case string:
		if dst.Kind() == reflect.String {
			dst.SetString(strings.TrimSpace(v))
			return
		}
		if isDuration {
			if duration.UnmarshalText([]byte(strings.TrimSpace(v))) != nil || duration.Duration <= 0 {
				f.reject(key, "must be %s, and more than zero", wantDuration)
			}
			return
		}
		got = "a quoted string"
	case int64:
		if dst.CanInt() && !dst.OverflowInt(v) || dst.CanFloat() {
			dst.Set(reflect.ValueOf(v).Convert(dst.Type()))
			return
		}
		got = "a number"
	case float64:
		if dst.CanFloat() {
			dst.SetFloat(v)
			return
		}
		got = "a decimal number"
	case []any:
		if dst.Kind() == reflect.Slice {
			dst.Set(reflect.MakeSlice(dst.Type(), len(v), len(v)))
			for i, entry := range v {
				f.bind(element(key, i), entry, dst.Index(i))
			}
			return
		}
		got = "a list"
	case map[string]any:
		if dst.Kind() == reflect.Struct && !isDuration {
			f.bindTable(key, v, dst)
			return
		}
		if dst.Kind() == reflect.Map {
			dst.Set(reflect.MakeMap(dst.Type()))
			for _, name := range slices.Sorted(maps.Keys(v)) {
				entry := reflect.New(dst.Type().Elem()).Elem()
				f.bind(child(key, name), v[name], entry)
				dst.SetMapIndex(reflect.ValueOf(name), entry)
			}
			return
		}
		got = "a table"
	case bool:
		if dst.Kind() == reflect.Bool {
			dst.SetBool(v)
			return
		}
		got = "a boolean"
	default:
		got = "a date or time"
	}
	_, want := describe(dst.Type(), displayKey(key))
	if strings.HasSuffix(key, "]") {
		f.reject(key, "has an entry that is %s; each must be %s", got, want)
	} else {
		f.reject(key, "must be %s, not %s", want, got)
	}
}

// describe returns a type's name for the reference, and how to write a value of it under key.
func describe(t reflect.Type, key string) (name, howToWrite string) {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[Duration]():
		return "duration", wantDuration
	case kind == reflect.String:
		return "string", "a quoted string"
	case kind == reflect.Int, kind == reflect.Int64:
		return "integer", "a whole number"
	case kind == reflect.Pointer:
		return describe(t.Elem(), key)
	case kind == reflect.Bool:
		return "boolean", "true or false, with no quotes"
	case kind == reflect.Struct, kind == reflect.Map:
		return "table", "a table"
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Struct:
		return "list of tables", "a list of tables, each headed [[" + key + "]]"
	case kind == reflect.Slice:
		return "list of strings", `a list of strings such as ["a", "b"]`
	}
	return "number", "a number"
}

// advise says what an unknown key among the given ones was probably meant to be.
func advise(name string, siblings []reflect.StructField) string {
	name = strings.ToLower(strings.ReplaceAll(text.Cut(name, 64), "-", "_"))
	if slices.Contains([]string{"api_key", "apikey", "key", "token", "secret", "password", "openai_api_key"}, name) {
		return "secrets do not go in this file: put the value in an environment variable, and that variable's name in model.api_key_env"
	}
	nearest, best := "", 0
	for _, field := range siblings {
		known := keyName(field)
		distance := levenshtein.ComputeDistance(name, known)
		if strings.Contains(known, name) || strings.Contains(name, known) {
			distance = min(distance, 2) // "timeout" is nearer to "idle_timeout" than to "name"
		}
		if nearest == "" || distance < best {
			nearest, best = known, distance
		}
	}
	if best > 1 {
		for _, s := range sections() {
			if slices.ContainsFunc(keysOf(s.defaults.Type()), func(field reflect.StructField) bool { return keyName(field) == name }) {
				return "the nearest known key here is " + nearest + ", and " + name + " belongs under " + s.header
			}
		}
	}
	return "the nearest known key is " + nearest
}
