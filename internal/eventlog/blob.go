package eventlog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

// chunkSize is part of the format. Each chunk has its own subject, so that the
// end of a long log is read without its start and without a consumer.
const chunkSize = 256 << 10

// Blob names bytes stored under an aggregate.
type Blob = event.Blob

// BlobOf names data without storing it.
func BlobOf(data []byte) Blob {
	sum := sha256.Sum256(data)
	return Blob{Hash: hex.EncodeToString(sum[:16]), Size: int64(len(data))}
}

func chunkSubject(owner Name, b Blob, index int64) string {
	return fmt.Sprintf("blob.%s.%s.%d", owner, b.Hash, index)
}

// PutBlob stores data, and must return before the event that names it is
// appended. Storing the same data again writes nothing.
func (l *Log) PutBlob(ctx context.Context, owner Name, data []byte) (Blob, error) {
	if err := owner.valid(); err != nil {
		return Blob{}, err
	}
	b := BlobOf(data)
	for at := int64(0); at < b.Size; at += chunkSize {
		if err := ctx.Err(); err != nil {
			return Blob{}, err
		}
		if _, err := l.place(l.blobs, chunkSubject(owner, b, at/chunkSize), 0, data[at:min(at+chunkSize, b.Size)]); err != nil {
			return Blob{}, err
		}
	}
	return b, nil
}

// ReadBlob returns up to limit bytes from the offset.
func (l *Log) ReadBlob(ctx context.Context, owner Name, b Blob, offset, limit int64) ([]byte, error) {
	offset = min(max(offset, 0), b.Size)
	end := offset + min(max(limit, 0), b.Size-offset)
	out := make([]byte, 0, end-offset)
	for at := offset; at < end; at = offset + int64(len(out)) {
		index := at / chunkSize
		start := index * chunkSize
		m, err := l.find(ctx, l.blobs, query{Last: chunkSubject(owner, b, index)})
		if err != nil {
			return nil, err
		} else if int64(len(m.Data)) != min(chunkSize, b.Size-start) {
			return nil, fault.New(fault.Internal, "part %d of blob %s of %s is missing from the store", index, b.Hash, owner).WithCode(fault.CodeDamaged)
		}
		out = append(out, m.Data[at-start:min(chunkSize, end-start)]...)
	}
	return out, nil
}
