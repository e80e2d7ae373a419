package config

// Step is one step of a build.
type Step struct{}

// Tickets names the ticket states.
type Tickets struct{}

func (f *file) checkPipeline(string, *Repo) {}

func (f *file) checkTickets(*Tickets) {}
