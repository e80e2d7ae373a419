package text

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"
)

func TestScrubJSON(t *testing.T) {
	expand := strings.NewReplacer("TOKEN", samples[1], "§", Marker).Replace
	for in, want := range map[string]string{
		`{"z":1.50e+3,"a":[{"k":"x TOKEN"},12345678901234567890123,null]}`: `{"z":1.50e+3,"a":[{"k":"x §"},12345678901234567890123,null]}`,
		`["\\","\u0063orrect\/horse \"battery\""]`:                         `["\\","§"]`,
		`{"TOKEN":1,"TOKENx":2,"a\u0000":3,"a":4}`:                         `{"§":1,"§ (2)":2,"a":3,"a (3)":4}`,
		`"\u001b[31mred\r\n"`:                                              `"red\n"`,
		"[\"\xff\",\"\\ud800\"]":                                           "[\"\ufffd\",\"\ufffd\"]",
		`{"cut":"TOKEN`:                                                    `"{\"cut\":\"§"`,
		`"TOKEN" 1`:                                                        `"\"§\" 1"`,
	} {
		if got := masker.ScrubJSON(jsontext.Value(expand(in))); string(got) != expand(want) {
			t.Errorf("ScrubJSON(%s) = %s, want %s", in, got, expand(want))
		}
	}
}

func TestCleanInputIsReturnedAsItIs(t *testing.T) {
	v := jsontext.Value(`{ "text": "a \"quoted\"\nline \u00e9", "n": 1.0 }`)
	if got := masker.ScrubJSON(v); &got[0] != &v[0] || len(got) != len(v) || masker.ScrubJSON(nil) != nil {
		t.Errorf("got a copy: %s", got)
	}
	s := "ok ✓ see https://example.com/task-list\n"
	v = jsontext.Value(`{"text":"see https://example.com/task-list"}`)
	if n := testing.AllocsPerRun(10, func() { masker.Scrub(s); masker.ScrubJSON(v) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestScrubJSONScrubsEachString(t *testing.T) {
	lists := rapid.SliceOfN(joined(slices.Concat(samples[:3], dirtyPieces, []string{`"`})...), 1, 3)
	rapid.Check(t, func(t *rapid.T) {
		list := lists.Draw(t, "list")
		in, err := json.Marshal(map[string][]string{list[0]: list})
		if err != nil {
			t.Fatal(err)
		}
		for i, s := range list {
			list[i] = masker.Scrub(s)
		}
		var got map[string][]string
		if err := json.Unmarshal(masker.ScrubJSON(in), &got); err != nil || !reflect.DeepEqual(got, map[string][]string{list[0]: list}) {
			t.Fatalf("%s gives %q, %v", in, got, err)
		}
	})
}
