//go:build faults

package main

import (
	"testing"
	"time"
)

func TestMinute(t *testing.T) {
	if err := run(t.Context(), options{seed: minuteSeed, faults: int(time.Minute / pace), takeovers: 1}, t.Output(), t.Output()); err != nil {
		t.Fatal(err)
	}
}
