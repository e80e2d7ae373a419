package config

import (
	"errors"
	"math"
	"strings"
	"time"
)

// A Duration is a length of time written like "90s", "2m", "72h", "3d" or "1d12h".
type Duration struct{ time.Duration }

const wantDuration = `a duration such as "90s", "2m", "72h" or "3d"`

var errDuration = errors.New("not " + wantDuration)

// UnmarshalText reads what time.ParseDuration does, after an optional number of 24-hour days.
func (d *Duration) UnmarshalText(b []byte) error {
	days, rest, ok := strings.Cut(string(b), "d")
	if !ok {
		days, rest = "0", days
	} else if rest == "" {
		rest = "0"
	}
	if strings.Trim(days, "0123456789.") != "" || strings.HasPrefix(rest, "-") {
		return errDuration
	}
	perHour, errDays := time.ParseDuration(days + "h")
	remainder, errRest := time.ParseDuration(rest)
	if errDays != nil || errRest != nil || perHour > (math.MaxInt64-remainder)/24 {
		return errDuration
	}
	d.Duration = 24*perHour + remainder
	return nil
}

// MarshalText writes the duration as String does.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// String leaves out trailing zero units: "2m", not "2m0s".
func (d Duration) String() string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.Duration.String())
}
