package githubtest

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func send(t *testing.T, method, url, body string, headers ...string) (int, http.Header, string) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+Token)
	if headers != nil {
		request.Header.Set(headers[0], headers[1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	out, _ := io.ReadAll(response.Body)
	return response.StatusCode, response.Header, string(out)
}

func TestItRefusesWhatGitHubRefuses(t *testing.T) {
	s := New()
	defer s.Close()
	r := s.Repo("acme/widgets")
	r.AddRun(Run{ID: 1})
	r.AddIssue(Issue{})
	r.AddPull(Pull{SHA: "new"})
	for _, c := range []struct {
		method, path, body string
		status, violations int
	}{
		{"POST", "/actions/runs/1/cancel", "", 409, 0},
		{"POST", "/actions/runs/1/rerun-failed-jobs", "", 201, 0},
		{"POST", "/actions/runs/1/rerun-failed-jobs", "", 403, 0},
		{"PUT", "/pulls/2/merge", `{"sha":"old"}`, 409, 0},
		{"PUT", "/pulls/2/merge", `{"sha":"new"}`, 200, 0},
		{"PUT", "/pulls/2/merge", `{"sha":"new"}`, 405, 0},
		{"POST", "/issues", `{"title":" "}`, 422, 0},
		{"GET", "/installation", "", 401, 0},
		{"POST", "/issues", `{"title":"x","colour":"red"}`, 422, 1},
		{"GET", "/issues?state=done", "", 422, 1},
		{"POST", "/issues/1/dependencies/blocked_by", `{"issue_id":2}`, 404, 1},
		{"GET", "/nothing", "", 404, 1},
	} {
		before := len(s.Violations())
		if status, _, body := send(t, c.method, r.apiURL()+c.path, c.body); status != c.status || len(s.Violations())-before != c.violations {
			t.Errorf("%v gave %d %s, with violations %q", c, status, body, s.Violations()[before:])
		}
	}
}

func TestPagesAreLinkedAndAnUnchangedOneIsFree(t *testing.T) {
	s := Start(t)
	s.SetPageCap(1)
	r := s.Repo("acme/widgets")
	r.AddIssue(Issue{})
	r.AddPull(Pull{})
	_, header, body := send(t, "GET", r.apiURL()+"/issues", "")
	if !strings.Contains(header.Get("Link"), `/issues?page=2>; rel="next"`) || !strings.Contains(body, `"pull_request"`) {
		t.Errorf("the first page is %s, with %v", body, header)
	}
	if status, _, _ := send(t, "GET", r.apiURL()+"/issues", "", "If-None-Match", header.Get("ETag")); status != http.StatusNotModified || s.Spent() != 1 {
		t.Errorf("asking again gave %d, and %d are spent", status, s.Spent())
	}
}

func TestTheHostOfTheLogsTakesNoToken(t *testing.T) {
	s := New()
	defer s.Close()
	r := s.Repo("acme/widgets")
	job := r.AddRun(Run{Jobs: []Job{{Log: "FAIL"}}}).Jobs[0]
	_, header, _ := send(t, "GET", fmt.Sprint(r.apiURL(), "/actions/jobs/", job.ID, "/logs"), "")
	_, _, log := send(t, "GET", header.Get("Location"), "", "Authorization", "")
	if status, _, _ := send(t, "GET", header.Get("Location"), ""); log != "FAIL" || status != http.StatusForbidden || len(s.Violations()) != 1 {
		t.Errorf("the log is %q, and with the token %d %q", log, status, s.Violations())
	}
}

func TestTheSignatureMatchesGitHubsExample(t *testing.T) {
	d := Delivery{Body: []byte("Hello, World!"), Secret: "It's a Secret to Everybody"}
	if got := d.Header().Get("X-Hub-Signature-256"); got != "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17" {
		t.Error(got)
	}
}
