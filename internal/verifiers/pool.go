package verifiers

import (
	"context"
	"errors"
)

const (
	workers = 4
	queued  = 200
)

var errBusy = errors.New("too many results are waiting to be checked")

// pool bounds the commands of all verifiers together. The callers' own goroutines do the work.
type pool struct{ admitted, running chan struct{} }

func newPool() pool { return pool{make(chan struct{}, workers+queued), make(chan struct{}, workers)} }

func (p pool) do(ctx context.Context, work func() error) error {
	select {
	case p.admitted <- struct{}{}:
		defer func() { <-p.admitted }()
	default:
		return errBusy
	}
	select {
	case p.running <- struct{}{}:
		defer func() { <-p.running }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}
