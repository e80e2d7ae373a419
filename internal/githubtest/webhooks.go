package githubtest

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
)

// Delivery is a webhook's request, as things stood when it was made. Sending it again is a redelivery.
type Delivery struct {
	Event, GUID string
	Body        []byte
	// Secret signs it. Without one it has no signature.
	Secret string
}

// Event returns a delivery of any kind. The payload gains the repository, and a sender if it has none.
func (r *Repo) Event(event string, payload Object) Delivery {
	payload["repository"] = r.json()
	if payload["sender"] == nil {
		payload["sender"] = user(Someone)
	}
	body, err := json.Marshal(payload, json.Deterministic(true))
	if err != nil {
		panic(err) // a test's own mistake
	}
	return Delivery{event, rand.Text(), body, Secret}
}

// RunEvent returns a workflow_run delivery: "requested", "in_progress" or "completed".
func (r *Repo) RunEvent(action string, id int64) Delivery {
	defer r.s.lock()()
	run := r.runJSON(r.run(id))
	return r.Event("workflow_run", Object{"action": action, "workflow_run": run, "sender": run["triggering_actor"],
		"workflow": Object{"id": run["workflow_id"], "name": run["name"], "path": run["path"]}})
}

// PullEvent returns a pull_request delivery, such as "closed" or "synchronize".
func (r *Repo) PullEvent(action string, number int) Delivery {
	defer r.s.lock()()
	pull := r.pullJSON(r.pull(number))
	return r.Event("pull_request", Object{"action": action, "number": number, "pull_request": pull, "sender": pull["merged_by"]})
}

// IssueEvent returns an issues delivery, such as "opened" or "closed".
func (r *Repo) IssueEvent(action string, number int) Delivery {
	defer r.s.lock()()
	return r.Event("issues", Object{"action": action, "issue": r.issueJSON(r.issue(number))})
}

// Header returns the delivery's headers, with its signature.
func (d Delivery) Header() http.Header {
	h := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"GitHub-Hookshot/stand-in"}, "X-Github-Event": {d.Event}, "X-Github-Delivery": {d.GUID}}
	if d.Secret != "" {
		mac := hmac.New(sha256.New, []byte(d.Secret))
		mac.Write(d.Body)
		h.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
	}
	return h
}

// Send posts the delivery, and returns the answer's status.
func (d Delivery) Send(ctx context.Context, url string) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(d.Body))
	if err != nil {
		return 0, err
	}
	request.Header = d.Header()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}
