package main

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
)

func sms(j job) (receipt, error) { return callTwilio(j, "Messages", "", url.Values{"Body": {j.Text}}) }

func whatsApp(j job) (receipt, error) {
	if j.template == "" {
		return callTwilio(j, "Messages", "whatsapp:", url.Values{"Body": {j.Text}})
	}
	// A template's variable may hold no line break, tab or long run of spaces.
	variables, err := json.Marshal(map[string]string{"1": strings.Join(strings.Fields(j.Text), " ")})
	if err != nil {
		return receipt{}, err
	}
	return callTwilio(j, "Messages", "whatsapp:", url.Values{"ContentSid": {j.template}, "ContentVariables": {string(variables)}})
}

// call speaks as soon as the phone is answered, and says the text twice.
func call(j job) (receipt, error) { return speak(j, 2, url.Values{}) }

// voicemail waits for the end of an answering machine's greeting.
func voicemail(j job) (receipt, error) {
	return speak(j, 1, url.Values{"MachineDetection": {"DetectMessageEnd"}})
}

func speak(j job, times int, form url.Values) (receipt, error) {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(j.Text)) // a Builder cannot fail
	twiml := fmt.Sprintf(`<Response><Say loop="%d">%s</Say></Response>`, times, &escaped)
	if utf8.RuneCountInString(twiml) > 4000 {
		return receipt{}, errors.New("the text is too long for a call; shorten it")
	}
	form.Set("Twiml", twiml)
	return callTwilio(j, "Calls", "", form)
}

func callTwilio(j job, resource, scheme string, form url.Values) (receipt, error) {
	if err := j.require("TWILIO_ACCOUNT_SID", "TWILIO_AUTH_TOKEN"); err != nil {
		return receipt{}, err
	}
	form.Set("From", scheme+j.from)
	form.Set("To", scheme+j.address)
	account := j.getenv("TWILIO_ACCOUNT_SID")
	endpoint := fmt.Sprintf("%s/2010-04-01/Accounts/%s/%s.json", cmp.Or(j.server, "https://api.twilio.com"), url.PathEscape(account), resource)
	req, err := http.NewRequest(http.MethodPost, endpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return receipt{}, err
	}
	req.SetBasicAuth(account, j.getenv("TWILIO_AUTH_TOKEN"))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	var reply struct {
		SID     string `json:"sid"`
		Code    int    `json:"code"`
		Message string `json:"message"`
	}
	if err := post(req, &reply); err != nil {
		return receipt{}, err
	}
	if reply.SID == "" {
		return receipt{}, fmt.Errorf("refused by Twilio with error %d: %s", reply.Code, reply.Message)
	}
	return receipt{"queued", reply.SID}, nil
}
