package projection

import (
	"encoding/binary"
	"hash/crc32"
	"iter"

	"go.etcd.io/bbolt"
)

// Tx reads and writes tables of rows, sorted by key. What it returns is valid
// only until it ends. Each row has a checksum, which bbolt does not give it.
type Tx struct{ tx *bbolt.Tx }

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value)
}

// checked reports damage as bbolt does, with a panic that View recovers.
func checked(key, stored []byte) []byte {
	if len(stored) < 4 || checksum(key, stored[4:]) != binary.BigEndian.Uint32(stored) {
		panic("a row does not match its checksum")
	}
	return stored[4:]
}

// Put adds or replaces a row.
func (t Tx) Put(table string, key, value []byte) error {
	b, err := t.tx.CreateBucketIfNotExists([]byte(table))
	if err != nil {
		return err
	}
	b.FillPercent = 0.9 // keys mostly rise with the log
	return b.Put(key, append(binary.BigEndian.AppendUint32(nil, checksum(key, value)), value...))
}

// Get returns a row, or nil.
func (t Tx) Get(table string, key []byte) []byte {
	if b := t.tx.Bucket([]byte(table)); b != nil {
		if stored := b.Get(key); stored != nil {
			return checked(key, stored)
		}
	}
	return nil
}

// Delete removes a row, if it is there.
func (t Tx) Delete(table string, key []byte) error {
	if b := t.tx.Bucket([]byte(table)); b != nil {
		return b.Delete(key)
	}
	return nil
}

// From yields the rows from a key on.
func (t Tx) From(table string, start []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		b := t.tx.Bucket([]byte(table))
		if b == nil {
			return
		}
		c := b.Cursor()
		for key, stored := c.Seek(start); key != nil; key, stored = c.Next() {
			if !yield(key, checked(key, stored)) {
				return
			}
		}
	}
}

// Before yields the rows whose keys are less than end, last first.
func (t Tx) Before(table string, end []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		b := t.tx.Bucket([]byte(table))
		if b == nil {
			return
		}
		c := b.Cursor()
		step := c.Prev
		if key, _ := c.Seek(end); key == nil {
			step = c.Last
		}
		for key, stored := step(); key != nil; key, stored = c.Prev() {
			if !yield(key, checked(key, stored)) {
				return
			}
		}
	}
}
