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
	route := w.e.Compactions
	if w.e.Fallback != nil && w.pin.Model.Is(*w.e.Fallback) && route.Models[0].Is(w.e.Turns.Models[0]) { // which is down
		route = route.From(w.pin.Model)
	}
	reply, err := w.ask(route, func(m chat.Model) model.Request {
		system, ask := w.compaction.For(w.e.Window(m)).Prompt()
		return model.Request{Skill: model.NewText(system), Tail: []chat.Message{ask}}
	}, nil)
	if err != nil && w.interrupted() {
		return nil, err
	}
	done := &session.Compacted{Turn: w.turn, Through: w.compaction.Through, Summary: w.compaction.Summary(w.e.Masker.Scrub(reply.Text)),
		Charge: w.charge(), Usage: reply.Usage}
	if err != nil {
		done.Error = text.Line(w.e.Masker.Scrub(err.Error()), 400)
		slog.Warn("a history was cut to an excerpt, since the model gave no summary", "session", w.id, "error", done.Error)
	}
	w.overflowed = nil
	return record(done), nil
}
