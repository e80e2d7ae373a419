package login

import (
	"slices"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
)

const (
	linkLife  = 10 * time.Minute
	loginLife = 7 * 24 * time.Hour
	// maxGrants bounds one token's unused links, and its logins. The oldest goes first.
	maxGrants = 16
)

// grant is a link or a login.
type grant struct {
	Hash string `json:"hash"`
	// Credential is the hash of the token's secret, which the grant does not outlive.
	Credential string `json:"credential"`
	// Level is the most that it allows.
	Level     access.Level `json:"level"`
	ExpiresAt time.Time    `json:"expiresAt"`
	// Page is where a link leads, if it says.
	Page string `json:"page,omitzero"`
}

// grants are replaced and never changed, so that summaries can share them.
type grants []grant

func (gs grants) find(hash string, now time.Time) (grant, bool) {
	i := slices.IndexFunc(gs, func(g grant) bool { return g.Hash == hash && now.Before(g.ExpiresAt) })
	if i < 0 {
		return grant{}, false
	}
	return gs[i], true
}

func (gs grants) without(hash string, now time.Time) grants {
	return slices.DeleteFunc(slices.Clone(gs), func(g grant) bool { return g.Hash == hash || !now.Before(g.ExpiresAt) })
}

func (gs grants) with(g grant, now time.Time) grants {
	gs = append(gs.without(g.Hash, now), g)
	return gs[max(0, len(gs)-maxGrants):]
}

// ledger is one token's links and logins. It is its own summary, so a page reads no history.
type ledger struct {
	Links  grants `json:"links,omitzero"`
	Logins grants `json:"logins,omitzero"`
}

type linkMade struct {
	Link grant `json:"link"`
}

type started struct {
	Link  string `json:"link"`
	Login grant  `json:"login"`
}

type ended struct {
	Hash string `json:"hash"`
}

func (*linkMade) EventType() string { return "login.link-made" }
func (*started) EventType() string  { return "login.started" }
func (*ended) EventType() string    { return "login.ended" }

var kind = aggregate.Kind[*ledger]{
	Name: "login", Indexed: true, CacheBytes: 256 << 10,
	New: func(string) *ledger { return new(ledger) },
	Catalog: event.Closed(
		event.Define[linkMade]("A token's holder asked for a link.", event.Human),
		event.Define[started]("A browser used a link up, and is logged in.", event.Human),
		event.Define[ended]("A browser logged out.", event.Human),
		event.Define[cleared]("A restore ended every login and link.", event.System),
	),
}

func (l *ledger) Apply(e event.Event) {
	switch p := e.Payload.(type) {
	case *linkMade:
		l.Links = l.Links.with(p.Link, e.TS)
	case *started:
		l.Links, l.Logins = l.Links.without(p.Link, e.TS), l.Logins.with(p.Login, e.TS)
	case *cleared:
		*l = ledger{}
	case *ended:
		l.Logins = l.Logins.without(p.Hash, e.TS)
	}
}

func (l *ledger) Summary() ledger { return *l }
func (l *ledger) Size() int       { return 64 + 320*(len(l.Links)+len(l.Logins)) }
