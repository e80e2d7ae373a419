// Command send is a set of script tools that reach people: by Slack, by email, and through Twilio.
// README.md says how to set it up.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// input is what the model writes. To is a name from the config, never an address.
type input struct {
	To      string    `json:"to"`
	Text    string    `json:"text"`
	Subject string    `json:"subject"`
	At      time.Time `json:"at"`
	Minutes int       `json:"inMinutes"`
}

// job is one message, with the settings from the command line.
type job struct {
	input
	address, from, server, template string
	getenv                          func(string) string
}

// receipt says that the service took the message, which is not yet delivery.
type receipt struct {
	Status string `json:"status"`
	ID     string `json:"id"`
}

var channels = map[string]func(job) (receipt, error){
	"slack": slack, "remind": remind, "email": email, "sms": sms, "whatsapp": whatsApp, "voicemail": voicemail, "call": call,
}

func main() {
	if err := run(os.Args[1:], os.Getenv, os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string, getenv func(string) string, stdin io.Reader, stdout io.Writer) error {
	if len(args) == 0 || channels[args[0]] == nil {
		return fmt.Errorf("usage: send %s -to NAME=ADDRESS… < input.json", strings.Join(slices.Sorted(maps.Keys(channels)), "|"))
	}
	j, allowed := job{getenv: getenv}, map[string]string{}
	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.StringVar(&j.from, "from", "", "the sender's address or number")
	flags.StringVar(&j.server, "server", "", "the SMTP server's host:port, or another base URL for Slack or Twilio")
	flags.StringVar(&j.template, "template", "", "the content SID of a WhatsApp template with one variable")
	flags.Func("to", "a recipient that the model may choose, as NAME=ADDRESS", func(s string) error {
		name, address, _ := strings.Cut(s, "=")
		if allowed[name] = address; address == "" {
			return errors.New("write NAME=ADDRESS")
		}
		return nil
	})
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if err := json.UnmarshalRead(stdin, &j.input); err != nil {
		return fmt.Errorf("read the input: %w", err)
	}
	if j.address = allowed[j.To]; j.address == "" {
		return fmt.Errorf("%.40q is not a recipient; choose from: %s", j.To, strings.Join(slices.Sorted(maps.Keys(allowed)), ", "))
	}
	if strings.TrimSpace(j.Text) == "" {
		return errors.New("the text is empty")
	}
	r, err := channels[args[0]](j)
	if err != nil {
		return err
	}
	return json.MarshalWrite(stdout, r)
}

func (j job) require(variables ...string) error {
	for _, name := range variables {
		if j.getenv(name) == "" {
			return fmt.Errorf("%s is not set: export it for the daemon, and name it in the tool's env", name)
		}
	}
	return nil
}

// patience is under the daemon's 15 s, so that the model hears why a call failed.
const patience = 12 * time.Second

func inDoubt(err error) error {
	return fmt.Errorf("the message may or may not have been sent, so do not send it again unasked: %w", err)
}

// post never retries: neither service can tell a retry from a second message.
func post(req *http.Request, reply any) error {
	client := http.Client{Timeout: patience, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	res, err := client.Do(req)
	if err != nil {
		return inDoubt(err)
	}
	defer res.Body.Close()
	if res.StatusCode == http.StatusTooManyRequests {
		return errors.New("not sent: the service's rate limit is reached; try later")
	}
	if err := json.UnmarshalRead(io.LimitReader(res.Body, 1<<20), reply); err != nil || res.StatusCode >= 500 {
		return inDoubt(fmt.Errorf("unexpected reply with status %d", res.StatusCode))
	}
	return nil
}
