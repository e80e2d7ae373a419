package client

import (
	"cmp"
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"

	"orchestrator/internal/fault"
)

// Retry repeats try while its failure is Transient, until ctx ends. It returns the last failure.
func Retry(ctx context.Context, try func() error) (last error) {
	pace := backoff.NewExponentialBackOff(backoff.WithInitialInterval(50*time.Millisecond),
		backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(0))
	_ = backoff.Retry(func() error {
		err := try()
		if err == nil || last == nil || ctx.Err() == nil { // an attempt that ctx cut short says less than the one before
			last = err
		}
		if !Transient(err) {
			return nil
		}
		return err
	}, backoff.WithContext(pace, ctx))
	return last
}

// Patience says how to wait for a daemon that has gone.
type Patience struct {
	// Limit is how long it may be away. Zero means for ever.
	Limit time.Duration
	// Away, if set, is told when it goes, and when it is back.
	Away func(away bool)
}

// Do repeats try while its failure is Transient.
func (p Patience) Do(ctx context.Context, try func() error) error {
	err := try()
	if !Transient(err) || p.Limit > 0 && fault.HasCode(err, fault.CodeOverloaded) { // a daemon that refuses is not away
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	p.tell(true)
	waiting := ctx
	if p.Limit > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, p.Limit)
		defer cancel()
	}
	if err = Retry(waiting, try); err == nil {
		p.tell(false)
	}
	return cmp.Or(ctx.Err(), err)
}

func (p Patience) tell(away bool) {
	if p.Away != nil {
		p.Away(away)
	}
}
