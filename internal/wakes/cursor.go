package wakes

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/eventlog"
)

const saveEvery = 5 * time.Second

var cursorName = eventlog.Name{Kind: "cursor", ID: "wakes"}

// cursor is the position up to which wakes are known to have been delivered.
// Only its last commit is ever read.
type cursor struct {
	Position uint64 `json:"position"`
	at       uint64
}

func (c *cursor) load(ctx context.Context, log *eventlog.Log) error {
	r, err := log.Last(ctx, cursorName)
	if err != nil || r.Pos == 0 {
		return err
	}
	c.at = r.Pos
	return json.Unmarshal(r.Data, c)
}

func (c *cursor) save(log *eventlog.Log, position uint64) {
	if position <= c.Position {
		return
	}
	data, _ := json.Marshal(cursor{Position: position}) // a number cannot fail
	at, err := log.Append(cursorName, c.at, data)
	if errors.Is(err, eventlog.ErrConflict) { // an earlier save landed late
		err = c.load(context.Background(), log)
	} else if err == nil {
		c.Position, c.at = position, at
	}
	if err != nil {
		slog.Warn("the wake cursor was not saved", "error", err)
	}
}
