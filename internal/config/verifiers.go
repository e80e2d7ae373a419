package config

// Verifier is one check on results.
type Verifier struct{}

func (f *file) checkVerifiers([]Verifier) {}
