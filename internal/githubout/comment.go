package githubout

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	gh "github.com/google/go-github/v93/github"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/builds"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/github"
	"orchestrator/internal/registry"
)

const (
	// maxComment stays under GitHub's 65,536 characters even if defuse doubles it.
	maxComment = 16 << 10
	marker     = "<!-- orchestrator:comment -->"
)

// CommentInput is the input of builds.comment.
type CommentInput struct {
	builds.Ref
	Body string `json:"body" jsonschema:"required" jsonschema_description:"The comment's whole text, in Markdown, at most 16 KiB."`
}

// Canonicalise checks the size, which is in bytes where a schema counts characters.
func (in *CommentInput) Canonicalise() error {
	if len(in.Body) > maxComment {
		return fault.TooLarge("body", len(in.Body), maxComment)
	} else if strings.TrimSpace(in.Body) == "" {
		return fault.Invalid("body: must not be blank")
	}
	return nil
}

// CommentResult is the result of builds.comment.
type CommentResult struct {
	PullRequest int    `json:"pullRequest"`
	ID          int64  `json:"id"`
	URL         string `json:"url"`
	Superseded  bool   `json:"superseded,omitzero"`
}

// live matches the first character of what GitHub or a bot would act on: a mention, an entity
// that could spell one, HTML and so a marker, an image that loads by itself, or a slash command.
var live = []*regexp.Regexp{
	regexp.MustCompile(`(@)()`), regexp.MustCompile(`(&)(#|commat)`), regexp.MustCompile(`(<)([!?/a-zA-Z])`),
	regexp.MustCompile(`(!)(\[)`), regexp.MustCompile(`(?m)^([ \t]*/)([a-zA-Z])`),
}

// defuse makes those inert with a space of no width, which reads the same inside code and out.
func defuse(s string) string {
	for _, pattern := range live {
		s = pattern.ReplaceAllString(s, "${1}\u200b${2}")
	}
	return s
}

func (s *Service) comment(ctx context.Context, call *registry.Call, in *CommentInput) (none CommentResult, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r, b, release, err := s.open(ctx, "builds.comment", &in.Ref)
	if err != nil {
		return none, err
	}
	defer release()
	if b.PullRequest == 0 {
		return none, fault.Refused("builds.comment needs a GitHub pull request, and build %s has none", in.Slug)
	}
	number, key := strconv.Itoa(b.PullRequest), call.Intent.Key
	if key != "" { // the key of a refused call may come back with other words
		key += "/" + digest(in.Body)
	}
	id, p := ledgerID(in.Repo.Repo, "pull", number), b.Proposal
	p.Preview.Summary = fmt.Sprintf("Write our comment on pull request %s, in place of any earlier one.", number)
	p.Preview.Show("Comment", in.Body)
	p.Basis = event.BasisOf(p.Basis, number)
	seq, err := aggregate.Write(ctx, s.store, id, intent(call, key), func(tx *aggregate.Tx[*ledger]) (int64, error) {
		err := tx.Do(event.Plan{Events: []event.Payload{&CommentIntended{in.Slug, in.Body}}, Proposal: p})
		return tx.Seq(), err
	})
	if err != nil {
		return none, err
	}
	last, err := aggregate.View(ctx, s.store, id, func(l *ledger) (CommentWritten, error) { return l.comment, nil })
	if err == nil && last.Intent < seq {
		var c *gh.IssueComment
		if c, err = r.upsert(ctx, b.PullRequest, marker+"\n\n"+defuse(in.Body)); err == nil {
			last = CommentWritten{Intent: seq, ID: c.GetID(), URL: c.GetHTMLURL()}
			err = s.settle(ctx, id, new(last))
		}
	}
	return CommentResult{b.PullRequest, last.ID, last.URL, last.Intent > seq}, err
}

// upsert leaves our one comment with that body, however much of it was done before.
func (r *remote) upsert(ctx context.Context, number int, body string) (*gh.IssueComment, error) {
	c, err := r.ours(ctx, number)
	switch {
	case err != nil:
		return nil, r.Fault(err)
	case c == nil:
		c, _, err = r.API.Issues.CreateComment(ctx, r.Owner, r.Name, number, gh.IssueCommentRequest{Body: body})
	case c.GetBody() != body:
		c, _, err = r.API.Issues.UpdateComment(ctx, r.Owner, r.Name, c.GetID(), gh.IssueCommentRequest{Body: body})
	}
	if err == nil {
		return c, nil
	} else if !github.InDoubt(err) {
		return nil, r.Fault(err)
	}
	if c, _ := r.ours(ctx, number); c.GetBody() == body {
		return c, nil
	}
	return nil, unknown("it wrote the comment; asking again is safe", r.Fault(err))
}

// ours returns our comment, or nil. Anyone can write the marker, so the author counts too.
func (r *remote) ours(ctx context.Context, number int) (*gh.IssueComment, error) {
	self, err := r.Self(ctx)
	if err != nil {
		return nil, err
	}
	for c, err := range r.API.Issues.ListCommentsIter(ctx, r.Owner, r.Name, number, &gh.IssueListCommentsOptions{ListOptions: gh.ListOptions{PerPage: 100}}) {
		if err != nil || strings.EqualFold(c.GetUser().GetLogin(), self) && strings.HasPrefix(c.GetBody(), marker) {
			return c, err
		}
	}
	return nil, nil
}
