package knowledge

import (
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"strconv"

	"github.com/blevesearch/bleve/v2/analysis"
	"github.com/blevesearch/bleve/v2/document"
	"github.com/blevesearch/bleve/v2/index/scorch"
	"github.com/blevesearch/bleve/v2/search"
	"github.com/blevesearch/bleve/v2/search/collector"
	"github.com/blevesearch/bleve/v2/search/searcher"
	bleve "github.com/blevesearch/bleve_index_api"

	"orchestrator/internal/text"
)

const (
	wordsField, kindField = "words", "kind"
	// batchSize, in passages, bounds the memory that indexing takes.
	batchSize = 500
)

// A record is one file, ticket, cause or set of notes. It is indexed again when any field differs.
type record struct {
	source, title, state, body string
	// tags are words that find it and are not shown.
	tags string
	// detail, if not zero, tells its origin which further text to read.
	detail int64
}

// Passage is one result of a search.
type Passage struct {
	Kind string `json:"kind"`
	// Source is a file's path, "notes", a ticket's id or a failure's cause.
	Source string  `json:"source"`
	Line   int     `json:"line,omitzero"`
	Title  string  `json:"title,omitzero"`
	State  string  `json:"state,omitzero"`
	Score  float64 `json:"score"`
	Text   string  `json:"text"`
}

// index is the full-text index of one repository. Its files last no longer than it does. It is not safe for concurrent use.
type index struct {
	dir    string
	masker *text.Masker
	queue  *bleve.AnalysisQueue
	engine bleve.Index
	batch  *bleve.Batch

	records  map[string]map[string]*indexed // by kind and source
	passages map[string]counted
	// words counts the words of all passages, for their mean length.
	words, lastID, round int
}

type indexed struct {
	record
	ids   []string
	round int
}

type counted struct {
	Passage
	words int
}

// openIndex uses Bleve's engine directly: its top package would link every store, query type and highlighter.
func openIndex(dir string, masker *text.Masker) (_ *index, err error) {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	x := &index{dir: dir, masker: masker, queue: bleve.NewAnalysisQueue(1), batch: bleve.NewBatch(),
		records: map[string]map[string]*indexed{}, passages: map[string]counted{}}
	// No batch waits for the disk, since nothing is read back after a crash.
	if x.engine, err = scorch.NewScorch(scorch.Name, map[string]any{"path": dir, "unsafe_batch": true}, x.queue); err == nil {
		err = x.engine.Open()
	}
	if err != nil {
		x.queue.Close()
		return nil, err
	}
	return x, nil
}

func (x *index) close() error {
	defer x.queue.Close()
	return errors.Join(x.engine.Close(), os.RemoveAll(x.dir))
}

// replace makes the index hold just these records of a kind. What it did before an error is kept.
func (x *index) replace(ctx context.Context, kind string, all []record, detail func(int64) (string, error)) error {
	if x.records[kind] == nil {
		x.records[kind] = map[string]*indexed{}
	}
	held := x.records[kind]
	x.round++
	for _, r := range all {
		if old := held[r.source]; old != nil && old.record == r {
			old.round = x.round
			continue
		}
		body := r.body
		if r.detail != 0 {
			more, err := detail(r.detail)
			if err != nil {
				return err
			}
			body += "\n" + more
		}
		x.remove(held, r.source)
		held[r.source] = &indexed{r, x.add(kind, r, body), x.round}
		if err := cmp.Or(x.flush(batchSize), ctx.Err()); err != nil {
			return err
		}
	}
	for source, old := range held {
		if old.round != x.round {
			x.remove(held, source)
		}
	}
	return nil
}

