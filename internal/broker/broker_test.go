package broker_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"orchestrator/internal/broker"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/facetest"
)

func embed(t *testing.T, dir string) *broker.Broker {
	b, err := broker.Embed(t.Context(), broker.Options{Dir: dir, Listen: "127.0.0.1:0"})
	facetest.Must(t, err)
	t.Cleanup(b.Close)
	return b
}

// serve runs a server on a config, as nats-server -c does.
func serve(t *testing.T, config string, port int) *server.Server {
	file := filepath.Join(t.TempDir(), "nats.conf")
	facetest.Must(t, os.WriteFile(file, []byte(config), 0o600))
	opts, err := server.ProcessConfigFile(file)
	facetest.Must(t, err)
	opts.Host, opts.Port, opts.NoSigs, opts.NoLog = "127.0.0.1", port, true, true
	s, err := server.NewServer(opts)
	facetest.Must(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	return s
}

func dial(t *testing.T, url string) *broker.Broker {
	b, err := broker.Dial(t.Context(), broker.Remote{URL: url})
	facetest.Must(t, err)
	t.Cleanup(b.Close)
	return b
}

const password = "opensesame-opensesame"

func printedConfig(t *testing.T) string {
	config, err := broker.ServerConfig(broker.ConfigOptions{StoreDir: t.TempDir(), Password: password, Seats: 2})
	facetest.Must(t, err)
	return config
}

func plain(t *testing.T) string { return `jetstream { store_dir: "` + t.TempDir() + `" }` }

func wantError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("want an error with %q, got %v", says, err)
	}
}

func TestEmbeddedStoreSyncsAndSurvivesARestart(t *testing.T) {
	logs, dir, name := facetest.CaptureLogs(t), t.TempDir(), eventlog.Name{Kind: "k", ID: "a"}
	for want := range uint64(2) {
		b := embed(t, dir)
		if !b.Server().JetStreamConfig().SyncAlways {
			t.Fatal("it does not sync")
		}
		facetest.Must(t, b.CheckDurable(t.Context(), 1))
		log, err := eventlog.Open(t.Context(), b.Conn(), eventlog.Options{})
		facetest.Must(t, err)
		_, err = log.Append(name, want, []byte{byte(want)})
		facetest.Must(t, err)
		b.Close()
	}
	if logs.String() != "" {
		t.Errorf("a clean run logged %s", logs)
	}
}

func TestEmbedSaysWhatIsWrong(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	facetest.Must(t, err)
	defer taken.Close()
	for _, listen := range []string{taken.Addr().String(), "127.0.0.1", "127.0.0.1:99999"} {
		_, err := broker.Embed(t.Context(), broker.Options{Dir: t.TempDir(), Listen: listen})
		wantError(t, err, "pass --nats")
	}
	file := filepath.Join(t.TempDir(), "file")
	facetest.Must(t, os.WriteFile(file, nil, 0o600))
	_, err = broker.Embed(t.Context(), broker.Options{Dir: file, Listen: "127.0.0.1:0"})
	wantError(t, err, file)
}

func TestEarlyClientsWaitAndAreNotToldNo(t *testing.T) {
	b := embed(t, t.TempDir())
	nc, err := nats.Connect(b.URL(), nats.Token("early"), nats.Timeout(50*time.Millisecond))
	if err == nil || errors.Is(err, nats.ErrAuthorization) {
		nc.Close()
		t.Fatalf("before Admit: %v", err)
	}
	logs := facetest.CaptureLogs(t)
	b.Admit(func(server.ClientAuthentication) bool { return false })
	secret := "orch_" + strings.Repeat("A1", 22)
	if _, err := nats.Connect(b.URL(), nats.UserInfo(secret, "x")); !errors.Is(err, nats.ErrAuthorization) {
		t.Fatalf("after Admit: %v", err)
	}
	if got := logs.String(); !strings.Contains(got, "authentication error") || strings.Contains(got, secret) {
		t.Errorf("logged %s", got)
	}
}

