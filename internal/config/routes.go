package config

// Routes says which models do each task.
type Routes struct{}

func (f *file) checkRoutes(*Config) {}
