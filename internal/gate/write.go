package gate

import (
	"net/http"
	"slices"
	"time"
)

// Piece is how much of a body or a reply must get through before it counts as stalled.
const Piece = 256 << 10

// Write gives up on a client that stops reading, so that it cannot hold its place for ever.
func Write(w http.ResponseWriter, data []byte, stall time.Duration) error {
	for part := range slices.Chunk(data, Piece) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stall))
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}
