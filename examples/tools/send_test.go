package main

import (
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"net/textproto"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/config"
)

const awkward = "<!channel> a & b </Say><Dial>1</Dial>\r\n.\r\nBcc: x@example.org é"

var secrets = map[string]string{"SLACK_BOT_TOKEN": "bot", "TWILIO_ACCOUNT_SID": "AC1", "TWILIO_AUTH_TOKEN": "auth", "SMTP_USERNAME": "u", "SMTP_PASSWORD": "p"}

// use runs a tool of tools.toml as the daemon would, against a stand-in.
func use(t *testing.T, name, server string, in map[string]any, more ...string) string {
	t.Helper()
	cfg, err := config.Load("tools.toml", func(string) string { return "" })
	if err != nil {
		t.Fatal(err)
	}
	tool := cfg.Tools[slices.IndexFunc(cfg.Tools, func(tool config.Tool) bool { return tool.Name == name })]
	if !tool.Held() {
		t.Errorf("%s needs no approval", name)
	}
	getenv := func(name string) string {
		if slices.Contains(tool.Env, name) {
			return secrets[name]
		}
		return ""
	}
	stdin, _ := json.Marshal(in)
	var out strings.Builder
	if err := run(slices.Concat(tool.Command[1:], []string{"-server", server}, more), getenv, strings.NewReader(string(stdin)), &out); err != nil {
		return "error: " + err.Error()
	}
	return out.String()
}

// services stands in for Slack and Twilio, and reports what a recipient would get.
func services(t *testing.T) (url string, got chan string) {
	got = make(chan string, 10)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/{method}", func(w http.ResponseWriter, r *http.Request) {
		var m struct {
			Channel     string `json:"channel"`
			Text        string `json:"text"`
			Parse       string `json:"parse"`
			Mrkdwn      *bool  `json:"mrkdwn"`
			UnfurlLinks bool   `json:"unfurl_links"`
			UnfurlMedia bool   `json:"unfurl_media"`
			PostAt      int64  `json:"post_at"`
		}
		err, method := json.UnmarshalRead(r.Body, &m, json.RejectUnknownMembers(true)), r.PathValue("method")
		switch {
		case r.Header.Get("Authorization") != "Bearer bot":
			fmt.Fprint(w, `{"ok":false,"error":"invalid_auth"}`)
		case err != nil || r.Header.Get("Content-Type") != "application/json; charset=utf-8":
			fmt.Fprint(w, `{"ok":false,"error":"invalid_arguments"}`)
		case m.Channel != "C0123456789":
			fmt.Fprint(w, `{"ok":false,"error":"channel_not_found"}`)
		case method == "chat.postMessage" && m.PostAt == 0:
			got <- m.Text
			fmt.Fprint(w, `{"ok":true,"ts":"1.2"}`)
		case method == "chat.scheduleMessage" && m.Mrkdwn == nil && m.PostAt > time.Now().Unix():
			got <- m.Text
			fmt.Fprint(w, `{"ok":true,"scheduled_message_id":"Q1"}`)
		default:
			fmt.Fprint(w, `{"ok":false,"error":"unknown_method"}`)
		}
	})
	number := regexp.MustCompile(`^(whatsapp:)?\+[1-9]\d{7,14}$`)
	mux.HandleFunc("POST /2010-04-01/Accounts/AC1/{resource}", func(w http.ResponseWriter, r *http.Request) {
		f, resource := r.PostFormValue, r.PathValue("resource")
		var twiml struct {
			XMLName xml.Name `xml:"Response"`
			Say     []string
			Other   []string `xml:",any"`
		}
		status, reply := http.StatusCreated, `{"sid":"S1","status":"queued"}`
		switch user, password, _ := r.BasicAuth(); {
		case user != "AC1" || password != "auth":
			status, reply = 401, `{"code":20003,"message":"Authenticate","status":401}`
		case !number.MatchString(f("To")) || !number.MatchString(f("From")) || f("To")[0] != f("From")[0]:
			status, reply = 400, `{"code":21211,"message":"Invalid number","status":400}`
		case resource == "Messages.json" && (f("Body") == "") != (f("ContentSid") == "") && len(f("Body")) <= 1600:
			got <- f("To") + " " + f("Body") + f("ContentVariables")
		case resource == "Calls.json" && len(f("Twiml")) <= 4000 && xml.Unmarshal([]byte(f("Twiml")), &twiml) == nil && len(twiml.Say) == 1 && twiml.Other == nil:
			got <- f("MachineDetection") + " " + twiml.Say[0]
		default:
			status, reply = 400, `{"code":21602,"message":"Bad request","status":400}`
		}
		w.WriteHeader(status)
		fmt.Fprint(w, reply)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL, got
}

func TestSlackAndTwilio(t *testing.T) {
	const escaped = "&lt;!channel&gt; a &amp; b &lt;/Say&gt;&lt;Dial&gt;1&lt;/Dial&gt;\r\n.\r\nBcc: x@example.org é"
	type in = map[string]any
	oncall := in{"to": "oncall", "text": awkward}
	for _, c := range []struct {
		tool, flags       string
		in                in
		result, delivered string
	}{
		{"slack.send", "", in{"to": "builds", "text": awkward}, `{"status":"posted","id":"1.2"}`, escaped},
		{"reminder.set", "", in{"to": "builds", "text": awkward, "inMinutes": 5}, `"id":"Q1"`, escaped},
		{"reminder.set", "", in{"to": "builds", "text": "x", "at": time.Now().Add(time.Hour)}, `"id":"Q1"`, "x"},
		{"sms.send", "", oncall, `{"status":"queued","id":"S1"}`, "+12025550123 " + awkward},
		{"whatsapp.send", "", oncall, "S1", "whatsapp:+12025550123 " + awkward},
		{"whatsapp.send", "-template HX1", in{"to": "oncall", "text": "a\n\"b"}, "S1", `whatsapp:+12025550123 {"1":"a \"b"}`},
		{"phone.call", "", oncall, "S1", " " + awkward},
		{"voice.send", "", oncall, "S1", "DetectMessageEnd " + awkward},

		{"sms.send", "", in{"to": "+12025550199", "text": "x"}, "is not a recipient; choose from: oncall", ""},
		{"sms.send", "-from 12", oncall, "error: refused by Twilio with error 21211", ""},
		{"slack.send", "-to oncall=C9", oncall, "error: refused by Slack: channel_not_found", ""},
		{"phone.call", "", in{"to": "oncall", "text": strings.Repeat("&", 900)}, "too long", ""},
		{"reminder.set", "", in{"to": "builds", "text": "x", "at": "2001-01-01T00:00:00Z"}, "within the next 120 days", ""},
		{"reminder.set", "", in{"to": "builds", "text": "x"}, "either at or inMinutes", ""},
	} {
		url, got := services(t)
		result := use(t, c.tool, url, c.in, strings.Fields(c.flags)...)
		close(got)
		if delivered := <-got; !strings.Contains(result, c.result) || delivered != c.delivered {
			t.Errorf("%s gave %s and delivered %q; want %s and %q", c.tool, result, delivered, c.result, c.delivered)
		}
	}
}

func TestALostReplyIsNotRetried(t *testing.T) {
	requests := make(chan bool, 10)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests <- true; panic(http.ErrAbortHandler) }))
	defer server.Close()
	if got := use(t, "sms.send", server.URL, map[string]any{"to": "oncall", "text": "x"}); !strings.Contains(got, "may or may not") || len(requests) != 1 {
		t.Errorf("%s, after %d requests", got, len(requests))
	}
}

