package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"orchestrator/internal/harness"
	"orchestrator/internal/modeltest"
)

const (
	size = 3
	// patience bounds each wait for a healed cluster.
	patience = 2 * time.Minute
)

// The scripts linger after their effect, so that faults fall between it and its record.
const daemonConfig = `[model]
name = "stand-in"
base_url = %q
api = "chat"

[orchestrator]
approval_timeout = "10s"
max_wake_turns_per_hour = 10000
max_tokens_per_day = 0

[[tools]]
name = "mark.free"
description = "Adds a line to a file."
approval = false
%[2]s
[[tools]]
name = "mark.held"
description = "Adds a line to a file, once a person has agreed."
%[2]s`

const scriptConfig = `command = ["sh", "-c", 'read -r input && echo "$ORCH_TOOL $input" >> "$0" && sleep 0.2 && echo {}', %q]
schema = '{"type":"object","properties":{"title":{"type":"string"}},"required":["title"]}'
timeout = "1m"
`

// rig is the cluster under test, and the model that it calls.
type rig struct {
	dir     string
	servers [size]*natsServer
	daemons [size]*member
	links   []*link
	script  script
	model   *modeltest.Server
	web     *httptest.Server
	// bearer makes the clients one caller at every daemon.
	bearer string
}

func (r *rig) effectsFile() string { return filepath.Join(r.dir, "effects") }

// start returns once all the daemons serve. Close is due even if it fails.
func (r *rig) start(ctx context.Context, without string) error {
	flags, err := overlay(r.dir, without)
	if err != nil {
		return err
	}
	binary, err := harness.Build(r.dir, flags...)
	if err != nil {
		return err
	}
	r.model = modeltest.New(r.script.answer)
	r.web = httptest.NewServer(r.model)
	if err := r.startServers(); err != nil {
		return err
	}
	for i := range r.daemons {
		if err := r.startDaemon(i, binary); err != nil {
			return err
		}
	}
	if err := r.awaitDaemons(ctx); err != nil {
		return err
	}
	return await(ctx, patience, "a token for the clients", func() bool {
		made, err := r.ask(ctx, 0, "tokens.create", harness.In{"name": fmt.Sprint("clients-", time.Now().UnixMilli()), "level": "operator"})
		if err == nil {
			r.bearer = "Bearer " + made.Get("token").Str
		}
		return err == nil
	})
}

func (r *rig) startServers() error {
	binary, err := harness.BuildNATS(r.dir)
	if err != nil {
		return err
	}
	for i := range r.servers {
		name := fmt.Sprint("server", i)
		r.servers[i] = &natsServer{name: name, binary: binary, dir: filepath.Join(r.dir, name)}
	}
	nowhere, err := newLink(func() string { return "" }, nil)
	if err != nil {
		return err
	}
	nowhere.cut() // silence, since a server redials at once when it is hung up on
	r.links = append(r.links, nowhere)
	for _, s := range r.servers {
		var peers []string
		for _, peer := range r.servers {
			if peer == s {
				continue
			}
			l, err := newLink(func() string { return peer.addr("cluster") }, nil)
			if err != nil {
				return err
			}
			r.links, s.routes, peer.routes = append(r.links, l), append(s.routes, l), append(peer.routes, l)
			peers = append(peers, strconv.Quote("nats://"+l.addr()))
		}
		if err := errors.Join(s.configure(nowhere.addr(), peers), s.start()); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) startDaemon(i int, binary string) error {
	m := &member{name: fmt.Sprint("daemon", i)}
	var urls []string
	for _, s := range r.servers {
		l, err := newLink(func() string { return s.addr("nats") }, m.fate)
		if err != nil {
			return err
		}
		r.links, m.links, urls = append(r.links, l), append(m.links, l), append(urls, "nats://daemon:faults@"+l.addr())
	}
	m.settings = harness.Daemon{Binary: binary, Dir: filepath.Join(r.dir, m.name),
		Config: fmt.Sprintf(daemonConfig, r.web.URL+"/v1", fmt.Sprintf(scriptConfig, r.effectsFile())),
		Args:   []string{"--nats-url", strings.Join(urls, ","), "--replicas", strconv.Itoa(size)},
		Env:    []string{"OPENAI_API_KEY=" + keyOf(i)}}
	r.daemons[i] = m
	if err := os.MkdirAll(m.settings.Dir, 0o700); err != nil {
		return err
	}
	return m.start()
}

// awaitDaemons returns once each daemon answers from the store.
func (r *rig) awaitDaemons(ctx context.Context) error {
	for i, m := range r.daemons {
		if err := await(ctx, patience, m.name+" to serve", func() bool {
			_, err := r.ask(ctx, i, "sessions.list", harness.In{"limit": 1})
			return err == nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) close() {
	for _, m := range r.daemons {
		if m != nil {
			m.stop(syscall.SIGKILL)
		}
	}
	for _, s := range r.servers {
		if s != nil {
			s.stop(syscall.SIGKILL)
		}
	}
	for _, l := range r.links {
		l.close()
	}
	if r.web != nil {
		r.web.Close()
	}
}
