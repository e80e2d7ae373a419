package login

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/facetest"
	"orchestrator/internal/fault"
	"orchestrator/internal/logtest"
	"orchestrator/internal/registry"
	"orchestrator/internal/registry/registrytest"
	"orchestrator/internal/tokens"
)

// rig is one daemon's view of a log.
type rig struct {
	*Service
	t        *testing.T
	registry *registry.Registry
}

func newRig(t *testing.T, log *eventlog.Log) rig {
	r := rig{t: t}
	r.registry = registrytest.Start(t, log, func(set *aggregate.Set) []*registry.Op {
		r.Service = New(set, tokens.New(set), Site{})
		return append(r.Ops(), r.tokens.Ops()...)
	}).Registry
	facetest.Must(t, r.tokens.Load(t.Context()))
	return r
}

func (r rig) call(caller access.Principal, op, input string) gjson.Result {
	r.t.Helper()
	out, failure := r.registry.Call(r.t.Context(), registry.Request{Op: op, Input: jsontext.Value(input), Caller: caller})
	if failure != nil {
		r.t.Fatal(failure)
	}
	return gjson.ParseBytes(out)
}

var admin = access.Principal{Name: "admin", Level: access.Admin}

func (r rig) holder(name string) access.Principal {
	p, err := r.tokens.Authenticate(r.call(admin, "tokens.create", `{"name":"`+name+`","level":"operator"}`).Get("token").Str)
	facetest.Must(r.t, err)
	return p
}

func (r rig) mint(p access.Principal) secret {
	return secret(strings.TrimPrefix(r.call(p, "console.link", `{}`).Get("path").Str, "/login?code="))
}

func (r rig) logIn(p access.Principal) *login {
	l, _, err := r.redeem(r.t.Context(), r.mint(p))
	facetest.Must(r.t, err)
	return l
}

func TestTheLogDecidesWhoUsesALink(t *testing.T) {
	log := logtest.Open(t)
	a := newRig(t, log)
	key := a.mint(a.holder("OnCall"))
	b := newRig(t, log)
	_, _, err := a.redeem(t.Context(), key)
	facetest.Must(t, err)
	if _, _, err := b.redeem(t.Context(), key); !fault.HasCode(err, fault.CodeUnauthenticated) {
		t.Fatalf("a daemon that had not heard of the first use gave %v", err)
	}
}

func TestGrantsExpireAndAreBounded(t *testing.T) {
	r := newRig(t, logtest.Open(t))
	p := r.holder("oncall")
	oldest := r.logIn(p)
	var newest *login
	var link secret
	for range maxGrants {
		newest, link = r.logIn(p), r.mint(p)
	}
	r.mint(p)
	head, _ := r.store.Head("oncall")
	held := head.Summary
	if _, ok := r.find(oldest.secret); ok || len(held.Links) != maxGrants || len(held.Logins) != maxGrants {
		t.Errorf("%d links and %d logins; the oldest is in force: %t", len(held.Links), len(held.Logins), ok)
	}
	for after, want := range map[time.Duration]string{0: "true true", linkLife: "false true", loginLife: "false false"} {
		_, linked := r.inForce(held.Links, link, time.Now().Add(after))
		_, in := r.inForce(held.Logins, newest.secret, time.Now().Add(after))
		if got := fmt.Sprint(linked, in); got != want {
			t.Errorf("after %v the link and the login are %s, want %s", after, got, want)
		}
	}
	if _, ok := r.find(link); ok {
		t.Error("a link serves as a cookie")
	}
	if _, _, err := r.redeem(t.Context(), newest.secret); err == nil {
		t.Error("a cookie serves as a link")
	}
	if _, failure := r.registry.Call(t.Context(), registry.Request{Op: "console.link", Caller: newest.visitor().Principal}); failure == nil {
		t.Error("a login made a link")
	}
}

func TestStreamsEndWithTheirLogin(t *testing.T) {
	r := newRig(t, logtest.Open(t))
	bound := func(l *login) context.Context {
		ctx, cancel := r.bind(t.Context(), l)
		t.Cleanup(cancel)
		return ctx
	}
	p := r.holder("oncall")
	first := r.logIn(p)
	one, other := bound(first), bound(r.logIn(p))
	facetest.Must(t, r.end(t.Context(), first))
	if one.Err() == nil || other.Err() != nil || bound(first).Err() == nil {
		t.Fatalf("after a logout: its stream %v, another's %v", one.Err(), other.Err())
	}
	r.call(admin, "tokens.rotate", `{"name":"oncall"}`)
	facetest.Receive(t, other.Done())
	// A call that was let in just before the rotation gains nothing.
	if _, _, err := r.redeem(t.Context(), r.mint(p)); err == nil {
		t.Error("a link outlived the secret that asked for it")
	}
}
