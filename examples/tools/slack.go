package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// With these three escaped, text cannot mention a channel or disguise a link.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func slack(j job) (receipt, error) {
	id, err := callSlack(j, "chat.postMessage", map[string]any{"mrkdwn": false})
	return receipt{"posted", id}, err
}

// remind leaves the waiting to Slack, so a reminder arrives even if the daemon is down.
func remind(j job) (receipt, error) {
	if j.At.IsZero() == (j.Minutes == 0) {
		return receipt{}, errors.New("give either at or inMinutes")
	}
	at := cmp.Or(j.At, time.Now().Add(time.Duration(j.Minutes)*time.Minute))
	if wait := time.Until(at); wait <= 0 || wait > 120*24*time.Hour {
		return receipt{}, fmt.Errorf("the time must be within the next 120 days; it is now %s", time.Now().UTC().Format(time.RFC3339))
	}
	id, err := callSlack(j, "chat.scheduleMessage", map[string]any{"post_at": at.Unix()})
	return receipt{"scheduled for " + at.UTC().Format(time.RFC3339), id}, err
}

func callSlack(j job, method string, args map[string]any) (id string, err error) {
	if err := j.require("SLACK_BOT_TOKEN"); err != nil {
		return "", err
	}
	args["channel"], args["text"] = j.address, slackEscaper.Replace(j.Text)
	args["parse"], args["unfurl_links"], args["unfurl_media"] = "none", false, false
	body, err := json.Marshal(args)
	if err != nil {
		return "", err
	}
	req, err := http.NewRequest(http.MethodPost, cmp.Or(j.server, "https://slack.com")+"/api/"+method, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+j.getenv("SLACK_BOT_TOKEN"))
	req.Header.Set("Content-Type", "application/json; charset=utf-8")
	var reply struct {
		OK        bool   `json:"ok"`
		Error     string `json:"error"`
		Posted    string `json:"ts"`
		Scheduled string `json:"scheduled_message_id"`
	}
	if err := post(req, &reply); err != nil {
		return "", err
	}
	if !reply.OK { // a refusal has status 200 too
		return "", fmt.Errorf("refused by Slack: %s", reply.Error)
	}
	return cmp.Or(reply.Scheduled, reply.Posted), nil
}
