package eventlog

import (
	"hash/crc32"
	"iter"
	"math/bits"
)

// Partitions is part of the format: it decides each aggregate's subject.
const Partitions = 32

func partitionOf(id string) int { return int(crc32.ChecksumIEEE([]byte(id)) % Partitions) }

// Share is a set of partitions, one bit each.
type Share uint32

// Whole has every partition.
const Whole = ^Share(0)

// ShareOf returns the partition of the aggregates with an id.
func ShareOf(id string) Share { return 1 << partitionOf(id) }

// Has reports whether the aggregates with an id are in the share.
func (s Share) Has(id string) bool { return s == Whole || s&ShareOf(id) != 0 }

// Len counts the partitions.
func (s Share) Len() int { return bits.OnesCount32(uint32(s)) }

// Each yields the partitions one at a time.
func (s Share) Each() iter.Seq[Share] {
	return func(yield func(Share) bool) {
		for rest := s; rest != 0 && yield(rest&-rest); rest &= rest - 1 {
		}
	}
}

// First returns up to n of the partitions.
func (s Share) First(n int) (first Share) {
	for p := range s.Each() {
		if first.Len() < n {
			first |= p
		}
	}
	return first
}
