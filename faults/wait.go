package main

import (
	"context"
	"fmt"
	"time"
)

// await polls, since what it waits for is in other processes.
func await(ctx context.Context, limit time.Duration, what string, done func() bool) error {
	for deadline := time.Now().Add(limit); !done(); {
		if !sleep(ctx, 100*time.Millisecond) {
			return ctx.Err()
		} else if time.Now().After(deadline) {
			return fmt.Errorf("waited %s for %s", limit, what)
		}
	}
	return nil
}

// sleep reports false if ctx has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	within(d, ctx.Done())
	return ctx.Err() == nil
}

func within(limit time.Duration, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
