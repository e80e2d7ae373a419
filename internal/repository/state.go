// Package repository keeps what operators have decided about a whole repository:
// whether it takes new work, and whether green builds merge by themselves.
package repository

import (
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/approvals"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

// Setting names one switch.
type Setting string

// The switches of repository.settings.
const (
	Intake           Setting = "intake"
	AutoMergeDefault Setting = "auto-merge-default"
)

// SettingChanged sets one switch.
type SettingChanged struct {
	Repo    string  `json:"repo"`
	Setting Setting `json:"setting"`
	Enabled bool    `json:"enabled"`
}

// Paused holds the queue and turns intake off.
type Paused struct {
	Repo string `json:"repo"`
}

// Resumed undoes Paused.
type Resumed Paused

// DispatchFailed says why a ready ticket did not become a build.
type DispatchFailed struct {
	Repo   string `json:"repo"`
	Ticket string `json:"ticket,omitzero"`
	Error  string `json:"error"`
}

func (*SettingChanged) EventType() string { return "repository.setting-changed" }
func (*Paused) EventType() string         { return "repository.paused" }
func (*Resumed) EventType() string        { return "repository.resumed" }
func (*DispatchFailed) EventType() string { return "dispatch.failed" }

// Catalog lists a repository's events.
var Catalog = event.Closed(
	event.Define[SettingChanged]("Intake or the auto-merge default was set.", event.Human, event.Agent),
	event.Define[Paused]("The queue is held, and intake is off.", event.Human, event.Agent),
	event.Define[Resumed]("The queue moves again, and intake is on.", event.Human, event.Agent),
	event.Define[DispatchFailed]("A ready ticket could not become a build.", event.System),
)

// Settings are the switches as they stand.
type Settings struct {
	Intake           bool `json:"intake"`
	Paused           bool `json:"paused"`
	AutoMergeDefault bool `json:"autoMergeDefault"`
}

var defaults = Settings{Intake: true}

// Summary is stored with each commit.
type Summary struct {
	Repo string `json:"repo"`
	Settings
}

type state struct {
	summary Summary
	// The events by which a person turned intake off, or paused; 0 once that is undone.
	closedByPerson, pausedByPerson int64
	// failures has the latest error of each ticket, until a switch is touched.
	failures    map[string]string
	lastFailure *DispatchFailed
}

func newState(string) *state {
	return &state{summary: Summary{Settings: defaults}, failures: map[string]string{}}
}

func (s *state) Summary() Summary { return s.summary }
func (s *state) Size() int        { return 256 + 512*len(s.failures) }

// Brief is the repository's state for a wake.
func (s *state) Brief() jsontext.Value {
	data, _ := json.Marshal(s.summary.Settings) // booleans cannot fail
	return data
}

func (s *state) Apply(e event.Event) {
	m := &s.summary
	// hold notes who is holding a switch off. An agent that repeats a person's stop does not take it over.
	hold := func(byPerson *int64, held bool) {
		if !held {
			*byPerson = 0
			clear(s.failures)
		} else if e.Actor.Kind == event.Human {
			*byPerson = e.Seq
		}
	}
	pause := func(repo string, paused bool) {
		m.Repo, m.Paused, m.Intake = repo, paused, !paused
		hold(&s.pausedByPerson, paused)
		hold(&s.closedByPerson, paused)
	}
	switch p := e.Payload.(type) {
	case *SettingChanged:
		if m.Repo = p.Repo; p.Setting == AutoMergeDefault {
			m.AutoMergeDefault = p.Enabled
		} else {
			m.Intake = p.Enabled
			hold(&s.closedByPerson, !p.Enabled)
		}
	case *Paused:
		pause(p.Repo, true)
	case *Resumed:
		pause(p.Repo, false)
	case *DispatchFailed:
		m.Repo, s.failures[p.Ticket], s.lastFailure = p.Repo, p.Error, p
	}
}

var summaries = map[Setting]map[bool]string{
	Intake:           {true: "Turn intake on, so that ready tickets are built.", false: "Turn intake off, so that no more tickets are claimed."},
	AutoMergeDefault: {true: "Let new builds merge by themselves once they are green.", false: "Make new builds wait for consent before they merge."},
}

// set plans one switch. A nil enabled toggles it.
func (s *state) set(repo string, setting Setting, enabled *bool, by event.Actor) (event.Plan, error) {
	now, ok := map[Setting]bool{Intake: s.summary.Intake, AutoMergeDefault: s.summary.AutoMergeDefault}[setting]
	if !ok {
		return event.Plan{}, fault.Invalid("setting: there is no setting %q", setting)
	}
	to := !now
	if enabled != nil {
		to = *enabled
	}
	plan := event.Plan{Events: []event.Payload{&SettingChanged{repo, setting, to}}}
	plan.Preview.Summary, plan.Basis = summaries[setting][to], strconv.FormatBool(to)
	plan.Preview.Changes = []event.Change{{Field: string(setting), Before: onOff(now), After: onOff(to)}}
	switch {
	case to && setting == AutoMergeDefault:
		plan.Effects = []string{"builds.control:auto-merge-on"}
	case to:
		undoes(&plan, by, "Intake was turned off by", s.closedByPerson)
	}
	return plan, nil
}

// undoes holds an agent that would undo a person's stop, and ties consent to that very stop.
func undoes(plan *event.Plan, by event.Actor, what string, stop int64) {
	if stop != 0 && by.Kind == event.Agent {
		plan.Effects = append(plan.Effects, approvals.Override)
		plan.Basis = event.BasisOf(plan.Basis, strconv.FormatInt(stop, 10))
		plan.Preview.Show(what, "a person")
	}
}

func onOff(on bool) string { return map[bool]string{true: "on", false: "off"}[on] }
