package config

// Retention says how long things are kept.
type Retention struct{}

var defaultRetention = Retention{}

func (f *file) checkRetention(*Retention) {}
