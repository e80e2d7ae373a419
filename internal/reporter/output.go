package reporter

import (
	"errors"
	"os"
	"sync"
	"time"
)

const (
	// linger is how long output is awaited after the command's exit, from descendants that still hold its pipes.
	linger = 500 * time.Millisecond
	// maxPipe is the most that a pipe can hold.
	maxPipe = 1 << 20
)

// output passes on what a command writes, and captures it.
type output struct {
	// stdout and stderr are for the command.
	stdout, stderr *os.File
	readers        []*os.File
	copying        sync.WaitGroup
}

func newOutput(stdout, stderr *os.File, log *capture) (o *output, err error) {
	o = new(output)
	if o.stdout, err = o.pipe(stdout, log); err != nil {
		return nil, err
	}
	// After 2>&1 one pipe keeps the two in order.
	outInfo, _ := stdout.Stat()
	if errInfo, _ := stderr.Stat(); os.SameFile(outInfo, errInfo) {
		o.stderr = o.stdout
	} else if o.stderr, err = o.pipe(stderr, log); err != nil {
		o.close()
		return nil, err
	}
	return o, nil
}

func (o *output) pipe(to *os.File, log *capture) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	o.readers = append(o.readers, r)
	o.copying.Go(func() {
		defer r.Close() // if our reader has gone, the command learns it from its own pipe
		buf := make([]byte, maxPipe)
		for last := false; !last; {
			n, err := r.Read(buf)
			if last = err != nil; errors.Is(err, os.ErrDeadlineExceeded) {
				// A slow reader of ours may have used up the time, with the command's last words still in the pipe.
				_ = r.SetReadDeadline(time.Now().Add(linger / 10))
				n, _ = r.Read(buf)
			}
			log.add(buf[:n])
			if _, err := to.Write(buf[:n]); err != nil {
				return
			}
		}
	})
	return w, nil
}

// close returns once all that the command wrote before its exit has been passed on.
func (o *output) close() {
	o.stdout.Close()
	o.stderr.Close()
	for _, r := range o.readers {
		_ = r.SetReadDeadline(time.Now().Add(linger)) // it fails if the pipe has already ended
	}
	o.copying.Wait()
}
