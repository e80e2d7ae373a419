package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// kind is a sort of fault, named as the report names it.
type kind string

const (
	killDaemon   kind = "SIGKILL of a daemon"
	termDaemon   kind = "SIGTERM of a daemon"
	freezeDaemon kind = "SIGSTOP of a daemon past its lease"
	cutDaemon    kind = "Daemon cut off from the servers"
	loseAcks     kind = "Dropped acknowledgements"
	killServer   kind = "SIGKILL of a server"
	termServer   kind = "SIGTERM of a server"
	freezeServer kind = "SIGSTOP of a server past the lease"
	cutServer    kind = "Server cut off from its peers"
	fillDisk     kind = "Full disk on a server"
	rollAll      kind = "Rolling restart of all six"
)

var (
	daemonKinds = []kind{killDaemon, termDaemon, freezeDaemon, cutDaemon, loseAcks}
	serverKinds = []kind{killServer, termServer, freezeServer, cutServer, fillDisk}
	allKinds    = slices.Concat(daemonKinds, serverKinds, []kind{rollAll})
	// perWave is how many of each of the daemons' faults a wave has.
	perWave = map[kind]int{killDaemon: 7, termDaemon: 3, freezeDaemon: 1, cutDaemon: 2, loseAcks: 9}
)

const (
	// Faults come in waves, and begin within this long of their wave's start.
	waveLength = 12 * time.Second
	// Each fault of a server may cost an election of 4 to 9 s, so there are few, and they come late in a wave.
	serverFaultsPerWave = 3
	wavesPerRoll        = 10
	// pace is the time that a run may take for each fault, recovery included.
	pace = 1200 * time.Millisecond
	// pastLease is longer than a daemon's lease and its margin.
	pastLease = 4 * time.Second
)

// fault is one entry of the schedule.
type fault struct {
	kind       kind
	target     int
	at, length time.Duration
	// chance settles whatever else the kind leaves open.
	chance int
}

func (f fault) String() string { return fmt.Sprintf("%s (%d, %s)", f.kind, f.target, f.length) }

// schedule returns n faults in waves. It depends on nothing else, and a longer one starts with the shorter.
func schedule(seed uint64, n int) (waves [][]fault) {
	dice := rand.New(rand.NewPCG(seed, 0))
	var deck []kind // dealt out before it is shuffled again, so that a short run has every kind
	for round := 0; n > 0; round++ {
		var wave []fault
		add := func(k kind, from time.Duration) {
			wave = append(wave, fault{k, dice.IntN(size), between(dice, from, waveLength), lengthOf(dice, k), dice.IntN(1 << 20)})
		}
		for _, k := range daemonKinds {
			for range perWave[k] {
				add(k, 0)
			}
		}
		for range serverFaultsPerWave {
			if len(deck) == 0 {
				deck = slices.Clone(serverKinds)
				dice.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			}
			add(deck[0], waveLength/2)
			deck = deck[1:]
		}
		slices.SortStableFunc(wave, func(a, b fault) int { return cmp.Compare(a.at, b.at) })
		if round%wavesPerRoll == 1 {
			waves, n = append(waves, []fault{{kind: rollAll}}), n-1
		}
		if wave = wave[:min(n, len(wave))]; n > 0 {
			waves, n = append(waves, wave), n-len(wave)
		}
	}
	return waves
}

func lengthOf(dice *rand.Rand, k kind) time.Duration {
	switch {
	case k == cutServer && dice.IntN(2) == 0: // so that its peers elect a leader while it still takes itself for one
		return 10 * time.Second
	case k == freezeDaemon || k == freezeServer || k == cutServer:
		return between(dice, pastLease, pastLease+2*time.Second)
	case k == fillDisk || k == cutDaemon:
		return between(dice, time.Second, pastLease+time.Second)
	case k == loseAcks:
		return 0
	case dice.IntN(8) == 0: // down for long enough that others take its work
		return pastLease
	}
	return between(dice, 0, 300*time.Millisecond)
}
