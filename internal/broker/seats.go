package broker

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
)

// A seat is the account of one token's clients. Its imports turn PublicPrefix into
// CallPrefix and the seat's id, and FeedPrefix and that id into PublicFeedPrefix.
const (
	PublicPrefix     = "orch."
	PublicFeedPrefix = PublicPrefix + "feed."
	CallPrefix       = "in."
	FeedPrefix       = "out."

	// ReplyWindow is how long a server keeps the way back to a caller. It covers the longest wait and the queue before it.
	ReplyWindow = 15 * time.Minute
	// CalloutSubject is where an existing server asks about a client.
	CalloutSubject = server.AuthCalloutSubject
)

// The printed config has these.
const (
	seatAccount     = "SEAT_"
	accountsSubject = "servers.accounts"
	clientsSubject  = "servers.clients"
	kickSubject     = "$SYS.REQ.SERVER.%s.KICK"
)

// derive makes the other secrets from the daemons' password, so that there is one to hand round.
func derive(password, purpose string) []byte {
	mac := hmac.New(sha256.New, []byte(password))
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

// issuer signs what daemons say about clients. It returns its public key too.
func issuer(password string) (nkeys.KeyPair, string, error) {
	key, err := nkeys.FromRawSeed(nkeys.PrefixByteAccount, derive(password, "auth callout"))
	if err != nil {
		return nil, "", err
	}
	public, err := key.PublicKey()
	return key, public, err
}

// Another returns one more connection to an existing server. The caller closes it.
func (b *Broker) Another(name string) (*nats.Conn, error) { return b.connect(name) }

// Seats returns how many seats an existing server has, or why this daemon can give out none.
func (b *Broker) Seats(ctx context.Context) (n int, _ error) {
	for _, answer := range b.ask(ctx, accountsSubject, nil, false) {
		for _, name := range answer.Get("data.accounts").Array() {
			if strings.HasPrefix(name.Str, seatAccount) {
				n++
			}
		}
	}
	switch {
	case n == 0:
		return 0, errors.New("the server lists no accounts for clients, and so cannot say which token sent a message; " + remedy)
	case b.password == "":
		return 0, errors.New("only a daemon that has the password in " + PasswordVariable + " can vouch for clients")
	}
	return n, nil
}

// Vouch answers a message on CalloutSubject with the seat that admit gives the client's token. It returns admit's error too.
func (b *Broker) Vouch(m *nats.Msg, admit func(token string) (name, seat string, _ error)) error {
	request, err := jwt.DecodeAuthorizationRequestClaims(string(m.Data))
	if err != nil {
		return err
	}
	key, public, err := issuer(b.password)
	if err != nil {
		return err
	}
	response := jwt.NewAuthorizationResponseClaims(request.UserNkey)
	response.Audience = request.Server.ID
	user := jwt.NewUserClaims(request.UserNkey)
	user.Pub.Allow.Add(PublicPrefix + ">")

	var seat string
	if request.Subject != public {
		err = fmt.Errorf("the issuer in the config of %.60q does not go with the password; print the config again with %s set", request.Server.Name, PasswordVariable)
	} else if user.Name, seat, err = admit(request.ConnectOptions.Token); err == nil {
		user.Audience = seatAccount + seat
		response.Jwt, err = user.Encode(key)
	}
	if err != nil {
		response.Error = err.Error() // for the server's log
	}
	signed, failure := response.Encode(key)
	if failure == nil {
		failure = m.Respond([]byte(signed))
	}
	if failure != nil {
		return failure
	}
	return err
}

// Client is a connection in a seat of an existing server.
type Client struct {
	Seat   string
	server string
	id     uint64
}

// Clients returns the clients in seats, and how many servers answered.
func (b *Broker) Clients(ctx context.Context) (clients []Client, answered int) {
	for _, answer := range b.askAll(ctx, clientsSubject, fmt.Appendf(nil, `{"auth":true,"limit":%d}`, math.MaxInt32)) {
		if !answer.Get("data").Exists() {
			continue
		}
		answered++
		id := answer.Get("server.id").Str
		for _, c := range answer.Get("data.connections").Array() {
			if seat, ok := strings.CutPrefix(c.Get("account").Str, seatAccount); ok {
				clients = append(clients, Client{Seat: seat, server: id, id: c.Get("cid").Uint()})
			}
		}
	}
	return clients, answered
}

// Servers returns how many servers there are, running or not, or more than any number if none says.
func (b *Broker) Servers(ctx context.Context) int {
	for _, varz := range b.ask(ctx, varzSubject, nil, false) {
		if size := int(varz.Get("data.jetstream.meta.cluster_size").Int()); size > 0 || b.conn.ConnectedClusterName() == "" {
			return max(size, 1)
		}
	}
	return math.MaxInt
}

// Kick disconnects a client, unless it has gone already.
func (b *Broker) Kick(ctx context.Context, c Client) error {
	ctx, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	_, err := b.conn.RequestWithContext(ctx, fmt.Sprintf(kickSubject, c.server), fmt.Appendf(nil, `{"cid":%d}`, c.id))
	return err
}
