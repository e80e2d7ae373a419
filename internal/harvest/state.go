package harvest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/chat"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/session"
	"orchestrator/internal/text"
)

const (
	// threshold is how many unclaimed observations start a run.
	threshold = 5
	// maxClaim is the most observations in one run.
	maxClaim = 50
	// keptRuns bounds both the completed runs that are shown and the failed ones that await a retry.
	keptRuns = 20
)

// The statuses of a run.
const (
	running   = "running"
	completed = "completed"
	failed    = "failed"
)

// Run is a run as harvest.status shows it.
type Run struct {
	ID           string    `json:"id"`
	Status       string    `json:"status"`
	Error        string    `json:"error,omitzero"`
	Attempts     int       `json:"attempts"`
	Observations int       `json:"observations"`
	StartedAt    time.Time `json:"startedAt"`
	// Usage is summed over the attempts.
	Usage chat.Usage `json:"usage"`
	// Tickets are those that the run filed.
	Tickets []string `json:"tickets"`
	// Proposals have no bodies, which are in the tickets.
	Proposals []Proposal `json:"proposals"`
}

type run struct {
	Run
	claim []Observation
	// proposals never change once set; went has the ticket of each that has been filed.
	proposals []Proposal
	went      map[int]string
}

// spend leaves the cost unknown once any attempt was unpriced.
func (r *run) spend(u chat.Usage) {
	switch {
	case r.Usage == chat.Usage{}:
		r.Usage.Cost = u.Cost
	case u.Cost != nil && r.Usage.Cost != nil:
		r.Usage.Cost = new(*r.Usage.Cost + *u.Cost)
	case u != chat.Usage{}:
		r.Usage.Cost = nil
	}
	r.Usage.InputTokens += u.InputTokens
	r.Usage.OutputTokens += u.OutputTokens
	r.Usage.CachedTokens += u.CachedTokens
}

func (r *run) show() Run {
	out := r.Run
	out.Tickets, out.Proposals = slices.Clone(r.Tickets), slices.Clone(r.proposals)
	for i := range out.Proposals {
		p := &out.Proposals[i]
		p.Body, p.Cause = "", ""
		if ticket, ok := r.went[i]; ok {
			p.Ticket = ticket
		}
	}
	return out
}

// next returns the first proposal that has yet to be filed, or -1.
func (r *run) next() int {
	for i, p := range r.proposals {
		if p.Cause != "" && r.went[i] == "" {
			return i
		}
	}
	return -1
}

// Summary is stored with each commit.
type Summary struct {
	Repo       string `json:"repo"`
	GateClosed bool   `json:"gateClosed,omitzero"`
	Claimed    int    `json:"claimed,omitzero"`
	// Running names the run in progress.
	Running string `json:"running,omitzero"`
	Failed  int    `json:"failed,omitzero"`
	// FailedAt is the count of observations at the last failure, until a run completes.
	FailedAt int           `json:"failedAt,omitzero"`
	Spend    session.Spend `json:"spend,omitzero"`
}

// due reports whether a run should start by itself. After a failure only newer
// observations count, so that a backlog does not fail its way through.
func (m Summary) due(observed int) bool {
	return !m.GateClosed && m.Running == "" && m.Failed < keptRuns && observed-max(m.Claimed, m.FailedAt) >= threshold
}

// mark is how much of one build's log has been claimed.
type mark struct {
	count int
	seq   int64
}

type state struct {
	summary Summary
	marks   map[string]mark
	runs    []*run // oldest first
	started int
}

func newState(string) *state { return &state{marks: map[string]mark{}} }

func (s *state) Summary() Summary { return s.summary }
func (s *state) Size() int        { return 256 + 96*len(s.marks) + (32<<10)*len(s.runs) }

func (s *state) find(id string) *run {
	if i := slices.IndexFunc(s.runs, func(r *run) bool { return strings.EqualFold(r.ID, id) }); i >= 0 {
		return s.runs[i]
	}
	return nil
}

