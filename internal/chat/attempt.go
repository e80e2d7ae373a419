package chat

// The tasks that call a model.
const (
	TaskTurn       = "turn"
	TaskLookup     = "lookup"
	TaskCompaction = "compaction"
	TaskHarvest    = "harvest"
)

// The failures of an Attempt, besides the kinds of modelerr.
const (
	Overflowed = "overflow"
	TimedOut   = "timeout"
	Cancelled  = "cancelled"
)

// Attempt is one call to one model. Those that failed are stored with the event that follows them.
type Attempt struct {
	Task    string `json:"task"`
	Model   string `json:"model"`
	Failure string `json:"failure,omitzero"`
}
