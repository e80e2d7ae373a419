// Package suggest finds the name that someone probably meant.
package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name closest to name, and how many edits apart they are.
func Nearest(name string, known []string) (nearest string, distance int) {
	name = strings.ToLower(name[:min(len(name), 128)])
	for _, k := range known {
		if d := levenshtein.ComputeDistance(name, strings.ToLower(k)); nearest == "" || d < distance {
			nearest, distance = k, d
		}
	}
	return nearest, distance
}

// Hint returns words to append to an error, or nothing if no name is close.
func Hint(name string, known []string) string {
	if nearest, d := Nearest(name, known); nearest != "" && d <= max(2, len(nearest)/3) {
		return " (did you mean " + nearest + "?)"
	}
	return ""
}
