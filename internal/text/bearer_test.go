package text

import "testing"

func TestBearerOfUnknownShape(t *testing.T) {
	for in, want := range map[string]string{
		"sent Bearer 9f8e7d6c5b4a and got 401":        "sent Bearer " + Marker + " and got 401",
		`{"h":"bearer  eyJhbGci.eyJzdWIi.Sfl-Kx_w="}`: `{"h":"bearer  ` + Marker + `"}`,
		"BEARER\tabcdefghijklmnopqrstuvwxyz":          "BEARER\t" + Marker,
		"Bearer correct-horse-battery":                "Bearer " + Marker,
		"use bearer authentication.":                  "",
		"Authorization: Bearer $TOKEN_OF_2024":        "",
		"Bearer ORCHESTRATOR_TOKEN":                   "",
		`Bearer realm="orchestrator"`:                 "",
		"pallbearer 1234567890":                       "",
	} {
		if want == "" {
			want = in
		}
		if got := NewMasker().Mask(in); got != want {
			t.Errorf("%q became %q, want %q", in, got, want)
		}
	}
}
