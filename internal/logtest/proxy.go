package logtest

import (
	"bufio"
	"context"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// Fate is what a Proxy does with one published message.
type Fate int

// A message can arrive, be lost, arrive and have its reply lost, or be answered as by a cluster in an election.
const (
	Pass Fate = iota
	Drop
	LoseReply
	NoLeader
)

const noLeader = `{"error":{"code":503,"err_code":10008,"description":"JetStream system temporarily unavailable"}}`

// Proxy stands between NATS clients and the server at addr until the test ends,
// and returns its own URL. Fate is called from several goroutines.
func Proxy(t testing.TB, addr string, fate func(subject string) Fate) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	t.Cleanup(func() { listener.Close(); running.Wait() })
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", addr)
			if err != nil {
				client.Close()
				continue
			}
			context.AfterFunc(t.Context(), func() { client.Close(); server.Close() })
			running.Go(func() { _, _ = io.Copy(client, server); client.Close() })
			running.Go(func() { Relay(bufio.NewReader(client), server, fate); server.Close() })
		}
	})
	return "nats://" + listener.Addr().String()
}

// Relay copies what a NATS client sends until either side ends, and lets fate decide on each message.
func Relay(client *bufio.Reader, server io.Writer, fate func(string) Fate) {
	for {
		line, err := client.ReadString('\n')
		if err != nil {
			return
		}
		var body []byte
		if f := strings.Fields(line); len(f) > 2 && (f[0] == "PUB" || f[0] == "HPUB") {
			size, _ := strconv.Atoi(f[len(f)-1])
			body = make([]byte, size+2)
			if _, err := io.ReadFull(client, body); err != nil {
				return
			}
			switch fate(f[1]) {
			case Drop:
				continue
			case NoLeader: // the client is made to answer itself
				line, body = "PUB "+f[2]+" "+strconv.Itoa(len(noLeader))+"\r\n", []byte(noLeader+"\r\n")
			case LoseReply:
				f[2] = "nowhere"
				line = strings.Join(f, " ") + "\r\n"
			}
		}
		if _, err := server.Write(append([]byte(line), body...)); err != nil {
			return
		}
	}
}
