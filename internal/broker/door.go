package broker

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// doorWait is how long a client that came before Admit is kept waiting.
const doorWait = 5 * time.Second

// door decides who gets into the embedded server.
type door struct {
	server *server.Server
	own    sync.Map // the hash of one of our connections' keys -> its account

	open, closing chan struct{}
	admit         func(server.ClientAuthentication) bool // set before open is closed
}

func newDoor() *door { return &door{open: make(chan struct{}), closing: make(chan struct{})} }

// Check implements server.Authentication.
func (d *door) Check(c server.ClientAuthentication) bool {
	if account, ok := d.own.Load(sha256.Sum256([]byte(c.GetOpts().Token))); ok {
		c.RegisterUser(&server.User{Account: account.(*server.Account)})
		return true
	}
	select {
	case <-d.open:
		return d.admit(c)
	case <-d.closing:
	case <-time.After(doorWait):
	}
	// Hang up without a verdict: a client that is told its token is bad stops reconnecting.
	_ = d.server.DisconnectClientByID(c.GetID()) // fails only if it has gone already
	return false
}

// Admit opens an embedded server to the clients that check accepts. Check must
// register each with an account, or it lands in the log's. Call Admit once.
func (b *Broker) Admit(check func(server.ClientAuthentication) bool) {
	b.door.admit = check
	close(b.door.open)
}

// Connect returns an in-process connection to an account of an embedded server. The caller closes it.
func (b *Broker) Connect(name string, account *server.Account) (*nats.Conn, error) {
	key := rand.Text()
	b.door.own.Store(sha256.Sum256([]byte(key)), account)
	nc, err := nats.Connect("", append(lasting(name), nats.InProcessServer(b.server), nats.Token(key), nats.Timeout(time.Minute))...)
	if err != nil {
		return nil, fmt.Errorf("connect to the embedded NATS server: %w", err)
	}
	return nc, nil
}
