package daemon

import (
	"errors"
	"io/fs"
	"testing"
)

func TestARotationDuringStartReachesClientJSON(t *testing.T) {
	dir, err := lockDataDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer dir.unlock()
	dir.rotated("early")
	if _, err := ReadClientFile(dir.path); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("client.json is there before the daemon is ready: %v", err)
	}
	if _, err := dir.publish(ClientFile{URL: "u"}); err != nil {
		t.Fatal(err)
	}
	for _, token := range []string{"early", "late"} {
		if c, err := ReadClientFile(dir.path); err != nil || c != (ClientFile{URL: "u", Token: token}) {
			t.Fatalf("want %s, got %+v: %v", token, c, err)
		}
		dir.rotated("late")
	}
}
