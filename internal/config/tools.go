package config

// Tool is a script or a lookup.
type Tool struct{}

func (f *file) checkTools([]Tool) {}
