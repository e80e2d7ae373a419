package turn

import (
	"encoding/binary"
	"hash/fnv"
	"math/rand/v2"
	"sync/atomic"

	"github.com/oklog/ulid/v2"
)

var (
	idBase    = rand.Uint32() >> 1
	idCounter atomic.Uint32
)

// newID returns a ULID for a call or an approval. After the time comes a counter,
// so that ids sort as they were made, and then a hash of the session, so that
// even an approval answered long ago leads to its session with no index.
func newID(session string) string {
	var id ulid.ULID
	_ = id.SetTime(ulid.Now()) // it fails only after the year 10889
	binary.BigEndian.PutUint32(id[6:], idBase+idCounter.Add(1))
	hash := hashOf(session)
	copy(id[10:], hash[:])
	return id.String()
}

// MintedBy returns a test of whether a session could have made the id.
func MintedBy(id string) func(session string) bool {
	parsed, err := ulid.ParseStrict(id)
	return func(session string) bool { return err == nil && hashOf(session) == [6]byte(parsed[10:]) }
}

func hashOf(session string) [6]byte {
	h := fnv.New64a()
	h.Write([]byte(session))
	var sum [8]byte
	return [6]byte(h.Sum(sum[:0])[2:])
}