func (x *index) add(kind string, r record, body string) (ids []string) {
	source, title := x.masker.Scrub(r.source), x.masker.Scrub(r.title)
	pieces := split(x.masker.Scrub(body))
	if len(pieces) == 0 && title != "" {
		pieces = []piece{{text: title}}
	}
	// The record's own name goes with its first passage alone, or a match on it would fill the results.
	name := source + "\n" + title + "\n" + x.masker.Scrub(r.tags)
	for _, p := range pieces {
		x.lastID++
		id, words := strconv.Itoa(x.lastID), english().Analyze([]byte(name+"\n"+p.heading+"\n"+p.text))
		doc := document.NewDocument(id)
		doc.AddField(document.NewTextFieldCustom(wordsField, nil, nil, bleve.IndexField, analysed(words)))
		doc.AddField(document.NewTextFieldWithIndexingOptions(kindField, nil, []byte(kind), bleve.IndexField))
		x.batch.Update(doc)
		shown := Passage{Kind: kind, Source: source, Title: cmp.Or(title, p.heading), State: r.state, Text: p.text}
		if kind == kindDoc {
			shown.Line = p.line
		}
		x.passages[id], x.words = counted{shown, len(words)}, x.words+len(words)
		ids, name = append(ids, id), ""
	}
	return ids
}

// analysed hands the engine words that have been counted already.
type analysed analysis.TokenStream

func (a analysed) Analyze([]byte) analysis.TokenStream { return analysis.TokenStream(a) }

func (x *index) remove(held map[string]*indexed, source string) {
	if old := held[source]; old != nil {
		for _, id := range old.ids {
			x.batch.Delete(id)
			x.words -= x.passages[id].words
			delete(x.passages, id)
		}
		delete(held, source)
	}
}

// flush applies the waiting changes, if there are at least so many.
func (x *index) flush(least int) error {
	if len(x.batch.IndexOps) < least {
		return nil
	}
	if err := x.engine.Batch(x.batch); err != nil {
		return err
	}
	x.batch = bleve.NewBatch()
	return nil
}

// search ranks the passages that have any of the stems, by BM25 and by how many they have. An empty kind is any.
func (x *index) search(ctx context.Context, stems []string, kind string, limit int) (found []Passage, _ error) {
	if err := x.flush(1); err != nil || len(stems) == 0 || x.words == 0 {
		return nil, err
	}
	reader, err := x.engine.Reader()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	ctx = context.WithValue(ctx, search.GetScoringModelCallbackKey, search.GetScoringModelCallbackFn(func() string { return bleve.BM25Scoring }))
	ctx = context.WithValue(ctx, search.BM25StatsKey, &search.BM25Stats{
		DocCount: float64(len(x.passages)), FieldCardinality: map[string]int{wordsField: x.words, kindField: len(x.passages)}})
	query, err := anyOf(ctx, reader, stems, kind)
	if err != nil {
		return nil, err
	}
	defer query.Close()
	top := collector.NewTopNCollector(limit, 0, search.SortOrder{&search.SortScore{Desc: true}})
	if err := top.Collect(ctx, query, reader); err != nil {
		return nil, err
	}
	for _, hit := range top.Results() {
		p := x.passages[hit.ID].Passage
		p.Score = math.Round(1000*hit.Score/top.MaxScore()) / 1000
		found = append(found, p)
	}
	return found, nil
}

func anyOf(ctx context.Context, reader bleve.IndexReader, stems []string, kind string) (_ search.Searcher, err error) {
	var plain search.SearcherOptions
	terms := make([]search.Searcher, len(stems))
	for i, stem := range stems {
		if terms[i], err = searcher.NewTermSearcher(ctx, reader, stem, wordsField, 1, plain); err != nil {
			return nil, err
		}
	}
	words, err := searcher.NewDisjunctionSearcher(ctx, reader, terms, 1, plain)
	if err != nil || kind == "" {
		return words, err
	}
	only, err := searcher.NewTermSearcher(ctx, reader, kind, kindField, 0, plain)
	if err != nil {
		return nil, err
	}
	return searcher.NewConjunctionSearcher(ctx, reader, []search.Searcher{words, only}, plain)
}
