package fingerprint

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

// runners reads the failing tests in the output of the test runners it knows.
type runners struct {
	tests testSet
	// Go names a package after its tests, which wait here, one to a line.
	goTests []byte
	// Go packages that failed with no failing test. Alone they are better told
	// by their error line, but beside a flaky test they must change the key.
	goBroken  testSet
	goNamed   bool // go test -json has named a test since the last package
	goTimeout bool // inside the list of tests that were running at a timeout
	jestFile  []byte
	unquoted  []byte
}

// read takes one trimmed line, and returns the text in it that could be an error.
func (r *runners) read(line []byte) []byte {
	if r.goTimeout {
		if r.goTimeout = has(line, "Test") && ends(line, "s)"); r.goTimeout {
			r.goTest(line)
			return nil
		}
	}
	switch {
	case has(line, "--- FAIL: "):
		r.goTest(line[len("--- FAIL: "):])
	case string(line) == "running tests:":
		r.goTimeout = true
	case has(line, `{"Time":`), has(line, `{"Action":`), has(line, `{"ImportPath":`):
		return r.goEvent(line)
	case has(line, "FAIL\t"), has(line, "FAIL "):
		r.failedUnit(line)
	case has(line, "● "):
		r.jest(line[len("● "):])
	case has(line, "Test Suites: "):
		r.jestFile = r.jestFile[:0]
	case has(line, "FAILED "), has(line, "ERROR "):
		r.pytest(after(line, " "))
	case has(line, "test ") && ends(line, " ... FAILED"):
		r.cargo(line[len("test ") : len(line)-len(" ... FAILED")])
	case has(line, "---- ") && ends(line, " stdout ----") && len(line) > len("----  stdout ----"):
		r.cargo(line[len("---- ") : len(line)-len(" stdout ----")])
	case ends(line, "<<< FAILURE!"), ends(line, "<<< ERROR!"):
		r.maven(line)
	case ends(line, " FAILED") && line[0] != '>' && contains(line, " > "):
		r.tests.add("gradle", nil, "", line[:len(line)-len(" FAILED")])
	}
	return line
}

func (r *runners) goTest(rest []byte) {
	if name := before(rest, " "); len(name) > 0 {
		r.goTests = append(append(r.goTests, name...), '\n')
	}
}

func (r *runners) goPackage(name []byte) {
	for test := range bytes.Lines(r.goTests) {
		r.tests.add("go", name, ".", test[:len(test)-1])
	}
	r.goTests = r.goTests[:0]
}

// failedUnit reads "FAIL", which ends a Go package and starts a Jest file.
func (r *runners) failedUnit(line []byte) {
	rest := trim(line[len("FAIL"):])
	switch name := before(before(rest, "\t"), " "); {
	case len(r.goTests) > 0:
		r.goPackage(name)
	case line[len("FAIL")] == '\t':
		r.goBroken.add("go", nil, "", name)
	default:
		r.jestFile = append(r.jestFile[:0], bytes.TrimPrefix(before(rest, " ("), []byte("./"))...)
	}
}

// goEvent reads a line of go test -json.
func (r *runners) goEvent(line []byte) []byte {
	action := after(line, `"Action":"`)
	if has(action, `fail"`) {
		pkg, name := before(after(action, `"Package":"`), `"`), before(after(action, `"Test":"`), `",`)
		if len(name) == 0 && !r.goNamed {
			r.goBroken.add("go", nil, "", pkg)
		}
		r.goNamed = len(name) > 0
		r.tests.add("go", pkg, ".", bytes.TrimSuffix(name, []byte(`"}`)))
		return nil
	}
	if !r.tests.empty() {
		return nil
	}
	// A line that was cut gives what came before the cut.
	r.unquoted, _ = jsontext.AppendUnquote(r.unquoted[:0], before(bytes.TrimSuffix(after(action, `"Output":`), []byte("}")), `,"OutputType"`))
	return trim(r.unquoted)
}

func (r *runners) jest(title []byte) {
	if len(r.jestFile) > 0 && string(title) != "Console" && !has(title, "Cannot log after") {
		r.tests.add("jest", r.jestFile, " › ", title)
	}
}

// pytest reads "path.py::test[parameters] - message" from the short summary.
func (r *runners) pytest(rest []byte) {
	id := before(rest, " ")
	if !ends(id, ".py") && !contains(id, ".py::") {
		return
	}
	if bytes.IndexByte(id, '[') >= 0 {
		if id = rest; contains(rest, "] - ") {
			id = rest[:len(before(rest, "] - "))+1]
		}
	}
	r.tests.add("pytest", nil, "", id)
}

func (r *runners) cargo(name []byte) {
	// A doc test is named by its line, which moves.
	name = before(before(name, " (line "), " - should panic")
	r.tests.add("cargo", nil, "", name)
}

// maven reads Surefire's "class.method -- Time elapsed" and the older "method(class)  Time elapsed".
func (r *runners) maven(line []byte) {
	name, _, ok := bytes.Cut(bytes.TrimPrefix(line, []byte("[ERROR] ")), []byte(" Time elapsed"))
	if !ok || has(name, "Tests run:") {
		return
	}
	name = trim(bytes.TrimSuffix(name, []byte(" --")))
	var class []byte
	if i := bytes.LastIndexByte(name, '('); i > 0 && ends(name, ")") && !contains(before(name[:i], "["), ".") && contains(name[i:], ".") {
		class, name = name[i+1:len(name)-1], name[:i]
	}
	r.tests.add("maven", class, ".", name)
}

func (r *runners) finish() {
	r.goPackage(nil)
	if r.tests.empty() {
		return
	}
	r.goBroken.trim()
	for _, pkg := range r.goBroken.byHash {
		r.tests.add("go", nil, "", []byte(pkg.name+" (package)"))
	}
}
