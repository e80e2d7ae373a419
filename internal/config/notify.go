package config

// Notify is one place to post to.
type Notify struct{}

func (f *file) checkNotify([]Notify) {}
