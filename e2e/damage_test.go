package e2e

import (
	"bytes"
	"crypto/rand"
	wire "encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"orchestrator/internal/broker"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/modeltest"
	"orchestrator/internal/projection"
)

func (w *world) doctor(exit int, args ...string) gjson.Result {
	w.t.Helper()
	cmd := w.Command(append([]string{"doctor", "--store", "--json"}, args...)...)
	out, _ := cmd.Output()
	if cmd.ProcessState.ExitCode() != exit {
		w.t.Fatalf("doctor exited with %d, want %d:\n%s", cmd.ProcessState.ExitCode(), exit, out)
	}
	return gjson.ParseBytes(out)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDamage(t *testing.T) {
	seed := start(t, once(say("Fine.")), "")
	for _, id := range []string{"gone", "kept"} {
		seed.ok("sessions.create", in{"repo": repo, "id": id})
		seed.ok("sessions.post", in{"session": id, "text": "Hello, " + id, "waitSeconds": 30})
	}
	seed.ok("sessions.archive", in{"session": "gone"})
	seed.ok("sessions.purge", in{"session": "gone"})
	seed.ok("builds.report", in{"repo": repo, "slug": "b", "type": "phase.started", "artifacts": in{"log": "THE-ARTIFACT"}})
	for _, document := range []string{"first", "MIDDLE-NOTE", "LAST-NOTE"} {
		seed.ok("notes.write", in{"repo": repo, "document": document})
	}
	if r := seed.doctor(0).Get("store"); r.Get("purged").Int() == 0 || r.Get("blobs").Int() != 3 {
		t.Fatalf("the sound store: %s", r.Raw)
	}
	seed.Signal(syscall.SIGTERM)
	must(t, seed.Wait())

	type edit = func([]byte) []byte
	flip := func(at string) edit {
		return func(b []byte) []byte { b[bytes.LastIndex(b, []byte(at))] ^= 1; return b }
	}
	midRecord := func(b []byte) []byte { return b[:bytes.LastIndex(b, []byte("LAST-NOTE"))] }
	onEdge := func(b []byte) []byte {
		last := 0
		for at := 0; at < len(midRecord(b)); at += int(wire.LittleEndian.Uint32(b[at:]) &^ (1 << 31)) {
			last = at
		}
		return b[:last]
	}
	for name, c := range map[string]struct {
		stream  string
		edit    edit // nil deletes the block
		noIndex bool
		// refusal is part of why the daemon will not start, and notes is what they read once it does.
		refusal, notes string
	}{
		"torn write":         {"ORCH_LOG", func(b []byte) []byte { return append(b, b[:40]...) }, false, "", "LAST-NOTE"},
		"cut in a record":    {"ORCH_LOG", midRecord, false, "not a whole record", "MIDDLE-NOTE"},
		"cut on an edge":     {"ORCH_LOG", onEdge, true, "commits that were stored", "MIDDLE-NOTE"},
		"flip in the middle": {"ORCH_LOG", flip("MIDDLE-NOTE"), false, "not a whole record", "first"},
		"flip in a blob":     {"ORCH_BLOBS", flip("THE-ARTIFACT"), true, "not a whole record", "LAST-NOTE"},
		"no blobs":           {"ORCH_BLOBS", nil, false, "parts of blobs", "LAST-NOTE"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := prepare(t, modeltest.New(once(say("Fine."))), "")
			must(t, os.CopyFS(w.DataDir(), os.DirFS(seed.DataDir())))
			dir := filepath.Join(w.DataDir(), "store/jetstream/$G/streams", c.stream, "msgs")
			block := filepath.Join(dir, "1.blk")
			data, err := os.ReadFile(block)
			must(t, err)
			if must(t, os.Remove(block)); c.edit != nil {
				must(t, os.WriteFile(block, c.edit(data), 0o600))
			}
			if c.noIndex {
				must(t, os.Remove(filepath.Join(dir, "index.db")))
			}
			if c.refusal != "" {
				for starts := 1; starts <= 2; starts++ {
					if w.Start() == nil {
						t.Fatal("the daemon started")
					}
					want(t, "refusals", strings.Count(w.Log(), "--accept-loss"), starts)
				}
				contains(t, w.Log(), c.refusal)
				contains(t, w.doctor(1).Get("store.problems").Raw, c.refusal)
				w.doctor(0, "--accept-loss")
			}
			w.restart()
			want(t, "notes", w.notes().Get("document").Str, c.notes)
			w.ok("notes.write", in{"repo": repo, "document": "On we go."})
			r := w.doctor(0).Get("store")
			want(t, "a torn write is reported", r.Get("torn").Exists(), c.refusal == "")
			want(t, "lost positions stay vacant", r.Get("accepted").Int() > 0, c.notes != "LAST-NOTE")
			w.restart()
		})
	}
}