// relay takes one message, and only by this exact dialogue.
func relay(l net.Listener) (message []byte) {
	conn, err := l.Accept()
	if err != nil {
		return nil
	}
	c := textproto.NewConn(conn)
	defer c.Close()
	_ = c.PrintfLine("220 ready")
	for _, step := range [][2]string{{"EHLO localhost", "250-hello\r\n250 AUTH PLAIN"}, {"AUTH PLAIN " + base64.StdEncoding.EncodeToString([]byte("\x00u\x00p")), "235 ok"},
		{"MAIL FROM:<orchestrator@example.com>", "250 ok"}, {"RCPT TO:<team@example.com>", "250 ok"}, {"DATA", "354 go on"}, {"QUIT", "221 bye"}} {
		if line, _ := c.ReadLine(); line != step[0] {
			_ = c.PrintfLine("503 expected %s", step[0])
			return nil
		}
		if _ = c.PrintfLine("%s", step[1]); step[0] == "DATA" {
			message, _ = c.ReadDotBytes()
			_ = c.PrintfLine("250 queued")
		}
	}
	return message
}

func TestEmailTextStaysText(t *testing.T) {
	for _, title := range []string{awkward, "Red\r\nBcc: x@example.org", "=?utf-8?q?a?=", strings.Repeat("語", 200)} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		got := make(chan []byte, 1)
		go func() { got <- relay(l) }()
		result := use(t, "email.send", l.Addr().String(), map[string]any{"to": "team", "subject": title, "text": awkward})
		l.Close()
		raw := string(<-got)
		m, err := mail.ReadMessage(strings.NewReader(raw))
		if err != nil || !strings.Contains(result, "accepted") || regexp.MustCompile(`.{79}`).MatchString(raw) {
			t.Fatal(result, err, raw)
		}
		shown, _ := new(mime.WordDecoder).DecodeHeader(m.Header.Get("Subject"))
		body, _ := io.ReadAll(quotedprintable.NewReader(m.Body))
		if m.Header.Get("Bcc") != "" || shown != strings.Join(strings.Fields(title), " ") || string(body) != strings.ReplaceAll(awkward, "\r", "")+"\n" {
			t.Errorf("got %q and %q from:\n%s", shown, body, raw)
		}
	}
}
