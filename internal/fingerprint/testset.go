package fingerprint

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
)

// sampleSize is how many failing tests decide a key.
const sampleSize = 1000

// testSet collects failing tests. Of too many it keeps those with the lowest
// hashes, so what it holds is bounded and does not depend on their order.
type testSet struct {
	byHash  map[uint64]test
	ceiling uint64 // once not zero, higher hashes are dropped
	joined  []byte
}

type test struct{ name, source string }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (s *testSet) empty() bool { return len(s.byHash) == 0 }

// add records the test called name in scope, which may be empty.
func (s *testSet) add(source string, scope []byte, separator string, name []byte) {
	if len(name) == 0 {
		return
	}
	if len(scope) > 0 {
		s.joined = append(append(append(s.joined[:0], scope...), separator...), name...)
		name = s.joined
	}
	// Two checksums that the processor computes, mixed: this runs for every failure.
	hash := (uint64(crc32.Checksum(name, castagnoli))<<32 | uint64(crc32.Checksum(name[len(name)/2:], castagnoli))) * 0x9e3779b97f4a7c15
	if s.ceiling != 0 && hash > s.ceiling {
		return
	}
	if _, known := s.byHash[hash]; known {
		return
	}
	if s.byHash == nil {
		s.byHash = map[uint64]test{}
	}
	s.byHash[hash] = test{string(name), source}
	if len(s.byHash) > 2*sampleSize {
		s.trim()
	}
}

func (s *testSet) trim() {
	if len(s.byHash) <= sampleSize {
		return
	}
	s.ceiling = slices.Sorted(maps.Keys(s.byHash))[sampleSize-1]
	maps.DeleteFunc(s.byHash, func(hash uint64, _ test) bool { return hash > s.ceiling })
}

// cause names the first test and hashes the rest.
func (s *testSet) cause() Cause {
	s.trim()
	sources := map[string]string{}
	for _, t := range s.byHash {
		name := steady(oneLine(t.name))
		if name == "" {
			name = "unnamed test"
		}
		sources[name] = max(sources[name], t.source)
	}
	all := slices.Sorted(maps.Keys(sources))
	// A test fails with its subtest, which sorts right after "parent/".
	names := slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		i, _ := slices.BinarySearch(all, name+"/")
		return i < len(all) && strings.HasPrefix(all[i], name+"/")
	})
	var rest string
	if s.ceiling != 0 {
		rest = " and many more #" + digest(strings.Join(names[1:], "\n"))
	} else if len(names) > 1 {
		rest = fmt.Sprintf(" and %d more #%s", len(names)-1, digest(strings.Join(names[1:], "\n")))
	}
	c := Cause{Key: fit(names[0], maxKey-len(rest)) + rest, Source: sources[names[0]]}
	for _, name := range names[:min(len(names), maxTests)] {
		c.Tests = append(c.Tests, fit(name, maxKey))
	}
	slices.Sort(c.Tests) // shortening can reorder them
	return c
}
