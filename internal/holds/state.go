// Package holds keeps the work in a restored store waiting until an operator lets it go on,
// since it may have been done after the backup was taken.
package holds

import (
	"slices"
	"time"

	"orchestrator/internal/event"
)

// Part is work that belongs to no one session.
type Part string

// The parts.
const (
	Wakes         Part = "wakes"
	Builds        Part = "builds"
	Harvest       Part = "harvest"
	GitHub        Part = "github"
	Notifications Part = "notifications"
)

// Parts are all of them.
var Parts = []Part{Wakes, Builds, Harvest, GitHub, Notifications}

// What says what waits while the part is held.
func (p Part) What() string {
	return map[Part]string{
		Wakes:         "undelivered wakes from the backup, which hold each session that they reach",
		Builds:        "the runner's running and queued builds, and the dispatch of ready tickets",
		Harvest:       "harvest runs",
		GitHub:        "cancels of GitHub runs, and catching up with its runs and issues",
		Notifications: "notifications that the backup had not sent; new ones go out",
	}[p]
}

// Restored is stored before any daemon can open the store.
type Restored struct {
	BackupAt time.Time `json:"backupAt"`
	// Position is the backup's last.
	Position uint64 `json:"position"`
	Held     []Part `json:"held"`
}

// Released lets parts go on.
type Released struct {
	Parts []Part `json:"parts"`
}

func (*Restored) EventType() string { return "store.restored" }
func (*Released) EventType() string { return "store.released" }

// Catalog lists the events of restores.
var Catalog = event.Closed(
	event.Define[Restored]("The store was filled from a backup, and these parts wait for an operator.", event.System),
	event.Define[Released]("An operator let these parts go on.", event.Human),
)

// state is the latest restore, less the parts released since.
type state Restored

func (s *state) Summary() state { return *s }
func (*state) Size() int        { return 256 }

func (s *state) Apply(e event.Event) {
	switch p := e.Payload.(type) {
	case *Restored:
		*s = state(*p)
	case *Released:
		s.Held = slices.DeleteFunc(slices.Clone(s.Held), func(held Part) bool { return slices.Contains(p.Parts, held) })
	}
}
