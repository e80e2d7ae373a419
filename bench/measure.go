package main

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
)

// parallel runs f(0) to f(n-1), in about that order, and stops at the first error.
func (b *bench) parallel(workers, n int, f func(i int) error) error {
	group, ctx := errgroup.WithContext(b.ctx)
	var next atomic.Int64
	for range workers {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				if err := f(i); err != nil {
					return err
				}
			}
			return b.ctx.Err()
		})
	}
	return group.Wait()
}

func timed(f func() error) (time.Duration, error) {
	start := time.Now()
	err := f()
	return time.Since(start), err
}

// median takes n measurements.
func median(n int, measure func() (time.Duration, error)) (_ time.Duration, err error) {
	times := make([]time.Duration, n)
	for i := range times {
		if times[i], err = measure(); err != nil {
			return 0, err
		}
	}
	slices.Sort(times)
	return times[n/2], nil
}

func ms(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1000) }

// usage is what the daemon's process has used.
type usage struct {
	cpuSeconds      float64
	rssMiB, peakMiB uint64
}

func (b *bench) usage() (usage, error) {
	p, err := procfs.NewProc(b.PID())
	if err != nil {
		return usage{}, err
	}
	stat, err := p.Stat()
	if err != nil {
		return usage{}, err
	}
	status, err := p.NewStatus()
	return usage{stat.CPUTime(), status.VmRSS >> 20, status.VmHWM >> 20}, err
}

func (b *bench) rest(d time.Duration) {
	select {
	case <-time.After(d):
	case <-b.ctx.Done():
	}
}
