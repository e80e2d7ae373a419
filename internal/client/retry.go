package client

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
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
