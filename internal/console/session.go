package console

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/fault"
	"orchestrator/internal/session"
	"orchestrator/internal/sessions"
	"orchestrator/internal/text"
)

const (
	sessionsPerPage = 50
	eventsPerPage   = 120
	// requestBytes is how much of a model request its page shows.
	requestBytes = 256 << 10
)

func (c *console) sessionRoutes() {
	c.route("GET /sessions", sessionList)
	c.route("POST /sessions", startSession)
	c.route("GET /sessions/{id}", sessionPage)
	c.route("GET /sessions/{id}/stream", sessionStream)
	c.route("GET /sessions/{id}/events/{seq}", sessionEvent)
	c.route("GET /sessions/{id}/steps/{seq}/request", stepRequest)
	c.route("POST /sessions/{id}/steps/{seq}/fork", forkSession)
	c.route("POST /sessions/{id}/post", func(v *visit) error { return v.steer("sessions.post", args{"text": verbatim(v.field("text"))}) })
	c.route("POST /sessions/{id}/cancel", func(v *visit) error { return v.steer("sessions.cancel", args{}) })
	c.route("POST /sessions/{id}/resume", func(v *visit) error { return v.steer("sessions.resume", args{}) })
}

func sessionPath(id string) string { return "/sessions/" + url.PathEscape(id) }

func sessionList(v *visit) error {
	repo := v.repoFilter()
	if v.Failure != nil { // the repository is then the form's, and may be what was wrong with it
		repo = ""
	}
	list, err := call[sessions.List](v, "sessions.list", args{"repo": repo, "status": v.Query("status"), "cursor": v.Query("cursor"), "limit": sessionsPerPage})
	if err != nil {
		return err
	}
	return v.page("sessions", "Sessions", struct {
		sessions.List
		Repo, Suggested string
		Repos           []string
		Statuses        []session.Status
	}{list, repo, cmp.Or(repo, cmp.Or(v.repos()...)), v.repos(), []session.Status{session.Running, session.Suspended, session.Idle, session.StatusArchived}})
}

func startSession(v *visit) error {
	s, err := write[session.View](v, "sessions.create", args{"repo": v.chosen(), "title": strings.TrimSpace(v.field("title"))})
	if err != nil {
		return v.retry(err, sessionList)
	}
	return v.redirect(sessionPath(s.ID))
}

// sessionState is what a session's page shows besides its transcript.
type sessionState struct {
	session.View
	Held                       []approvalCard
	CanPost, CanStop, CanRetry bool
}

func (v *visit) stateOf(s session.View) sessionState {
	steers := v.Can("sessions.post") && v.Principal.Level.Covers(s.Access) && s.Status != session.StatusArchived
	failed := s.Status == session.Idle && s.LastFailure != nil
	return sessionState{View: s, Held: v.approvalCards(s.PendingApprovals, sessionPath(s.ID)), CanPost: steers,
		CanStop:  steers && (s.Status != session.Idle || failed && !s.LastFailure.RetryAt.IsZero()),
		CanRetry: steers && (failed || s.Held || s.Suspension != nil && s.Suspension.Cause == session.Budget)}
}

// sessionPage shows the end of a transcript, or with ?through= the part that leads up to an event.
func sessionPage(v *visit) error {
	s, err := call[session.View](v, "sessions.get", args{"session": v.r.PathValue("id")})
	if err != nil {
		return err
	}
	last, through := s.Seq, v.Query("through")
	if through != "" {
		seq, err := parseSeq(through)
		if err != nil {
			return err
		}
		last = min(last, seq)
	}
	first := max(last-eventsPerPage, 0) + 1
	entries, err := v.transcript(s, first, last)
	if err != nil {
		return err
	}
	return v.page("session", cmp.Or(s.Title, s.ID), struct {
		State         sessionState
		Entries       []*transcriptEntry
		Earlier, Last int64
		Latest        bool
	}{v.stateOf(s), entries, first - 1, last, through == ""})
}

func (v *visit) transcript(s session.View, first, last int64) ([]*transcriptEntry, error) {
	var entries []*transcriptEntry
	for cursor := first - 1; cursor < last; { // large events make for short pages
		page, err := peek[sessions.Events](v, "sessions.events", args{"session": s.ID, "cursor": cursor, "limit": last - cursor})
		if err != nil {
			return nil, err
		} else if len(page.Events) == 0 {
			return nil, fault.Missing("session %s has no event %d", s.ID, cursor+1)
		}
		for _, stored := range page.Events {
			entry, err := entryOf(s, stored)
			if err != nil {
				return nil, err
			}
			entries = append(entries, entry)
		}
		cursor = page.Cursor
	}
	return joinResults(entries), nil
}

func parseSeq(s string) (int64, error) {
	seq, err := strconv.ParseInt(s, 10, 53)
	if err != nil || seq < 1 {
		return 0, fault.Invalid("an event's number is a whole number from 1 up, not %.20q", s)
	}
	return seq, nil
}

func (v *visit) steer(op string, in args) error {
	id := v.r.PathValue("id")
	in["session"] = id
	return v.submit(op, in, sessionPath(id)+"#end", sessionPage)
}

func forkSession(v *visit) error {
	seq, err := parseSeq(v.r.PathValue("seq"))
	if err != nil {
		return err
	}
	fork, err := write[session.View](v, "sessions.fork", args{"session": v.r.PathValue("id"), "seq": seq})
	if err != nil {
		return v.retry(err, sessionPage)
	}
	return v.redirect(sessionPath(fork.ID))
}

func sessionEvent(v *visit) error {
	id := v.r.PathValue("id")
	seq, err := parseSeq(v.r.PathValue("seq"))
	if err != nil {
		return err
	}
	page, err := call[sessions.Events](v, "sessions.events", args{"session": id, "cursor": seq - 1, "limit": 1})
	if err != nil {
		return err
	} else if len(page.Events) == 0 {
		return fault.Missing("session %s has no event %d", id, seq)
	}
	return v.sendPlain(indented(page.Events[0]))
}

// stepRequest shows what the model was sent, or with ?exact=true gives its very bytes.
func stepRequest(v *visit) error {
	id := v.r.PathValue("id")
	seq, err := parseSeq(v.r.PathValue("seq"))
	if err != nil {
		return err
	}
	request, err := call[sessions.Request](v, "sessions.request", args{"session": id, "seq": seq})
	if err != nil {
		return err
	} else if v.Query("exact") == "true" {
		return v.sendPlain(request.Body)
	}
	type member struct {
		Name, JSON string
		Items      int
		Cut, Open  bool
	}
	var members []member
	for name, value := range gjson.Parse(request.Body).ForEach {
		whole := indented(jsontext.Value(value.Raw))
		members = append(members, member{name.Str, text.Cut(whole, requestBytes), int(value.Get("#").Int()),
			len(whole) > requestBytes, name.Str == "messages" || name.Str == "input"})
	}
	return v.page("session-request", "Request behind event "+strconv.FormatInt(seq, 10), struct {
		Session string
		Bytes   int
		Members []member
	}{id, len(request.Body), members})
}

func (v *visit) sendPlain(body string) error {
	v.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = v.w.Write([]byte(body)) //nolint:gosec // plain text, and the guard forbids sniffing
	return nil
}
