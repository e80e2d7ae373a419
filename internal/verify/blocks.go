package verify

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/minio/highwayhash"
)

// JetStream keeps a stream in numbered block files, and offers no way to check them that does not also
// cut off all that follows a bad record. So this reads its records:
//
//	length:4 position:8 time:8 subject length:2 subject [header length:4 header] data checksum:8
const (
	headerSize = 22
	sumSize    = 8
	hasHeader  = 1 << 31 // in the length
	erased     = 1 << 63 // in the position
	tombstone  = 1 << 62 // in the position: the record says that this position is vacant
)

var le = binary.LittleEndian

type block struct {
	stream, path string
	number       int
}

func blocksDir(store, stream string) string {
	return filepath.Join(store, "jetstream", "$G", "streams", stream, "msgs")
}

func indexFile(store, stream string) string {
	return filepath.Join(blocksDir(store, stream), "index.db")
}

func blockAt(store, stream string, number int) block {
	return block{stream, filepath.Join(blocksDir(store, stream), strconv.Itoa(number)+".blk"), number}
}

// blocksOf lists a stream's blocks in order.
func blocksOf(store, stream string) (blocks []block, _ error) {
	entries, err := os.ReadDir(blocksDir(store, stream))
	for _, e := range entries {
		name, ok := strings.CutSuffix(e.Name(), ".blk")
		if number, err := strconv.Atoi(name); ok && err == nil {
			blocks = append(blocks, blockAt(store, stream, number))
		}
	}
	slices.SortFunc(blocks, func(a, b block) int { return a.number - b.number })
	return blocks, unlessMissing(err)
}

func (b block) hash() hash.Hash64 {
	key := sha256.Sum256(fmt.Appendf(nil, "%s-%d", b.stream, b.number))
	h, _ := highwayhash.New64(key[:]) // the key has the right length
	return h
}

// record is the bytes of one whose checksum holds.
type record []byte

func (r record) pos() uint64     { return le.Uint64(r[4:]) &^ (erased | tombstone) }
func (r record) subject() []byte { return r[headerSize : headerSize+int(le.Uint16(r[20:]))] }

// recordAt returns the record that data starts with, or nil.
func recordAt(data []byte, h hash.Hash64) record {
	if len(data) < headerSize+sumSize {
		return nil
	}
	size, body := int(le.Uint32(data)&^hasHeader), headerSize+int(le.Uint16(data[20:]))
	if le.Uint32(data)&hasHeader != 0 {
		body += 4
	}
	if size > len(data) || size < body+sumSize || record(data).pos() >= 1<<48 {
		return nil
	}
	r := record(data[:size])
	// The checksum leaves out the header's length.
	if le.Uint32(r)&hasHeader != 0 && int(le.Uint32(r[body-4:])) > size-sumSize-body {
		return nil
	}
	h.Reset()
	h.Write(r[4:20])
	h.Write(r.subject())
	h.Write(r[body : size-sumSize])
	if h.Sum64() != le.Uint64(r[size-sumSize:]) {
		return nil
	}
	return r
}

// vacancy returns the record by which JetStream remembers that a position has been used.
func (b block) vacancy(pos uint64) []byte {
	r := le.AppendUint64(le.AppendUint64(le.AppendUint32(nil, headerSize+sumSize), pos|tombstone), uint64(time.Now().UnixNano()))
	h := b.hash()
	h.Write(r[4:20])
	return h.Sum(append(r, 0, 0))
}

// A flaw is a run of bytes that is no record.
type flaw struct {
	block
	offset, size int
	// atEnd says that no record follows it in its block.
	atEnd bool
}

func (f flaw) String() string {
	return fmt.Sprintf("%d bytes at offset %d of %s are not a whole record", f.size, f.offset, f.path)
}

// walk visits a block's whole records, also those after a flaw, and returns the highest position among them.
func (b block) walk(buf *bytes.Buffer, visit func(record)) (last uint64, flaws []flaw, _ error) {
	f, err := os.Open(b.path)
	if err != nil {
		return 0, nil, unlessMissing(err) // a purge has emptied it meanwhile
	}
	defer f.Close()
	buf.Reset()
	if info, err := f.Stat(); err == nil {
		buf.Grow(int(info.Size()) + bytes.MinRead)
	}
	if _, err := buf.ReadFrom(f); err != nil {
		return 0, nil, err
	}
	data, h := buf.Bytes(), b.hash()
	for at := 0; at < len(data); {
		if r := recordAt(data[at:], h); r != nil {
			if last, at = max(last, r.pos()), at+len(r); visit != nil {
				visit(r)
			}
			continue
		}
		start := at
		for at++; at < len(data) && recordAt(data[at:], h) == nil; {
			at++
		}
		flaws = append(flaws, flaw{b, start, at - start, at == len(data)})
	}
	return last, flaws, nil
}

func unlessMissing(err error) error {
	if os.IsNotExist(err) {
		return nil
	}
	return err
}
