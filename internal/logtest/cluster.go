package logtest

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Cluster starts three JetStream servers until the test ends, and returns them once they have a leader.
func Cluster(t testing.TB) []*server.Server {
	t.Helper()
	var servers []*server.Server
	// A server must have a route. The first one's leads nowhere, and the others come to it.
	route := "nats://127.0.0.1:0"
	for i := range 3 {
		s := serve(t, &server.Options{ServerName: fmt.Sprint("n", i), Routes: server.RoutesFromStr(route),
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: -1}})
		if servers = append(servers, s); i == 0 {
			route = "nats://" + net.JoinHostPort("127.0.0.1", fmt.Sprint(s.ClusterAddr().Port))
		}
	}
	// The server gives no signal of an election.
	for deadline := time.Now().Add(time.Minute); !slices.ContainsFunc(servers, func(s *server.Server) bool {
		return len(s.JetStreamClusterPeers()) == len(servers)
	}); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the NATS cluster elected no leader")
		}
	}
	return servers
}

// URLs is the servers' addresses as --nats-url takes them.
func URLs(servers ...*server.Server) string {
	var urls []string
	for _, s := range servers {
		urls = append(urls, s.ClientURL())
	}
	return strings.Join(urls, ",")
}
