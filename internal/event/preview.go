package event

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// Show adds a detail, unless its value is empty.
func (p *Preview) Show(name, value string) {
	if value != "" {
		p.Details = append(p.Details, Detail{name, value})
	}
}

// BasisOf returns a short Basis that changes when any of the facts does.
func BasisOf(facts ...string) string {
	h := sha256.New()
	for _, fact := range facts {
		fmt.Fprintf(h, "%d:%s", len(fact), fact)
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// Describe names the actor for a person to read.
func (a Actor) Describe() string {
	if a.Kind == Agent && a.Via != "" {
		return "the agent in " + a.Via
	}
	return a.ID
}
