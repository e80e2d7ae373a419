package console

import (
	"bytes"
	"html/template"
	"net/url"
	"strings"
	"sync"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer"
	"github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// The parser has no rules for HTML, which therefore stays text.
var converter = sync.OnceValue(func() goldmark.Markdown {
	without := func(all []util.PrioritizedValue, drop func(any) bool) (kept []util.PrioritizedValue) {
		for _, p := range all {
			if !drop(p.Value) {
				kept = append(kept, p)
			}
		}
		return kept
	}
	isHTML := func(p any) bool { return p == parser.NewHTMLBlockParser() || p == parser.NewRawHTMLParser() }
	return goldmark.New(
		goldmark.WithParser(parser.NewParser(
			parser.WithBlockParsers(without(parser.DefaultBlockParsers(), isHTML)...),
			parser.WithInlineParsers(without(parser.DefaultInlineParsers(), isHTML)...),
			parser.WithASTTransformers(util.Prioritized(headings{}, 0)),
			parser.WithParagraphTransformers(parser.DefaultParagraphTransformers()...))),
		goldmark.WithExtensions(extension.Linkify, extension.Strikethrough, extension.TaskList,
			extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute))),
		goldmark.WithRendererOptions(html.WithHardWraps(), renderer.WithNodeRenderers(util.Prioritized(links{}, 0))))
})

// The parser is quadratic on some shapes of text. Past these limits a text is shown whole, but as it was typed.
const (
	maxMarkdown = 128 << 10
	maxWork     = 16 << 20 // for each paragraph, its marks times its length
	maxCells    = 20_000
	maxNesting  = 80 // the spaces and quote marks that lead a line
	maxAddress  = 2 << 10
)

func affordable(s string) bool {
	if len(s) > maxMarkdown {
		return false
	}
	var work, cells, marks, size, columns int
	for line := range strings.Lines(s) {
		if strings.Trim(line, " \t\r\n") == "" {
			marks, size, columns = 0, 0, 0
			continue
		}
		lead := line[:len(line)-len(strings.TrimLeft(line, " \t>-+*.)0123456789"))]
		work -= marks * size
		for _, mark := range []string{"[", "]", "(", "<", "*", "_", "~", "`", "&"} {
			marks += strings.Count(line, mark)
		}
		size, columns = size+len(line), max(columns, strings.Count(line, "|"))
		work, cells = work+marks*size, cells+columns
		if work > maxWork || cells > maxCells || strings.Count(lead, " ")+strings.Count(lead, "\t")+strings.Count(lead, ">") > maxNesting {
			return false
		}
	}
	return true
}

// markdown renders text that nobody vouches for.
func markdown(s string) template.HTML {
	var b bytes.Buffer
	if !affordable(s) || converter().Convert([]byte(s), &b) != nil {
		return `<pre class="plain">` + visible(s) + `</pre>`
	}
	return template.HTML(b.String()) //nolint:gosec // the converter escapes all text
}

// headings puts a text's headings below those of the page (h1) and of its card (h2).
type headings struct{}

func (headings) Transform(doc *ast.Document, _ text.Reader, _ parser.Context) {
	_ = ast.Walk(doc, func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		if h, ok := n.(*ast.Heading); ok && entering {
			h.Level = min(h.Level+2, 6)
		}
		return ast.WalkContinue, nil
	})
}

// links renders links and images alike as links, and only to the web or to mail.
type links struct{}

func (links) RegisterFuncs(r renderer.NodeRendererFuncRegisterer) {
	r.Register(ast.KindLink, func(w util.BufWriter, _ []byte, n ast.Node, entering bool) (ast.WalkStatus, error) {
		anchor(w, n, n.(*ast.Link).Destination, entering)
		return ast.WalkContinue, nil
	})
	r.Register(ast.KindImage, func(w util.BufWriter, _ []byte, n ast.Node, entering bool) (ast.WalkStatus, error) {
		if anchor(w, n, n.(*ast.Image).Destination, entering); entering {
			_, _ = w.WriteString("[image] ")
		}
		return ast.WalkContinue, nil
	})
	r.Register(ast.KindAutoLink, func(w util.BufWriter, source []byte, n ast.Node, entering bool) (ast.WalkStatus, error) {
		auto := n.(*ast.AutoLink)
		to := auto.URL(source)
		if auto.AutoLinkType == ast.AutoLinkEmail {
			to = append([]byte("mailto:"), to...)
		}
		if anchor(w, n, to, entering); entering {
			template.HTMLEscape(w, auto.Label(source))
		}
		return ast.WalkContinue, nil
	})
}

func anchor(w util.BufWriter, n ast.Node, to []byte, entering bool) {
	if len(to) > maxAddress { // a reference can repeat it many times
		return
	}
	for outer := n.Parent(); outer != nil; outer = outer.Parent() {
		if outer.Kind() == ast.KindLink || outer.Kind() == ast.KindImage {
			return
		}
	}
	switch to = util.URLEscape(to, n.Kind() != ast.KindAutoLink); {
	case !outward(string(to)):
	case entering:
		_, _ = w.WriteString(`<a href="` + template.HTMLEscapeString(string(to)) + `" rel="noreferrer">`)
	default:
		_, _ = w.WriteString("</a>")
	}
}

// outward reports whether an address from outside may become a link.
func outward(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "mailto" || (u.Scheme == "http" || u.Scheme == "https") && u.Host != "")
}
