package fingerprint

import "bytes"

// rank says how well a line explains a failure.
type rank int

const (
	nothing    rank = iota
	wrapper         // only says that something failed: "exit status 1"
	plain           // any other text
	mention         // has a word such as "failed"
	labelled        // starts as an error: "fatal: …", "ValueError: …"
	diagnostic      // a compiler's error or a panic
)

// mainLine keeps the line that best explains a failure.
type mainLine struct {
	line           []byte
	rank, previous rank
}

// offer prefers the first diagnostic, since the others follow from it. Of other
// lines it prefers the last, since a build goes on after errors that do not
// matter, but of a block of labelled lines the first.
func (m *mainLine) offer(line []byte) {
	if m.rank == diagnostic {
		return
	}
	line, marked := bytes.CutPrefix(line, []byte("##[error]"))
	r := rankOf(line)
	if marked && r != wrapper {
		r = max(r, labelled)
	}
	if r > m.rank || r == m.rank && (r != labelled || m.previous != labelled) {
		m.line, m.rank = append(m.line[:0], line...), r
	}
	if r != wrapper {
		m.previous = r
	}
}

// phrases is a list of lower-case texts, indexed by their first byte.
type phrases [256][]string

func newPhrases(list ...string) *phrases {
	var p phrases
	for _, s := range list {
		p[s[0]] = append(p[s[0]], s)
		if isLetter(s[0]) {
			p[s[0]&^0x20] = p[s[0]]
		}
	}
	return &p
}

// start reports whether b starts with one of the phrases, in any letter case.
func (p *phrases) start(b []byte) bool {
	if len(b) == 0 {
		return false
	}
next:
	for _, s := range p[b[0]] {
		if len(b) < len(s) {
			continue
		}
		for i := 1; i < len(s); i++ {
			if b[i]|0x20 != s[i]|0x20 {
				continue next
			}
		}
		return true
	}
	return false
}

var (
	wrappers = newPhrases("exit status", "exit code", "exited with", "process completed with exit", "process exited",
		"command failed with exit", "command exited", "build failed", "build failure", "failure: build", "job failed",
		"error: job failed", "error: process completed", "error: could not compile", "error: test failed", "error: aborting",
		"error: script", "error command failed", "collect2:", "ninja: build stopped", "fail\t", "finished: failure",
		"npm err! code", "npm error code", "npm err! a complete log", "npm error a complete log", "elifecycle",
		"[info] build failure", "[error] -> [help", "[error] [help", "[error] to see the full", "[error] re-run maven",
		"[error] for more information", "for more information about", "warning", "[warn", "npm warn")
	labels = newPhrases("error:", "error ", "fatal:", "fatal ", "[error] ", "[fatal] ", "npm err! ", "npm error ",
		"e: ", "exception in thread", "caused by:", "segmentation fault")
	mentions = newPhrases("error", "fail", "fatal", "exception", "cannot", "can't", "could not", "couldn't", "unable to",
		"not found", "no such", "no space", "no rule", "denied", "refused", "timed out", "timeout", "killed", "out of memory", "undefined")
)

func rankOf(line []byte) rank {
	switch {
	case wrappers.start(line), string(line) == "FAIL", string(line) == "[ERROR]",
		has(line, "make") && contains(line, ": *** ["), has(line, "make[") && contains(line, " directory "):
		return wrapper
	case has(line, "panic: "), has(line, "fatal error: "), has(line, "error["):
		return diagnostic
	case labels.start(line):
		if contains(line, ".java:[") {
			return diagnostic
		}
		return labelled
	}
	if colon := bytes.IndexByte(line, ':'); colon > 0 {
		switch head, rest := line[:colon], line[colon:]; {
		case contains(head, " "):
		case ends(head, "Error"), ends(head, "Exception"):
			return labelled
		case isDiagnostic(head, rest):
			return diagnostic
		}
	}
	// A word counts at its start, and neither inside a name nor in "0 errors".
	for i := 0; ; {
		if mentions.start(line[i:]) && !ends(line[:i], " 0 ") && string(line[:i]) != "0 " {
			return mention
		}
		for i < len(line) && line[i] != ' ' && line[i] != '=' && line[i] != '[' && line[i] != '"' {
			i++
		}
		if i++; i >= len(line) {
			return plain
		}
	}
}

// isDiagnostic recognises "file:line:column: error" and Go's form, which has no label.
func isDiagnostic(file, rest []byte) bool {
	colons, i := 0, 0
	for ; i < len(rest) && (rest[i] == ':' || isDigit(rest[i])); i++ {
		if rest[i] == ':' {
			colons++
		}
	}
	rest = rest[i:]
	if colons < 2 && !ends(file, ")") {
		return false
	}
	return has(rest, " error") || has(rest, " fatal error") || has(rest, " - error") || colons == 3 && ends(file, ".go")
}
