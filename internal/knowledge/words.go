package knowledge

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/blevesearch/bleve/v2/analysis"
	"github.com/blevesearch/bleve/v2/analysis/lang/en"
	"github.com/blevesearch/bleve/v2/analysis/token/camelcase"
	"github.com/blevesearch/bleve/v2/analysis/token/lowercase"
	"github.com/blevesearch/bleve/v2/analysis/token/stop"
	segmenter "github.com/blevesearch/bleve/v2/analysis/tokenizer/unicode"
	"golang.org/x/text/unicode/norm"
)

// maxWord keeps encoded data out of the index.
const maxWord = 100

// english turns text into stems. Identifiers count by their parts too, so "checkout" finds pkg.TestCheckout_retry.
var english = sync.OnceValue(func() analysis.Analyzer {
	common := analysis.NewTokenMap()
	_ = common.LoadBytes(en.EnglishStopWords) // it reads from memory
	return &analysis.DefaultAnalyzer{
		CharFilters: []analysis.CharFilter{separators{}},
		Tokenizer:   segmenter.NewUnicodeTokenizer(),
		TokenFilters: []analysis.TokenFilter{identifiers{}, en.NewPossessiveFilter(), lowercase.NewLowerCaseFilter(),
			stop.NewStopTokensFilter(common), en.NewEnglishStemmerFilter()},
	}
})

// separators splits what Unicode's rules keep as one word.
type separators struct{}

func (separators) Filter(b []byte) []byte {
	return bytes.Map(func(r rune) rune {
		if strings.ContainsRune("._:", r) {
			return ' '
		}
		return r
	}, norm.NFKC.Bytes(b))
}

// identifiers adds the parts of a word in camel case, and keeps the word.
type identifiers struct{}

func (identifiers) Filter(words analysis.TokenStream) analysis.TokenStream {
	words = slices.DeleteFunc(words, func(w *analysis.Token) bool { return len(w.Term) > maxWord })
	var mixed analysis.TokenStream
	for _, w := range words {
		if bytes.LastIndexFunc(w.Term, unicode.IsUpper) > 0 && bytes.ContainsFunc(w.Term, unicode.IsLower) {
			mixed = append(mixed, w)
		}
	}
	return append(words, camelcase.NewCamelCaseFilter().Filter(mixed)...)
}

// stems returns each stem of a query once.
func stems(query string) (all []string) {
	for _, w := range english().Analyze([]byte(query)) {
		all = append(all, string(w.Term))
	}
	slices.Sort(all)
	return slices.Compact(all)
}
