package client

import (
	"context"

	"orchestrator/internal/session"
	"orchestrator/internal/sessions"
)

// Session reads a session by its whole id.
func (c *Client) Session(ctx context.Context, id string) (Result[session.View], error) {
	return Call[session.View](ctx, c, "sessions.get", Input{"session": id})
}

// Outcome is a write's receipt, once the turn that it set going has come to rest.
type Outcome struct {
	sessions.Receipt
	Cancelled bool `json:"cancelled,omitzero"`
}

// Cursor is the seq of the last event that the stream has given.
func (s *Stream) Cursor() int64 { return s.follow.After }

// Settle passes items to show until the turn that a write set going has ended
// or is suspended. If the write is a message, a turn that ends without having
// read it does not count. With an error, the outcome is that so far.
func (s *Stream) Settle(write sessions.Receipt, isMessage bool, show func(Item)) (Outcome, error) {
	out := Outcome{Receipt: write}
	out.Progress = session.Progress{Status: session.Running}
	read := !isMessage
	var rest *session.View // the session, once it is known to have stopped
	for doubt := write.Status != session.Running; ; {
		if doubt && rest == nil {
			// A suspension may lift at once, and only the session knows.
			now, err := s.look()
			if err != nil {
				return out, err
			}
			if doubt = false; now.Status != session.Running {
				rest = &now
			}
		}
		if rest != nil && s.Cursor() >= rest.Seq {
			out.Progress = rest.Progress
			return out, nil
		}
		item, err := s.Next()
		if err != nil {
			return out, err
		}
		show(item)
		if item.Event.Seq <= write.Seq {
			continue
		}
		ended := false
		switch p := item.Event.Payload.(type) {
		case *session.StepCompleted:
			if read = read || p.Through >= write.Seq; p.Text != "" {
				out.Text = p.Text
			}
		case *session.TurnStarted:
			out.Text = ""
		case *session.TurnSuspended, *session.Archived, *session.Held:
			doubt = true
		case *session.TurnCompleted:
			ended = read
		case *session.TurnCancelled:
			ended = read || p.Through >= write.Seq
			out.Cancelled = ended
		case *session.TurnFailed:
			if ended = read || p.Through >= write.Seq; ended {
				out.LastFailure = p
			}
		}
		if ended {
			out.Status = session.Idle
			return out, nil
		}
	}
}

func (s *Stream) look() (now session.View, err error) {
	err = s.follow.Do(s.ctx, func() error {
		got, err := s.client.Session(s.ctx, s.follow.Session)
		now = got.Value
		return err
	})
	return now, err
}