func TestCheckDurable(t *testing.T) {
	printed := func() string { return printedConfig(t) }
	lazy := func() string { return strings.Replace(printed(), "sync_interval: always", "", 1) }
	for name, c := range map[string]struct {
		config   string
		replicas int
		refusal  string
		warns    bool
	}{
		"printed":             {config: printed()},
		"not syncing":         {config: lazy(), refusal: "does not sync"},
		"replicated":          {config: lazy(), replicas: 3},
		"accounts, no import": {config: strings.Replace(printed(), `{service: {account: SYS, subject: "$SYS.REQ.SERVER.PING.VARZ"}}`, "", 1), refusal: "nats-config"},
		"no accounts":         {config: plain(t), warns: true},
	} {
		t.Run(name, func(t *testing.T) {
			logs := facetest.CaptureLogs(t)
			b := dial(t, "orchestrator:"+password+"@"+serve(t, c.config, -1).Addr().String())
			err := b.CheckDurable(t.Context(), c.replicas)
			if c.refusal != "" {
				wantError(t, err, c.refusal)
			} else {
				facetest.Must(t, err)
			}
			if got := logs.String(); c.warns != strings.Contains(got, "NOT VERIFIED") || strings.Contains(got+b.URL(), "sesame") {
				t.Errorf("logged %q for %s", got, b.URL())
			}
		})
	}
}

func TestCheckDurableAsksEveryServerOfACluster(t *testing.T) {
	// Each config must name a route, so the first server's address is picked beforehand.
	l, err := net.Listen("tcp", "127.0.0.1:0")
	facetest.Must(t, err)
	seed := l.Addr().String()
	facetest.Must(t, l.Close())
	config := func(name, listen string) string {
		return printedConfig(t) +
			fmt.Sprintf("server_name: %s\ncluster { name: c, listen: %q, routes: [%q] }", name, listen, "nats://"+seed)
	}
	careful := serve(t, config("careful", seed), -1)
	lazy := serve(t, strings.Replace(config("lazy", "127.0.0.1:-1"), "sync_interval: always", "", 1), -1)
	// An election gives no signal to wait on.
	facetest.Must(t, backoff.Retry(func() error {
		if careful.JetStreamIsCurrent() && lazy.JetStreamIsCurrent() && careful.JetStreamIsLeader() != lazy.JetStreamIsLeader() {
			return nil
		}
		return errors.New("the cluster has no leader")
	}, backoff.NewExponentialBackOff(backoff.WithInitialInterval(20*time.Millisecond), backoff.WithMaxElapsedTime(facetest.Patience))))
	b := dial(t, "orchestrator:"+password+"@"+careful.Addr().String())
	wantError(t, b.CheckDurable(t.Context(), 1), `"lazy"`)
}

func TestDialNeverEchoesCredentials(t *testing.T) {
	locked := serve(t, "authorization { token: t }", -1).Addr().String()
	stopped := serve(t, "", -1)
	closed := stopped.Addr().String()
	small, bare := serve(t, plain(t)+"\nmax_payload: 64KB", -1).Addr().String(), serve(t, "", -1).Addr().String()
	stopped.Shutdown()
	for url, says := range map[string]string{
		"nats://u:sesame@" + locked:               "refused the credentials",
		"sesame@" + closed + ", sesame@" + closed: "cannot connect",
		"nats://u:sesame%zz@" + locked:            "percent-encoded",
		"nats://sesame/x@" + locked:               "percent-encoded",
		"":                                        "must look like",
		"nats://u:sesame@" + bare:                 "turn JetStream on",
		"nats://u:sesame@" + small:                "max_payload",
	} {
		_, err := broker.Dial(t.Context(), broker.Remote{URL: url})
		if wantError(t, err, says); err != nil && strings.Contains(err.Error(), "sesame") {
			t.Errorf("echoed: %v", err)
		}
	}
}

func BenchmarkEmbed(b *testing.B) {
	for b.Loop() {
		embedded, err := broker.Embed(b.Context(), broker.Options{Dir: b.TempDir(), Listen: "127.0.0.1:0"})
		facetest.Must(b, err)
		b.StopTimer()
		embedded.Close()
		b.StartTimer()
	}
}
