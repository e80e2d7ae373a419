package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/projection"
	"orchestrator/internal/retention"
	"orchestrator/internal/session"
	"orchestrator/internal/turn"
)

// The kinds of Problem.
const (
	BadFile    = "file"
	Halted     = "halted"
	BadSummary = "summary"
	BadBlob    = "blob"
	Missing    = "missing"
)

// Problem is one thing that is wrong with the store.
type Problem struct {
	Kind      string `json:"kind"`
	Aggregate string `json:"aggregate,omitzero"`
	Position  uint64 `json:"position,omitzero"`
	Detail    string `json:"detail"`

	name eventlog.Name
	blob string
	gap  bool
}

// Gap reports whether an aggregate halts because something of it is lost, as against unreadable.
func (p Problem) Gap() bool { return p.gap }

// Report is the outcome of a verification.
type Report struct {
	Commits    uint64 `json:"commits"`
	Aggregates int    `json:"aggregates"`
	Blobs      int    `json:"blobs"`
	// Each position with no commit is counted in one of these three.
	Purged      uint64    `json:"purged"`
	Accepted    uint64    `json:"accepted"`
	Unexplained uint64    `json:"unexplained"`
	Problems    []Problem `json:"problems"`
	// Torn describes the latest write that a crash tore before it was acknowledged.
	Torn string `json:"torn,omitzero"`
}

// Progress says how far a stage of a verification has come.
type Progress struct {
	Stage string `json:"stage"`
	Done  uint64 `json:"done"`
	Total uint64 `json:"total"`
}

// Verifier reads a whole store. It is safe to use while the store is written.
type Verifier struct {
	// Store is the directory of an embedded store, or "".
	Store string
	// FoldBytes bounds the folds held at one time. Those that do not fit wait for another pass over the log.
	FoldBytes int

	set    *aggregate.Set
	losses *aggregate.Store[*losses, aggregate.None]
}

// New returns a verifier of the kinds that a set has, or will have once it is loaded.
func New(set *aggregate.Set) *Verifier {
	return &Verifier{FoldBytes: 128 << 20, set: set, losses: aggregate.New[*losses, aggregate.None](set, lossKind)}
}

// ReportOf makes a report of Damage, and returns any other error as it is.
func ReportOf(err error) (r Report, _ error) {
	found, ok := errors.AsType[Damage](err)
	if !ok {
		return r, err
	}
	for _, detail := range found {
		r.Problems = append(r.Problems, Problem{Kind: BadFile, Detail: detail})
	}
	return r, nil
}

// Run verifies all that the store holds when it is called.
func (v *Verifier) Run(ctx context.Context, progress func(Progress)) (Report, error) {
	for range 3 {
		before, err := v.set.Log.Census(ctx)
		if err != nil {
			return Report{}, err
		}
		r := &run{Verifier: v, progress: progress, end: before[eventlog.LogStream].Last,
			purges: map[string]uint64{}, due: map[eventlog.Name]uint64{}, prompts: map[eventlog.Blob]bool{}}
		if err := r.all(ctx); err != nil || len(r.Problems) == 0 {
			return r.Report, err
		}
		// What was purged or expired during the run looks like damage.
		after, err := v.set.Log.Census(ctx)
		if err != nil || maps.EqualFunc(before, after, func(a, b eventlog.Census) bool { return a.Vacant() == b.Vacant() }) {
			return r.Report, err
		}
	}
	return Report{}, fault.Refused("the store was purged again and again while it was verified; try later")
}

type run struct {
	*Verifier
	Report
	progress func(Progress)
	end      uint64
	// due has the last position of each aggregate that is yet to be folded.
	due     map[eventlog.Name]uint64
	prompts map[eventlog.Blob]bool
	// purges has the position of the latest purge of each session id.
	purges map[string]uint64
	// purgeable and forgiven are what the log's own records explain.
	purgeable, forgiven uint64
	forgivenBlobs       []string
	firstVacant         uint64
}

func (r *run) all(ctx context.Context) (err error) {
	if r.Store != "" {
		if r.Report, err = ReportOf(Scrub(ctx, r.Store)); err != nil {
			return err
		}
		torn, _ := os.ReadFile(tornFile(r.Store)) // as a rule there is none
		r.Torn = string(torn)
	}
	err = r.pass(ctx, "reading", func(rec eventlog.Record) error {
		if r.Commits++; r.firstVacant == 0 && rec.Pos > r.Commits {
			r.firstVacant = r.Commits
		}
		if r.due[rec.Name] = rec.Pos; rec.Name.Kind == projection.PurgeKind {
			r.purges[rec.Name.ID] = rec.Pos
		}
		return nil
	})
	for r.Aggregates = len(r.due); err == nil && len(r.due) > 0; {
		err = r.fold(ctx)
	}
	if err == nil {
		err = r.checkBlobs(ctx, turn.PromptOwner, slices.Collect(maps.Keys(r.prompts)))
	}
	r.account()
	return err
}

