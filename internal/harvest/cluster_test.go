package harvest

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"orchestrator/internal/chat"
	"orchestrator/internal/tickets"
)

var _ = flag.Set("rapid.seed", "1")

func TestEachObservationIsInOneProposal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, maxClaim).Draw(t, "n")
		var clusters []Proposal
		for _, numbers := range rapid.SliceOf(rapid.SliceOf(rapid.IntRange(1, n))).Draw(t, "clusters") {
			clusters = append(clusters, Proposal{Observations: numbers, Title: "A title", Cause: "the model's own"})
		}
		answer, _ := json.Marshal(map[string][]Proposal{"clusters": clusters})
		proposals, err := proposalsOf(chat.Reply{Text: string(answer)}, n, nil, nil)
		var all []int
		for _, p := range proposals {
			if all = append(all, p.Observations...); p.Cause != causeOf(p.Title) {
				t.Fatalf("the cause is %q", p.Cause)
			}
		}
		slices.Sort(all)
		if err != nil || len(all) != n || len(slices.Compact(all)) != n {
			t.Fatalf("got %v, %v for %d observations", all, err, n)
		}
	})
}

func TestUnusableAnswers(t *testing.T) {
	for answer, words := range map[string]string{
		`{}`: "not the JSON",
		`{"clusters":[{"observations":[2],"title":"x"}]}`:    "observation 2",
		`{"clusters":[{"observations":[1],"ticket":"T-9"}]}`: "T-9",
		`{"clusters":[{"observations":[1],"title":" "}]}`:    "no title",
	} {
		if _, err := proposalsOf(chat.Reply{Text: answer}, 1, nil, nil); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gave %v, want %q", answer, err, words)
		}
	}
}

func TestTheLargestProposalFitsATicket(t *testing.T) {
	p := Proposal{Body: strings.Repeat("x", maxBody)}
	var claim []Observation
	for i := range maxClaim {
		p.Observations = append(p.Observations, i+1)
		claim = append(claim, Observation{Build: strings.Repeat("b", 128), Seq: 1 << 62, Summary: strings.Repeat("語", maxSummary), Details: strings.Repeat("語", maxDetails)})
	}
	if size := len(ticketBody(p, "H-1000000", claim)); size > tickets.MaxBody {
		t.Errorf("the body has %d bytes", size)
	}
}
