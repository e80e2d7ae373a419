package broker

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	reconnectWait = 250 * time.Millisecond
	// askWait is how long a question to the server may go unanswered.
	askWait = 2 * time.Second
	// minPayload is what the largest commit needs.
	minPayload = 1 << 20
)

// Dial connects to an existing server, or to a cluster given as URLs with commas
// between them, and reconnects for ever. Credentials go in the URL.
func Dial(ctx context.Context, urls string) (*Broker, error) {
	shown, err := withoutCredentials(urls)
	if err != nil {
		return nil, err
	}
	b := &Broker{url: shown}
	b.conn, err = nats.Connect(urls, append(lasting("log"), nats.PingInterval(10*time.Second))...)
	if errors.Is(err, nats.ErrAuthorization) {
		return nil, fmt.Errorf("the NATS server at %s refused the credentials; give them as --nats-url nats://USER:PASSWORD@HOST:PORT", shown)
	} else if err != nil {
		return nil, fmt.Errorf("cannot connect to the NATS server at %s: %w; start it, or leave out --nats-url to use the embedded one", shown, err)
	}
	if err := b.checkFeatures(ctx); err != nil {
		b.Close()
		return nil, fmt.Errorf("the NATS server at %s cannot hold the store: %w", shown, err)
	}
	return b, nil
}

func withoutCredentials(urls string) (string, error) {
	var shown []string
	for raw := range strings.SplitSeq(urls, ",") {
		if raw = strings.TrimSpace(raw); !strings.Contains(raw, "://") {
			raw = "nats://" + raw
		}
		// An @ past the host means that part of a password would be taken for the host.
		u, err := url.Parse(raw)
		if err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return "", errors.New("--nats-url must look like nats://USER:PASSWORD@HOST:PORT, with any punctuation in the password percent-encoded")
		}
		shown = append(shown, u.Scheme+"://"+u.Host)
	}
	return strings.Join(shown, ","), nil
}

func (b *Broker) checkFeatures(ctx context.Context) error {
	js, err := jetstream.New(b.conn)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*askWait)
	defer cancel()
	info, err := js.AccountInfo(ctx)
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("its JetStream did not answer (%w); if it is a cluster, wait until that has a leader", ctx.Err())
	case err != nil:
		return fmt.Errorf("%w; turn JetStream on for this account, as `orchestrator nats-config` does", err)
	case info.API.Level < 2: // atomic batches
		return fmt.Errorf("it is version %s, and 2.12 or later is needed", b.conn.ConnectedServerVersion())
	case b.conn.MaxPayload() < minPayload:
		return fmt.Errorf("its max_payload is %d bytes; set it to 1MB or more", b.conn.MaxPayload())
	}
	return nil
}
