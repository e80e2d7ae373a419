package eventlog

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"log/slog"
	"os"
	"strings"
	"sync"

	"github.com/klauspost/compress/s2"
	"go.etcd.io/bbolt"
)

// copies is a local file that holds the commits of long aggregates side by side.
// In the stream they lie among everyone else's, so that reading one aggregate
// loads most of the store. The file is only a cache, and may be deleted.
//
// Each aggregate has a bucket of segments, keyed by the position of their last
// commit. A segment starts with the position of the commit before its first, so
// that one which has gone missing is noticed. A nil *copies holds nothing.
type copies struct {
	mu sync.Mutex
	db *bbolt.DB // nil once closed or found damaged, which may have left its locks held
}

// The witness is the newest commit ever copied. If the log still has it, byte for
// byte, it is the log that was copied from, and not a restored or different one.
var witness = []byte("witness")

const segmentBytes = 1 << 20

func (l *Log) openCopies(ctx context.Context, path string) (*copies, error) {
	db, err := OpenCache(path)
	if err == nil {
		c := &copies{db: db}
		if c.belongTo(ctx, l) {
			return c, nil
		}
		c.close()
	}
	slog.Info("the cache of long histories does not match the store, and starts afresh", "file", path)
	if err := os.RemoveAll(path); err != nil {
		return nil, err
	}
	db, err = OpenCache(path)
	return &copies{db: db}, err
}

func (c *copies) transact(how func(*bbolt.DB, func(*bbolt.Tx) error) error, f func(*bbolt.Tx) error) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.db == nil {
		return nil
	}
	if err = Guard(c.db.Path(), func() error { return how(c.db, f) }); errors.Is(err, ErrDamaged) {
		c.db = nil
	}
	return err
}

func (c *copies) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.db != nil {
		c.db.Close()
		c.db = nil
	}
}

func checksum(name Name, packed []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(bucketOf(name)), crc32.IEEETable, packed)
}

func (c *copies) view(f func(*bbolt.Tx) error) error { return c.transact((*bbolt.DB).View, f) }

func (c *copies) belongTo(ctx context.Context, l *Log) bool {
	return c.view(func(tx *bbolt.Tx) error {
		b := tx.Bucket(witness)
		if b == nil {
			return nil
		}
		pos, data := b.Cursor().Last()
		m, err := l.At(ctx, binary.BigEndian.Uint64(pos))
		if err == nil && !bytes.Equal(m.Data, data) {
			err = errors.New("another log")
		}
		return err
	}) == nil
}

func bucketOf(name Name) []byte { return []byte(name.String()) }

func keyOf(pos uint64) []byte { return binary.BigEndian.AppendUint64(nil, pos) }

// next returns the copied commits of the first segment that goes past a position.
// It returns none if there is no such segment or it is damaged, and the log is read instead.
func (c *copies) next(name Name, after uint64) (records []Record) {
	if c == nil {
		return nil
	}
	var raw []byte
	_ = c.view(func(tx *bbolt.Tx) (err error) {
		if b := tx.Bucket(bucketOf(name)); b != nil {
			if _, v := b.Cursor().Seek(keyOf(after + 1)); len(v) > 4 && checksum(name, v[4:]) == binary.BigEndian.Uint32(v) {
				raw, err = s2.Decode(nil, v[4:])
			}
		}
		return err
	})
	if raw == nil || binary.BigEndian.Uint64(raw) > after {
		return nil
	}
	for raw = raw[8:]; len(raw) > 0; {
		pos, end := binary.BigEndian.Uint64(raw), 12+binary.BigEndian.Uint32(raw[8:])
		if pos > after {
			records = append(records, Record{Name: name, Pos: pos, Data: raw[12:end:end]})
		}
		raw = raw[end:]
	}
	return records
}

// through is the position of the aggregate's last copied commit.
func (c *copies) through(name Name) (pos uint64) {
	_ = c.view(func(tx *bbolt.Tx) error {
		if b := tx.Bucket(bucketOf(name)); b != nil {
			key, _ := b.Cursor().Last()
			pos = binary.BigEndian.Uint64(key)
		}
		return nil
	})
	return pos
}

type segment struct {
	raw  []byte
	last Record
}

func (c *copies) store(segments []segment) error {
	if len(segments) == 0 {
		return nil
	}
	return c.transact((*bbolt.DB).Update, func(tx *bbolt.Tx) error {
		newest := segments[0].last
		for _, s := range segments {
			b, err := tx.CreateBucketIfNotExists(bucketOf(s.last.Name))
			if err != nil {
				return err
			}
			packed := s2.Encode(nil, s.raw)
			if err := b.Put(keyOf(s.last.Pos), append(binary.BigEndian.AppendUint32(nil, checksum(s.last.Name, packed)), packed...)); err != nil {
				return err
			}
			if s.last.Pos > newest.Pos {
				newest = s.last
			}
		}
		b, err := tx.CreateBucketIfNotExists(witness)
		if err != nil {
			return err
		}
		if old, _ := b.Cursor().Last(); old != nil {
			if binary.BigEndian.Uint64(old) > newest.Pos {
				return nil
			}
			if err := b.Delete(old); err != nil {
				return err
			}
		}
		return b.Put(keyOf(newest.Pos), newest.Data)
	})
}

// Copy brings the local copies of some aggregates up to the given positions.
func (l *Log) Copy(ctx context.Context, through map[Name]uint64) error {
	if l.copies == nil {
		return nil
	}
	l.copying.Lock()
	defer l.copying.Unlock()
	var done []segment
	held := 0
	for name, end := range through {
		after := l.copies.through(name)
		s := segment{raw: keyOf(after)}
		for r, err := range l.scan(ctx, name.subject(), after, end) {
			if err != nil {
				return err
			}
			s.raw = append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(s.raw, r.Pos), uint32(len(r.Data))), r.Data...)
			if s.last = r; len(s.raw) < segmentBytes && r.Pos < end {
				continue
			}
			done, held, s = append(done, s), held+len(s.raw), segment{raw: keyOf(r.Pos)}
			if held > 8*segmentBytes {
				if err := l.copies.store(done); err != nil {
					return err
				}
				done, held = nil, 0
			}
		}
	}
	return l.copies.store(done)
}

// Copied returns the ids of a kind's aggregates that have local copies.
func (l *Log) Copied(kind string) (ids []string) {
	if l.copies == nil {
		return nil
	}
	_ = l.copies.view(func(tx *bbolt.Tx) error {
		c, prefix := tx.Cursor(), kind+"."
		for k, _ := c.Seek([]byte(prefix)); bytes.HasPrefix(k, []byte(prefix)); k, _ = c.Next() {
			ids = append(ids, strings.TrimPrefix(string(k), prefix))
		}
		return nil
	})
	return ids
}
