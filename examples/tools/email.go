package main

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"net/smtp"
	"net/textproto"
	"slices"
	"strings"
	"time"
)

func email(j job) (receipt, error) {
	from, errFrom := mail.ParseAddress(j.from)
	to, errTo := mail.ParseAddress(j.address)
	host, _, errServer := net.SplitHostPort(j.server)
	if err := errors.Join(errFrom, errTo, errServer); err != nil {
		return receipt{}, fmt.Errorf("check -from, -to and -server: %w", err)
	}
	id := "<" + rand.Text() + from.Address[strings.LastIndex(from.Address, "@"):] + ">"
	var message bytes.Buffer
	fmt.Fprintf(&message, "From: %s\r\nTo: %s\r\nSubject: %s\r\nDate: %s\r\nMessage-ID: %s\r\n", from, to, subject(j.Subject), time.Now().Format(time.RFC1123Z), id)
	message.WriteString("Auto-Submitted: auto-generated\r\nMIME-Version: 1.0\r\n" +
		"Content-Type: text/plain; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n")
	body := quotedprintable.NewWriter(&message)
	_, _ = body.Write([]byte(j.Text)) // a Buffer cannot fail
	_ = body.Close()

	conn, err := net.DialTimeout("tcp", j.server, patience/3)
	if err != nil {
		return receipt{}, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience * 2 / 3))
	c, err := smtp.NewClient(conn, host)
	if err == nil {
		err = signIn(c, j, host)
	}
	if err == nil {
		err = submit(c, from.Address, to.Address, message.Bytes())
	}
	return receipt{"accepted", id}, err
}

// subject keeps the text within its header, and stops a mail reader from decoding any of it.
func subject(s string) string {
	s = strings.Join(strings.Fields(s), " ")
	if !strings.Contains(s, "=?") && !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return s
	}
	var words []string
	for part := range slices.Chunk([]rune(s), 9) {
		words = append(words, "=?utf-8?b?"+base64.StdEncoding.EncodeToString([]byte(string(part)))+"?=")
	}
	return strings.Join(words, "\r\n ")
}

// signIn insists on TLS, except with a relay on this machine.
func signIn(c *smtp.Client, j job, host string) error {
	if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		if err := c.StartTLS(&tls.Config{ServerName: host}); err != nil {
			return fmt.Errorf("start TLS: %w", err)
		}
	}
	if user := j.getenv("SMTP_USERNAME"); user != "" {
		return c.Auth(smtp.PlainAuth("", user, j.getenv("SMTP_PASSWORD"), host))
	}
	return nil
}

func submit(c *smtp.Client, from, to string, message []byte) error {
	if err := c.Mail(from); err != nil {
		return err
	}
	if err := c.Rcpt(to); err != nil {
		return err
	}
	w, err := c.Data()
	if err != nil {
		return err
	}
	if _, err := w.Write(message); err != nil {
		return err
	}
	err = w.Close()
	if _, refused := errors.AsType[*textproto.Error](err); err != nil && !refused {
		return inDoubt(err)
	}
	_ = c.Quit() // the server has given its answer
	return err
}
