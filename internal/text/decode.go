package text

import (
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode reads a file that a person saved, as UTF-8 unless its byte-order mark
// says UTF-16. It fails as soon as the text passes maxKiB.
func Decode(r io.Reader, maxKiB int) ([]byte, error) {
	limit := maxKiB << 10
	r = transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > limit {
		return nil, fmt.Errorf("the file is larger than %d KiB", maxKiB)
	}
	return data, nil
}
