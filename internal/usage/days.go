package usage

import (
	"iter"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/projection"
)

// daysTable sums the calls of each UTC day by repository, task and model.
const daysTable = "days"

const day = 24 * time.Hour

// partOf returns a call as a row that is in every group that the call is.
func partOf(c *Call) Row {
	p := Row{Group: Group{Model: c.Model, Task: c.Task, Session: c.Session, Build: c.Build, Day: c.At.UTC().Format(time.DateOnly), Repo: c.Repo}}
	p.add(c)
	return p
}

func addToDay(tx projection.Tx, c *Call) error {
	p := partOf(c)
	key := []byte(strings.Join([]string{p.Day, p.Repo, p.Task, p.Model}, "\x00"))
	if row := tx.Get(daysTable, key); row != nil {
		var before Sum
		if err := json.Unmarshal(row, &before); err != nil {
			return err
		}
		p.merge(before)
	}
	row, err := json.Marshal(p.Sum)
	if err != nil {
		return err
	}
	return tx.Put(daysTable, key, row)
}

// partsFrom yields every call from a time on. If summed, whole days come as sums, with no session or build.
func partsFrom(tx projection.Tx, since time.Time, summed bool) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		midnight := since.UTC().Add(day - 1).Truncate(day)
		for key, row := range tx.From(callsTable, timeKey(since)) {
			c := callOf(key, row)
			if summed && !c.At.Before(midnight) {
				break
			} else if !yield(partOf(&c)) {
				return
			}
		}
		if !summed || midnight.Year() > 9999 { // a fifth digit would sort before every day
			return
		}
		for key, row := range tx.From(daysTable, []byte(midnight.Format(time.DateOnly))) {
			names := strings.SplitN(string(key), "\x00", 4)
			p := Row{Group: Group{Day: names[0], Repo: names[1], Task: names[2], Model: names[3]}}
			_ = json.Unmarshal(row, &p.Sum) // the row has passed its checksum
			if !yield(p) {
				return
			}
		}
	}
}
