package event

// Outcome is what a verifier made of a result.
type Outcome string

// The outcomes, from best to worst.
const (
	Pass  Outcome = "pass"
	Warn  Outcome = "warn"
	Block Outcome = "block"
)

// Verdict is one verifier's outcome. Its message never quotes the result.
type Verdict struct {
	Verifier string  `json:"verifier"`
	Outcome  Outcome `json:"outcome"`
	Message  string  `json:"message,omitzero"`
}
