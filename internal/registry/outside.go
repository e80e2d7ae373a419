package registry

import (
	"cmp"
	"context"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

// callOutside runs a write whose effect cannot be looked up, and so never runs it twice blindly.
func (r *Registry) callOutside(ctx context.Context, b *bound, c *Call) (any, error) {
	keyed := b.req.IdempotencyKey != ""
	switch {
	case b.claim.Failure != nil:
		return nil, b.claim.Failure
	case b.claim.Result != nil:
		return b.claim.Result, nil
	case (b.req.InDoubt || keyed && !b.claimed) && !b.op.Hints.Idempotent:
		return nil, unknownOutcome("was started before, and has not been seen to end")
	}
	out, err := b.op.run(ctx, c, b.input)
	switch {
	case err != nil && !c.proceeded:
		return nil, cmp.Or(b.denied, r.release(ctx, b, fault.From(err)), err)
	case err != nil && ctx.Err() != nil:
		return nil, unknownOutcome("was stopped while it ran")
	case !keyed:
		return out, err
	}
	done := b.claim
	if err != nil {
		done.Failure = r.shown(fault.From(err))
	} else if done.Result, err = marshalResult(out); err != nil {
		return nil, err
	}
	done.Result = r.masker.ScrubJSON(done.Result)
	return done.Result, cmp.Or(err, r.claims.Update(context.WithoutCancel(ctx), b.claimID(), func(tx *aggregate.Tx[*claim]) error {
		tx.Emit(event.Daemon, &done)
		return nil
	}))
}

func unknownOutcome(what string) *fault.Error {
	return fault.Refused("the call %s; check whether it took effect before you repeat it", what).WithCode(fault.CodeOutcomeUnknown)
}
