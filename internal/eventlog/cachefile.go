package eventlog

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
)

// ErrDamaged means that a cache file could not be read, and has been removed.
var ErrDamaged = errors.New("the cache file is damaged")

// OpenCache opens or creates a local file that holds nothing but what the log does.
func OpenCache(path string) (db *bbolt.DB, err error) {
	err = Guard(path, func() error {
		db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second})
		return err
	})
	return db, err
}

// Guard goes around each use of a cache file, since bbolt meets damage with a panic or a memory fault.
func Guard(path string, use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = errors.Join(fmt.Errorf("%w: %v", ErrDamaged, r), os.RemoveAll(path))
		}
	}()
	return use()
}
