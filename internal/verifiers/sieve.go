package verifiers

import (
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// sieve rules out text that a pattern cannot match, at one table look-up a
// character. Package regexp takes tens of microseconds a kilobyte to do so
// unless the pattern starts with a literal.
//
// It is the pattern's automaton, loosened: assertions such as \b always hold,
// all of non-ASCII is one character, and a state past the 255th is a match.
type sieve [][utf8.RuneSelf + 1]uint8

const maybe = 255

func (s sieve) mayMatch(text string) bool {
	if len(s) == 0 {
		return true
	}
	state := uint8(0)
	for _, r := range text {
		if state = s[state][min(r, utf8.RuneSelf)]; state == maybe {
			return true
		}
	}
	return false
}

func newSieve(prog *syntax.Prog) (s sieve) {
	var states [][]rune // each is the instructions that wait for a character; runes, to serve as a map's key
	ids := map[string]uint8{}
	stateOf := func(pending []uint32) uint8 {
		waiting, matched := follow(prog, append(pending, uint32(prog.Start)))
		id, known := ids[string(waiting)]
		switch {
		case matched, !known && len(states) == maybe:
			return maybe
		case !known:
			id = uint8(len(states))
			ids[string(waiting)], states = id, append(states, waiting)
		}
		return id
	}
	if len(prog.Inst) > 4096 || stateOf(nil) == maybe {
		return nil
	}
	for i := 0; i < len(states); i++ {
		var row [utf8.RuneSelf + 1]uint8
		for r := range row {
			var next []uint32
			for _, pc := range states[i] {
				if in := &prog.Inst[pc]; accepts(in, rune(r)) {
					next = append(next, in.Out)
				}
			}
			row[r] = stateOf(next)
		}
		s = append(s, row)
	}
	return s
}

func accepts(in *syntax.Inst, r rune) bool {
	if r < utf8.RuneSelf {
		return in.MatchRune(r)
	}
	return syntax.Flags(in.Arg)&syntax.FoldCase != 0 || len(in.Rune) > 0 && slices.Max(in.Rune) >= utf8.RuneSelf
}

// follow takes every step that needs no character.
func follow(prog *syntax.Prog, pending []uint32) (waiting []rune, matched bool) {
	seen := make([]bool, len(prog.Inst))
	for i := 0; i < len(pending); i++ {
		pc := pending[i]
		if seen[pc] {
			continue
		}
		seen[pc] = true
		switch in := &prog.Inst[pc]; in.Op {
		case syntax.InstMatch:
			return nil, true
		case syntax.InstAlt, syntax.InstAltMatch:
			pending = append(pending, in.Out, in.Arg)
		case syntax.InstCapture, syntax.InstEmptyWidth, syntax.InstNop:
			pending = append(pending, in.Out)
		case syntax.InstFail:
		default:
			waiting = append(waiting, rune(pc))
		}
	}
	slices.Sort(waiting)
	return waiting, false
}
