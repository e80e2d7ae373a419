package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"orchestrator/internal/tokens"
)

const (
	clientFile = "client.json"
	tokenFile  = "admin.token"
	nameFile   = "daemon.name"
)

// ClientFile tells clients on this host how to reach the daemon.
type ClientFile struct {
	URL     string `json:"url"`
	NATSURL string `json:"natsUrl"`
	Token   string `json:"token"`
	// CertificateSHA256 identifies the daemon under TLS, since its certificate need not name the address in URL.
	CertificateSHA256 string `json:"certificateSha256,omitzero"`
}

// ReadClientFile reads client.json from a data directory.
func ReadClientFile(dataDir string) (c ClientFile, _ error) {
	path := filepath.Join(dataDir, clientFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return c, err
	}
	if err := json.Unmarshal(data, &c); err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// dataDir is a data directory that this daemon holds.
type dataDir struct {
	path string
	lock *flock.Flock

	mu sync.Mutex
	// client has only the token until the daemon is ready.
	client ClientFile
}

func lockDataDir(path string) (*dataDir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("cannot use the data directory: %w; choose another with --data-dir", err)
	}
	d := &dataDir{path: path, lock: flock.New(filepath.Join(path, "lock"))}
	if locked, err := d.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("cannot lock the data directory: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("another daemon is already using %s; stop it, or choose another directory with --data-dir", path)
	}
	// The file appearing is what says that this daemon is ready.
	if err := os.Remove(filepath.Join(path, clientFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		d.unlock()
		return nil, err
	}
	return d, nil
}

func (d *dataDir) unlock() { d.lock.Close() }

func (d *dataDir) write(name string, data []byte) error {
	return renameio.WriteFile(filepath.Join(d.path, name), append(data, '\n'), 0o600, renameio.WithTempDir(d.path), renameio.WithStaticPermissions(0o600))
}

// publish writes client.json, with the admin's present secret.
func (d *dataDir) publish(c ClientFile) (ClientFile, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c.Token = d.client.Token
	d.client = c
	return c, d.writeClient()
}

func (d *dataDir) writeClient() error {
	if d.client.URL == "" {
		return nil
	}
	data, err := json.Marshal(d.client)
	if err != nil {
		return err
	}
	return d.write(clientFile, data)
}

// daemonName is the same at every start, so that the others know where the sandboxes are.
func (d *dataDir) daemonName() (string, error) {
	path := filepath.Join(d.path, nameFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		name := strings.ToLower(rand.Text()[:10])
		return name, d.write(nameFile, []byte(name))
	} else if err != nil {
		return "", err
	}
	name := strings.TrimSpace(string(data))
	if !plainName.MatchString(name) {
		return "", fmt.Errorf("%s must hold up to 64 letters, digits, - and _; delete it to get a new name", path)
	}
	return name, nil
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// ensureAdmin keeps the same secret at every start. The store has only its hash.
func (d *dataDir) ensureAdmin(ctx context.Context, t *tokens.Service) error {
	data, err := os.ReadFile(filepath.Join(d.path, tokenFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	name := "admin" // a container's uid may have no name
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	saved := strings.TrimSpace(string(data))
	if d.client.Token, err = t.EnsureAdmin(ctx, name, saved); err != nil || d.client.Token == saved {
		return err
	}
	return d.write(tokenFile, []byte(d.client.Token))
}

func (d *dataDir) rotated(secret string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.client.Token = secret
	if err := errors.Join(d.write(tokenFile, []byte(secret)), d.writeClient()); err != nil {
		slog.Error("the rotated admin token was not saved; restart the daemon to get one in client.json", "error", err)
	}
}