func (r *run) pass(ctx context.Context, stage string, visit func(eventlog.Record) error) error {
	n := 0
	for rec, err := range r.set.Log.ReadAll(ctx, 0) {
		if err != nil || rec.Pos > r.end {
			return err
		}
		if err := visit(rec); err != nil {
			return err
		}
		if n++; n%4096 == 0 {
			r.progress(Progress{stage, rec.Pos, r.end})
		}
	}
	return nil
}

// fold makes one pass, in the log's order, and holds each fold from its first commit to its last.
func (r *run) fold(ctx context.Context) error {
	open, later, held := map[eventlog.Name]aggregate.Check{}, map[eventlog.Name]uint64{}, 0
	err := r.pass(ctx, "folding", func(rec eventlog.Record) error {
		last, due := r.due[rec.Name]
		if !due {
			return nil
		}
		check := open[rec.Name]
		if check == nil {
			check = r.set.Check(rec.Name)
		} else {
			held -= check.Size()
		}
		delete(open, rec.Name)
		events, err := check.Step(ctx, rec)
		switch {
		case fault.HasCode(err, fault.CodeDamaged):
			detail, _, _ := strings.Cut(err.Error(), "; restore")
			_, unreadable := errors.AsType[aggregate.Unreadable](err)
			// What a purge has left is no loss, and a sound session may have taken its id since.
			leftover := rec.Name.Kind == "session" && rec.Pos < r.purges[rec.Name.ID]
			r.problem(Halted, rec.Name, rec.Pos, detail).gap = !unreadable && !leftover
			err = nil
		case err != nil:
		case rec.Pos == last:
			r.note(events)
			if field := check.Mismatch(); field != "" {
				r.problem(BadSummary, rec.Name, rec.Pos, fmt.Sprintf("the summary of %s differs from its events in %s", rec.Name, field))
			}
			err = r.checkBlobs(ctx, rec.Name, check.Blobs())
		case held > 0 && held+check.Size() > r.FoldBytes && !explains(rec.Name.Kind):
			later[rec.Name] = last
		default:
			r.note(events)
			open[rec.Name], held = check, held+check.Size()
			return nil
		}
		delete(r.due, rec.Name)
		return err
	})
	r.due = later
	return err
}

// explains picks the kinds whose events note adds up, and which must therefore be folded only once.
func explains(kind string) bool { return kind == projection.PurgeKind || kind == lossKind.Name }

func (r *run) note(events []event.Event) {
	for _, e := range events {
		switch p := e.Payload.(type) {
		case *session.TurnStarted:
			r.prompts[p.Skill], r.prompts[p.Tools] = true, true
		case *retention.Purged:
			if r.purgeable += p.Commits; p.Commits == 0 { // an earlier release counted only the events
				r.purgeable += uint64(p.Events)
			}
		case *Accepted:
			r.forgiven, r.forgivenBlobs = r.forgiven+p.Commits, append(r.forgivenBlobs, p.Blobs...)
		}
	}
}

func (r *run) checkBlobs(ctx context.Context, owner eventlog.Name, blobs []eventlog.Blob) error {
	seen := map[eventlog.Blob]bool{}
	for _, b := range blobs {
		if b.Size == 0 || seen[b] {
			continue
		}
		seen[b] = true
		r.Blobs++
		if err := r.set.Log.CheckBlob(ctx, owner, b); fault.HasCode(err, fault.CodeDamaged) {
			r.problem(BadBlob, owner, 0, err.Error()).blob = owner.String() + "/" + b.Hash
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) problem(kind string, name eventlog.Name, pos uint64, detail string) *Problem {
	r.Problems = append(r.Problems, Problem{Kind: kind, Aggregate: name.String(), Position: pos, Detail: detail, name: name})
	return &r.Problems[len(r.Problems)-1]
}

// account holds what is missing against the purges and the accepted losses.
func (r *run) account() {
	r.Problems = slices.DeleteFunc(r.Problems, func(p Problem) bool { return p.Kind == BadBlob && slices.Contains(r.forgivenBlobs, p.blob) })
	vacant := r.end - r.Commits
	r.Accepted = min(vacant, r.forgiven)
	r.Purged = min(vacant-r.Accepted, r.purgeable)
	if r.Unexplained = vacant - r.Accepted - r.Purged; r.Unexplained > 0 {
		if r.firstVacant == 0 {
			r.firstVacant = r.Commits + 1
		}
		r.Problems = append(r.Problems, Problem{Kind: Missing,
			Detail: fmt.Sprintf("%d commits are missing that no purge explains; the first vacant position is %d", r.Unexplained, r.firstVacant)})
	}
}
