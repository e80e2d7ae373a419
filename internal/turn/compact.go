package turn

import (
	"log/slog"

	"orchestrator/internal/chat"
	"orchestrator/internal/model"
	"orchestrator/internal/session"
	"orchestrator/internal/text"
)

// maxOverflows is how often in a row the history is halved for a provider that finds it too long.
const maxOverflows = 4

// compact has the model summarise the older history. If it cannot, an excerpt stands in, so the turn goes on either way.
func (w *worker) compact() (outcome, error) {
	system, ask := w.compaction.Prompt()
	reply, err := w.e.Client.Complete(w.ctx, model.Request{Model: w.pin.Model, Skill: model.NewText(system), Tail: []chat.Message{ask}}, nil)
	if err != nil && w.interrupted() {
		return nil, err
	}
	done := &session.Compacted{Turn: w.turn, Through: w.compaction.Through, Summary: w.compaction.Summary(w.e.Masker.Scrub(reply.Text)),
		Charge: w.charge(reply), Usage: reply.Usage}
	if err != nil {
		done.Error = text.Line(w.e.Masker.Scrub(err.Error()), 400)
		slog.Warn("a history was cut to an excerpt, since the model gave no summary", "session", w.id, "error", done.Error)
	}
	w.overflowed = nil
	return record(done), nil
}
