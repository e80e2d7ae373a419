package console

import (
	"bytes"
	"html/template"
	"net/url"
	"sync"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer"
	"github.com/yuin/goldmark/renderer/html"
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
			parser.WithParagraphTransformers(parser.DefaultParagraphTransformers()...))),
		goldmark.WithExtensions(extension.Linkify, extension.Strikethrough, extension.TaskList,
			extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute))),
		goldmark.WithRendererOptions(html.WithHardWraps(), renderer.WithNodeRenderers(util.Prioritized(links{}, 0))))
})

// markdown renders text that nobody vouches for.
func markdown(s string) template.HTML {
	var b bytes.Buffer
	if converter().Convert([]byte(s), &b) != nil {
		return `<pre class="plain">` + visible(s) + `</pre>`
	}
	return template.HTML(b.String()) //nolint:gosec // the converter escapes all text
}

// links renders links and images alike as links, and only to the web or to mail.
type links struct{}

func (links) RegisterFuncs(r renderer.NodeRendererFuncRegisterer) {
	r.Register(ast.KindLink, func(w util.BufWriter, _ []byte, n ast.Node, entering bool) (ast.WalkStatus, error) {
		anchor(w, util.URLEscape(n.(*ast.Link).Destination, true), entering)
		return ast.WalkContinue, nil
	})
	r.Register(ast.KindImage, func(w util.BufWriter, _ []byte, n ast.Node, entering bool) (ast.WalkStatus, error) {
		if n.Parent().Kind() != ast.KindLink {
			anchor(w, util.URLEscape(n.(*ast.Image).Destination, true), entering)
		}
		if entering {
			_, _ = w.WriteString("[image] ")
		}
		return ast.WalkContinue, nil
	})
	r.Register(ast.KindAutoLink, func(w util.BufWriter, source []byte, n ast.Node, entering bool) (ast.WalkStatus, error) {
		auto := n.(*ast.AutoLink)
		to := util.URLEscape(auto.URL(source), false)
		if auto.AutoLinkType == ast.AutoLinkEmail {
			to = append([]byte("mailto:"), to...)
		}
		if anchor(w, to, entering); entering {
			template.HTMLEscape(w, auto.Label(source))
		}
		return ast.WalkContinue, nil
	})
}

func anchor(w util.BufWriter, to []byte, entering bool) {
	switch {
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
