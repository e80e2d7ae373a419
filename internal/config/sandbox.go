package config

// Sandbox says how commands are isolated.
type Sandbox struct{}

func (f *file) checkSandbox(*Sandbox) {}
