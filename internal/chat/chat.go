// Package chat is the one stored form of a conversation. Each provider's wire
// format is made from it, so a session can change model or API between turns.
package chat

import "github.com/go-json-experiment/json/jsontext"

// Role says who speaks in a Message.
type Role string

// The system prompt is not a message: each turn pins its own.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool"
)

// Message is one entry of a conversation.
type Message struct {
	Role   Role   `json:"role"`
	Text   string `json:"text"`
	Calls  []Call `json:"calls,omitempty"` // of an Assistant message
	Echo   *Echo  `json:"echo,omitzero"`   // of an Assistant message
	CallID string `json:"callId,omitzero"` // of a Tool message: the Call.ID that it answers
}

// Call is a tool call as the model made it.
type Call struct {
	// Key is ours and unique. Durable state is keyed on it, never on ID.
	Key string `json:"call"`
	// ID is the provider's, and is only echoed.
	ID string `json:"id"`
	// Tool is the operation's name, or what the model wrote if there is none.
	Tool string `json:"tool"`
	// Arguments is the model's text, which need not be JSON.
	Arguments string `json:"arguments"`
	// Dropped is the size of arguments that were too large to keep.
	Dropped int `json:"dropped,omitzero"`
	// Extra holds provider fields that must be sent back with the call.
	Extra jsontext.Value `json:"extra,omitzero"`
}

// Echo holds provider fields, such as reasoning, that must be sent back to the
// endpoint and model that produced them and to no other.
type Echo struct {
	Origin string         `json:"origin"`
	Fields jsontext.Value `json:"fields,omitzero"`
}

// Usage counts the tokens of one model call.
type Usage struct {
	InputTokens  int64 `json:"inputTokens"`
	OutputTokens int64 `json:"outputTokens"`
	CachedTokens int64 `json:"cachedTokens,omitzero"`
	// Cost is by the prices configured at the time, and nil if there were none.
	Cost *float64 `json:"cost,omitzero"`
}

// Reply is a model's complete answer to one request.
type Reply struct {
	Text  string
	Calls []Call // Key is empty, and Tool is the name on the wire
	Echo  *Echo
	Usage Usage
	// Substitute is the model that answered, if it is not the one that was asked for.
	Substitute *Model
	// Truncated is set when the provider stopped at its output limit.
	Truncated bool
}

// ToolSpec is a tool as a model is offered it.
type ToolSpec struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	Schema      jsontext.Value `json:"schema"`
}

// Model is everything about the model that shapes a request's bytes.
type Model struct {
	Name string `json:"name"`
	API  string `json:"api"` // "chat" or "responses"
	// Endpoint is the base URL without credentials or query.
	Endpoint        string   `json:"endpoint"`
	ReasoningEffort string   `json:"reasoningEffort,omitzero"`
	Temperature     *float64 `json:"temperature,omitzero"`
	MaxOutputTokens int      `json:"maxOutputTokens,omitzero"`
	// Alias is its name under [models]. It is not sent, and tells apart two that differ only in key, price or settings.
	Alias string `json:"alias,omitzero"`
}

// Is reports whether the two are the same configured model.
func (m Model) Is(other Model) bool {
	return m.Name == other.Name && m.Endpoint == other.Endpoint && m.Alias == other.Alias
}