func (s *state) Apply(e event.Event) {
	m := &s.summary
	m.Spend.Add(spendOf(e))
	switch p := e.Payload.(type) {
	case *GateSet:
		m.Repo, m.GateClosed = p.Repo, !p.Open
	case *Started:
		m.Repo, m.Running, m.Claimed = p.Repo, p.Run, m.Claimed+len(p.Observations)
		for _, o := range p.Observations {
			s.marks[o.Build] = mark{s.marks[o.Build].count + 1, o.Seq}
		}
		s.started++
		s.runs = append(s.runs, &run{claim: p.Observations, went: map[int]string{},
			Run: Run{ID: p.Run, Status: running, Attempts: 1, Observations: len(p.Observations), StartedAt: e.TS}})
	case *Proposed:
		r := s.find(p.Run)
		r.proposals = p.Proposals
		r.spend(p.Usage)
	case *Filed:
		r := s.find(p.Run)
		if r.went[p.Proposal] = p.Ticket; p.New {
			r.Tickets = append(r.Tickets, p.Ticket)
		}
	case *Failed:
		r := s.find(p.Run)
		r.Status, r.Error = failed, p.Error
		r.spend(p.Usage)
		m.Running, m.Failed, m.FailedAt = "", m.Failed+1, p.Observed
	case *Retried:
		r := s.find(p.Run)
		r.Status, r.Error, r.Attempts = running, "", r.Attempts+1
		m.Running, m.Failed = r.ID, m.Failed-1
	case *Completed:
		r := s.find(p.Run)
		r.Status, r.claim = completed, nil
		m.Running, m.FailedAt = "", 0
		if len(s.runs)-m.Failed > keptRuns {
			oldest := slices.IndexFunc(s.runs, func(old *run) bool { return old.Status == completed && old != r })
			s.runs = slices.Delete(s.runs, oldest, oldest+1)
		}
	}
}

func (s *state) failedRuns() (ids []string) {
	for _, r := range s.runs {
		if r.Status == failed {
			ids = append(ids, r.ID)
		}
	}
	return ids
}

// Brief implements wakes.Briefer.
func (s *state) Brief() jsontext.Value {
	data, _ := json.Marshal(struct { // nothing here can fail
		GateOpen   bool     `json:"gateOpen"`
		Running    string   `json:"running,omitzero"`
		FailedRuns []string `json:"failedRuns"`
	}{!s.summary.GateClosed, s.summary.Running, s.failedRuns()})
	return data
}

func plan(p event.Payload, basis, format string, args ...any) event.Plan {
	return event.Plan{Events: []event.Payload{p}, Proposal: event.Proposal{Basis: basis, Preview: event.Preview{Summary: fmt.Sprintf(format, args...)}}}
}

func (s *state) toggle(repo string) event.Plan {
	if s.summary.GateClosed {
		return plan(&GateSet{repo, true}, "closed", "Open the harvest's gate, so that %d observations start a run.", threshold)
	}
	return plan(&GateSet{repo, false}, "open", "Close the harvest's gate, so that runs start only on request.")
}

func (s *state) idle() error {
	if s.summary.Running != "" {
		return fault.Refused("harvest run %s is in progress; wait for it to end", s.summary.Running)
	}
	return nil
}

// stillUnclaimed drops the observations that a run has claimed since they were read.
func (s *state) stillUnclaimed(read []Observation) []Observation {
	return slices.DeleteFunc(slices.Clone(read), func(o Observation) bool { return o.Seq <= s.marks[o.Build].seq })
}

func (s *state) start(repo string, read []Observation) (event.Plan, error) {
	claim := s.stillUnclaimed(read)
	retryable := strings.Join(s.failedRuns(), ", ")
	switch err := s.idle(); {
	case err != nil:
		return event.Plan{}, err
	case s.summary.Failed >= keptRuns:
		return event.Plan{}, fault.Refused("%d harvest runs have failed; first retry one by naming it in run: %s", keptRuns, retryable)
	case len(claim) == 0 && retryable != "":
		return event.Plan{}, fault.Refused("there are no unclaimed observations; to retry a failed run, name it in run: %s", retryable)
	case len(claim) == 0:
		return event.Plan{}, fault.Refused("there are no unclaimed observations to harvest")
	}
	id := "H-" + strconv.Itoa(s.started+1)
	return plan(&Started{repo, id, claim}, "", "Have the model sort the unclaimed observations (%d), and file its proposals in triage.", len(claim)), nil
}

func (s *state) retry(id string) (event.Plan, error) {
	r := s.find(id)
	switch {
	case r == nil:
		return event.Plan{}, fault.Missing("there is no harvest run %q; harvest.status lists the runs", text.Line(id, 64))
	case r.Status != failed:
		return event.Plan{}, fault.Refused("harvest run %s is %s; only a failed run can be retried", r.ID, r.Status)
	}
	p := plan(&Retried{r.ID}, strconv.Itoa(r.Attempts), "Retry harvest run %s, which failed.", r.ID)
	p.Preview.Show("Failure", r.Error)
	return p, s.idle()
}
