// Package fault is the one failure body that every face and the model get.
package fault

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Kind is the class of a failure.
type Kind string

// The kinds of failure.
const (
	Validation Kind = "validation"
	Auth       Kind = "auth"
	NotFound   Kind = "not-found"
	Conflict   Kind = "conflict"
	Refusal    Kind = "refusal"
	Internal   Kind = "internal"
)

// Codes narrow a kind.
const (
	CodeTooLarge         = "too-large"
	CodeUnauthenticated  = "unauthenticated"
	CodeOverloaded       = "overloaded"
	CodeUnavailable      = "unavailable"
	CodeWrongMethod      = "wrong-method"
	CodeSlowBody         = "slow-body"
	CodeDamaged          = "damaged"
	CodeDenied           = "denied"
	CodeExpired          = "expired"
	CodeStale            = "stale"
	CodeCancelled        = "cancelled"
	CodeToolFailed       = "tool-failed"
	CodeOutcomeUnknown   = "outcome-unknown"
	CodeVerifierBlocked  = "verifier-blocked"
	CodeApprovalRequired = "approval-required"
)

// Error is a failure whose message is safe to show to the caller.
type Error struct {
	Kind     Kind           `json:"kind"`
	Message  string         `json:"error"`
	Code     string         `json:"code,omitzero"`
	Progress jsontext.Value `json:"progress,omitzero"`
	// Decision is the answer that won, on a late answer to an approval.
	Decision string `json:"decision,omitzero"`

	cause error
}

func (e *Error) Error() string {
	if e.cause != nil {
		return e.Message + ": " + e.cause.Error()
	}
	return e.Message
}

func (e *Error) Unwrap() error { return e.cause }

// New returns a failure of the kind.
func New(kind Kind, format string, args ...any) *Error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// WithCode sets the code of a new failure.
func (e *Error) WithCode(code string) *Error {
	e.Code = code
	return e
}

// Invalid reports input that can never be right.
func Invalid(format string, args ...any) *Error { return New(Validation, format, args...) }

// TooLarge reports input past a size limit.
func TooLarge(what string, size, limit int) *Error {
	return Invalid("%s is %d bytes, over the limit of %s", what, size, Bytes(limit)).WithCode(CodeTooLarge)
}

// Bytes names a limit the way the docs do.
func Bytes(n int) string {
	if n%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", n>>20)
	}
	return fmt.Sprintf("%d KiB", n>>10)
}

// Forbidden reports a known caller who lacks access.
func Forbidden(format string, args ...any) *Error { return New(Auth, format, args...) }

// Unauthenticated reports a missing or unknown token.
func Unauthenticated(format string, args ...any) *Error {
	return New(Auth, format, args...).WithCode(CodeUnauthenticated)
}

// Missing reports something that does not exist.
func Missing(format string, args ...any) *Error { return New(NotFound, format, args...) }

// Conflicts reports a clash with what is already stored.
func Conflicts(format string, args ...any) *Error { return New(Conflict, format, args...) }

// Refused reports a well-formed request that does not fit the present state.
func Refused(format string, args ...any) *Error { return New(Refusal, format, args...) }

// Overloaded reports a request to send again later.
func Overloaded(format string, args ...any) *Error {
	return Refused(format, args...).WithCode(CodeOverloaded)
}

// Unavailable reports that the store did not answer. A write may have landed.
func Unavailable(cause error) *Error {
	return &Error{Kind: Internal, Code: CodeUnavailable, cause: cause,
		Message: "the store is unreachable; send the request again, with the same Idempotency-Key if it writes"}
}

// From returns err's failure body. An unexpected error's text stays hidden,
// since it can name paths and hosts; the caller logs it.
func From(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Kind: Internal, Message: "internal error; the daemon's log has the cause", cause: err}
}

// HasCode reports whether err is a failure with the code.
func HasCode(err error, code string) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}

// JSON is the failure body.
func (e *Error) JSON() jsontext.Value {
	body, err := json.Marshal(e, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return From(err).JSON()
	}
	return body
}

// Status is the failure's HTTP status.
func (e *Error) Status() int {
	if status, ok := statusOfCode[e.Code]; ok {
		return status
	}
	return statusOfKind[e.Kind]
}

var (
	statusOfKind = map[Kind]int{Validation: 400, Auth: 403, NotFound: 404, Conflict: 409, Refusal: 422, Internal: 500}
	statusOfCode = map[string]int{CodeTooLarge: 413, CodeUnauthenticated: 401, CodeOverloaded: 429, CodeUnavailable: 503,
		CodeWrongMethod: 405, CodeSlowBody: 408}
)
