package config

import (
	"strings"
	"time"
)

// Retention says how long things are kept.
type Retention struct {
	Artifacts string `toml:"artifacts" doc:"How long a build's logs and other artifacts are kept: a duration such as 30d, or forever."`
}

var defaultRetention = Retention{Artifacts: "90d"}

// ArtifactAge is how long artifacts are kept, unless that is for ever.
func (r Retention) ArtifactAge() (age time.Duration, expire bool) {
	var d Duration
	err := d.UnmarshalText([]byte(r.Artifacts))
	return d.Duration, err == nil && d.Duration > 0
}

func (f *file) checkRetention(r *Retention) {
	if _, expire := r.ArtifactAge(); !expire && !strings.EqualFold(r.Artifacts, "forever") {
		f.reject("retention.artifacts", `must be %s, and more than zero; or "forever"`, wantDuration)
	}
}