func TestAcceptingLossKeepsWhatThisVersionCannotRead(t *testing.T) {
	w := start(t, once(say("Fine.")), "")
	w.post("Hello.")
	w.ok("notes.write", in{"repo": repo, "document": "Kept."})
	w.Kill()
	withLog := func(use func(*eventlog.Log)) {
		nats := surely(broker.Embed(t.Context(), broker.Options{Dir: filepath.Join(w.DataDir(), "store"), Listen: "127.0.0.1:0"}))
		defer nats.Close()
		use(surely(eventlog.Open(t.Context(), nats.Conn(), eventlog.Options{})))
	}
	var before map[string]eventlog.Census
	withLog(func(log *eventlog.Log) {
		surely(log.Append(eventlog.Name{Kind: "newer", ID: "kind"}, 0, []byte("in another form")))
		surely(log.Append(eventlog.Name{Kind: "notes", ID: "newer"}, 0, []byte("{}\n"+`{"seq":1,"type":"notes.unheard-of"}`+"\n")))
		// A purged session's commit that has come back, ahead of a sound one with the same id.
		reused := eventlog.Name{Kind: "session", ID: "reused"}
		at := surely(log.Append(reused, 0, surely(log.Last(t.Context(), eventlog.Name{Kind: "session", ID: "s"})).Data))
		surely(log.Append(eventlog.Name{Kind: projection.PurgeKind, ID: "reused"}, 0, []byte("{}\n")))
		for r, err := range log.Read(t.Context(), eventlog.Name{Kind: "session", ID: "s"}, 0, 0) {
			at = surely(log.Append(reused, at, surely(r, err).Data))
		}
		before = surely(log.Census(t.Context()))
	})
	want(t, "rolled back", w.doctor(0, "--accept-loss").Get("rolledBack.#"), 0)
	withLog(func(log *eventlog.Log) { want(t, "the streams", surely(log.Census(t.Context())), before) })
	want(t, "problems", w.doctor(1).Get("store.problems.#"), 3)
}

func TestDoctorOnACluster(t *testing.T) {
	f := startFleet(t, 2, once(say("Fine.")), "")
	w, others := f.lead()
	w.ok("notes.write", in{"repo": repo, "document": "Shared."})
	r := w.doctor(0)
	contains(t, r.Get(`checks.#(name=="cluster").detail`).Str, "2 daemons", "leads")
	want(t, "commits were read", r.Get("store.commits").Int() > 0, true)
	others[0].configure("[orchestrator]\nmax_steps = 3")
	others[0].Signal(syscall.SIGTERM)
	must(t, others[0].Wait())
	others[0].restart()
	contains(t, others[0].doctor(1).Get(`checks.#(name=="cluster").fix`).Str, "configs differ")
}

func TestKillsAmidPurgesRaiseNoAlarm(t *testing.T) {
	w := start(t, once(say("Fine.")), "")
	for round := range 3 {
		var load sync.WaitGroup
		purged := make(chan struct{}, 1000)
		for range 4 {
			load.Go(func() {
				for {
					id := "s" + strings.ToLower(rand.Text())
					for _, c := range []struct {
						op    string
						input in
					}{
						{"sessions.post", in{"session": id, "repo": repo, "text": strings.Repeat(id, 1000), "waitSeconds": 30}},
						{"builds.report", in{"repo": repo, "slug": id, "type": "phase.started", "artifacts": in{"log": strings.Repeat(id, 20000)}}},
						{"sessions.archive", in{"session": id}},
						{"sessions.purge", in{"session": id}},
					} {
						if _, err := w.Call(t.Context(), c.op, c.input); err != nil {
							return
						}
					}
					purged <- struct{}{}
				}
			})
		}
		for range 3 + 2*round {
			<-purged
		}
		w.Kill()
		load.Wait()
		w.restart()
		w.doctor(0)
	}
}
