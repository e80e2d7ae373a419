package verify

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/renameio/v2"
)

// Mend rewrites the blocks of a closed store without their bad records, and without the commits of each halted
// aggregate from its first bad one on. It first links each block that it changes into the directory aside.
// Positions that were used stay used.
func (t *Tally) Mend(halted []Problem, aside string) error {
	cutFrom := map[string]uint64{}
	for _, p := range halted {
		cutFrom[p.name.Subject()] = p.Position
	}
	var buf bytes.Buffer
	for i, stream := range streams {
		blocks, err := blocksOf(t.store, stream)
		if err != nil {
			return err
		}
		// Without its index, JetStream goes by what the blocks hold.
		if err := unlessMissing(os.Remove(indexFile(t.store, stream))); err != nil {
			return err
		}
		var end uint64
		var kept []byte
		next := 1
		for _, b := range blocks {
			kept, next = kept[:0], b.number+1
			last, _, err := b.walk(&buf, func(r record) {
				if from, cut := cutFrom[string(r.subject())]; !cut || r.pos() < from {
					kept, end = append(kept, r...), max(end, r.pos())
				}
			})
			if t.streams[i].last = max(t.streams[i].last, last); err == nil && len(kept) < buf.Len() {
				err = b.replace(kept, aside)
			}
			if err != nil {
				return err
			}
		}
		if used := t.streams[i].last; end < used {
			b := blockAt(t.store, stream, next)
			if err := os.MkdirAll(filepath.Dir(b.path), 0o700); err != nil {
				return err
			}
			if err := renameio.WriteFile(b.path, b.vacancy(used), 0o600); err != nil {
				return err
			}
		}
	}
	return unlessMissing(os.Remove(suspectFile(t.store)))
}

func (b block) replace(data []byte, aside string) error {
	if err := os.MkdirAll(aside, 0o700); err != nil {
		return err
	}
	// If it is there already, it is the earlier and fuller one.
	if err := os.Link(b.path, filepath.Join(aside, b.stream+"-"+strconv.Itoa(b.number)+".blk")); err != nil && !os.IsExist(err) {
		return err
	}
	return renameio.WriteFile(b.path, data, 0o600)
}
