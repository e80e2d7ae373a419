package natsface

import (
	"cmp"
	"log/slog"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"orchestrator/internal/broker"
	"orchestrator/internal/fault"
	"orchestrator/internal/gate"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
)

// call is one message, from its arrival to its reply.
type call struct {
	job
	seat *seat
	req  registry.Request
	// subject is what follows "orch.".
	subject, reply string
	size           int
}

// receive runs on the subscription's one goroutine, so it only sorts.
func (f *Face) receive(m *nats.Msg) {
	f.receiving.Lock()
	defer f.receiving.Unlock()
	id, subject, _ := strings.Cut(strings.TrimPrefix(m.Subject, broker.CallPrefix), ".")
	c := &call{subject: subject, reply: m.Reply, size: m.Size()}
	// Room is taken before the message is read, so that refusing keeps up with any flood.
	if err := f.accepted.Enter(c.size); err != nil {
		f.fail(c, f.refused(c, err))
	} else if err := f.accept(c, id, m); err != nil {
		f.accepted.Leave(c.size)
		f.fail(c, f.refused(c, err))
	}
}

// refused audits a call that does not reach the registry.
func (f *Face) refused(c *call, why error) *fault.Error {
	req := c.req
	req.Face, req.Op = registry.FaceNATS, cmp.Or(req.Op, strings.TrimPrefix(c.subject, "call."))
	f.cfg.Registry.Refused(req, why)
	return fault.From(why)
}

func (f *Face) accept(c *call, seatID string, m *nats.Msg) (err error) {
	if c.seat, err = f.venue.occupant(seatID, m.Sub); err != nil {
		return err
	} else if c.seat == nil {
		return fault.Unauthenticated("the token is no longer valid")
	}
	if c.req, err = requestOf(c.subject, m, c.seat.credential.Principal); err != nil {
		return err
	}
	c.req.Face = registry.FaceNATS
	op, err := f.cfg.Registry.Permit(c.req)
	if err != nil {
		return err
	}
	if len(c.req.Input) > registry.MaxInput {
		return fault.TooLarge("the request", len(c.req.Input), registry.MaxInput)
	}
	if quoted := len(c.req.Input); quoted > c.size {
		if err := f.accepted.Grow(c.size, quoted); err != nil {
			return err
		}
		c.size = quoted
	}
	if c.seat.calls.Enter(0) != nil {
		return c.seat.credential.Err()
	}
	c.job = job{target: targetOf(c.req), write: !op.Hints.ReadOnly && !c.req.DryRun, start: func() { go f.run(c) }}
	c.req.Committed = func() { c.seat.order.done(&c.job) }
	c.seat.order.add(&c.job)
	return nil
}

func (f *Face) run(c *call) {
	defer f.accepted.Leave(c.size)
	defer c.seat.calls.Leave(0)
	// Replying first keeps the replies to one session's posts in order too.
	defer c.req.Committed()
	result, failure := f.execute(c)
	switch limit := int(f.conn.MaxPayload()); {
	case failure != nil:
		f.fail(c, failure)
	case c.reply == "":
	case len(result) > limit:
		f.fail(c, fault.Invalid("the call succeeded, but its result is %d bytes, over the limit of %s on NATS; ask for less, or use HTTP",
			len(result), fault.Bytes(limit)).WithCode(fault.CodeTooLarge))
	default:
		f.send(&nats.Msg{Subject: c.reply, Data: result})
	}
}

func (f *Face) execute(c *call) (result jsontext.Value, failure *fault.Error) {
	if err := c.seat.credential.Err(); err != nil {
		return nil, f.refused(c, err)
	}
	if f.life.Err() != nil {
		return nil, f.refused(c, gate.Stopping())
	}
	if err := f.running.Enter(0); err != nil {
		return nil, f.refused(c, err)
	}
	defer f.running.Leave(0)
	switch result, failure = f.cfg.Registry.Call(c.seat.ctx, c.req); {
	case failure == nil:
		return result, nil
	case failure.Kind == fault.Internal && f.life.Err() != nil:
		return nil, gate.Stopping()
	}
	return nil, c.seat.credential.Explain(failure)
}

func (f *Face) fail(c *call, failure *fault.Error) {
	switch {
	case c.reply != "":
		f.send(&nats.Msg{Subject: c.reply, Data: failure.JSON(), Header: nats.Header{
			micro.ErrorHeader:     {text.Line(failure.Message, 500)},
			micro.ErrorCodeHeader: {strconv.Itoa(failure.Status())},
		}})
	case failure.Code == fault.CodeOverloaded, failure.Code == fault.CodeUnavailable:
		// These come by the thousand, and a line for each would make things worse.
		f.shed.Add(1)
		f.shedLog.Do(func() { f.logShed(failure) })
	default:
		slog.Warn("a NATS message with no reply subject failed", "principal", c.req.Caller.Name,
			"subject", broker.PublicPrefix+f.masker.Scrub(c.subject), "kind", failure.Kind, "error", f.masker.Scrub(failure.Message))
	}
}

func (f *Face) logShed(latest *fault.Error) {
	if n := f.shed.Swap(0); n > 0 {
		slog.Error("NATS messages with no reply subject were dropped; send them as requests to learn which", "messages", n, "code", latest.Code, "error", latest.Message)
	}
}

func (f *Face) send(m *nats.Msg) {
	if err := f.conn.PublishMsg(m); err != nil && f.life.Err() == nil {
		slog.Warn("cannot send a NATS reply", "error", err)
	}
}
