// Package modelerr sorts a model provider's failures into five kinds, and says
// whether another attempt can help. It does no I/O.
package modelerr

import "time"

// Kind is the class of a failure, as turn.failed records it.
type Kind string

// The five kinds.
const (
	ProviderUnavailable Kind = "provider-unavailable"
	Exhausted           Kind = "exhausted"
	Credentials         Kind = "credentials"
	Configuration       Kind = "configuration"
	Internal            Kind = "internal"
)

// Passes reports whether a failure of the kind may end with time alone.
func (k Kind) Passes() bool { return k == ProviderUnavailable || k == Exhausted }

// Remedy says what an operator can do about a failure of the kind.
func (k Kind) Remedy() string {
	switch k {
	case Credentials:
		return "Restart the daemon with a valid key in its environment; `orchestrator doctor` tests one."
	case Configuration:
		return "Correct [model] in the config and restart the daemon; `orchestrator doctor` tests it."
	case Exhausted:
		return "Wait for the provider's rate limit to lift, or add credit."
	case ProviderUnavailable:
		return "Check that the model's server is up; `orchestrator doctor` tests it."
	}
	return "Look for the cause in the daemon's log."
}

// Retry says how often the same request is worth sending again.
type Retry int

// The retry policies.
const (
	Never   Retry = iota
	Once          // the model slipped, and may well slip again
	Backoff       // up to the configured number of retries
)

// Error is a failed model call.
type Error struct {
	Kind Kind
	// Message is one short line that is safe to store and show.
	Message string
	Retry   Retry
	// RetryAfter is the wait that the provider asked for, or zero.
	RetryAfter time.Duration
	// Overflow means that a shorter conversation could succeed.
	Overflow bool
}

func (e *Error) Error() string { return e.Message }
