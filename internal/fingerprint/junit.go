package fingerprint

import (
	"bytes"
	"encoding/xml"
	"io"
	"strings"
)

// IsJUnit reports whether a file that starts like this is a JUnit report.
// Its first kilobyte is enough.
func IsJUnit(start []byte) bool {
	d := decoder(start)
	for {
		from := d.InputOffset()
		token, err := d.RawToken()
		if err != nil { // start may end inside the root's attributes
			rest := utf8Text(start)[from:]
			return has(rest, "<testsuite ") || has(rest, "<testsuites ")
		}
		switch t := token.(type) {
		case xml.StartElement:
			return t.Name.Local == "testsuite" || t.Name.Local == "testsuites"
		case xml.CharData:
			if len(bytes.TrimSpace(t)) > 0 {
				return false
			}
		}
	}
}

func decoder(report []byte) *xml.Decoder {
	d := xml.NewDecoder(bytes.NewReader(utf8Text(report)))
	d.Strict = false
	d.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	return d
}

// readJUnit adds the failing tests of a report, as far as it can be read.
func readJUnit(report []byte, tests *testSet) {
	// Runners copy output into reports, with bytes that XML forbids.
	d := decoder(bytes.Map(func(r rune) rune {
		if r < ' ' || r == 0xfffe || r == 0xffff {
			return ' '
		}
		return r
	}, utf8Text(report)))
	var class, name string
	for {
		token, err := d.RawToken()
		if err != nil {
			return
		}
		switch t := token.(type) {
		case xml.StartElement:
			switch t.Name.Local {
			case "testcase":
				if class, name = attribute(t, "classname"), attribute(t, "name"); class == name {
					class = ""
				}
			case "failure", "error":
				tests.add("junit", []byte(class), ".", []byte(name))
			}
		case xml.EndElement:
			if t.Name.Local == "testcase" {
				name = ""
			}
		}
	}
}

func attribute(e xml.StartElement, name string) string {
	for _, a := range e.Attr {
		if a.Name.Local == name {
			return strings.TrimSpace(a.Value[:min(len(a.Value), maxLine)])
		}
	}
	return ""
}
