package main

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"
	"unicode"

	"al.essio.dev/pkg/shellescape"

	"orchestrator/internal/client"
	"orchestrator/internal/config"
	"orchestrator/internal/daemon"
	"orchestrator/internal/fault"
)

const (
	envURL   = "ORCHESTRATOR_URL"
	envToken = "ORCHESTRATOR_TOKEN"
)

func dataDir(flag string, getenv func(string) string) (string, error) {
	if flag != "" {
		return filepath.Abs(flag)
	}
	return config.DefaultDataDir(getenv)
}

// locate finds the daemon from the environment, else from client.json. The
// file's token goes only to the file's URL.
func locate(dirFlag string, getenv func(string) string) (at client.Endpoint, _ error) {
	at.URL, at.Token = strings.TrimRight(strings.TrimSpace(getenv(envURL)), "/"), strings.TrimSpace(getenv(envToken))
	if strings.ContainsFunc(at.Token, unicode.IsControl) {
		return at, fault.Invalid("%s has a line break or a control character in it; set it to the token alone", envToken)
	}
	at.IfRefused = "check " + envToken
	if at.Token == "" {
		at.IfRefused = "restart the daemon to renew its client.json, or set " + envToken
	}
	var file daemon.ClientFile
	dir, err := dataDir(dirFlag, getenv)
	if err == nil {
		file, err = daemon.ReadClientFile(dir)
	}

	if at.URL != "" {
		if u, err := url.Parse(at.URL); err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(at.URL, "?#") {
			return at, fault.Invalid("%s must be an address such as http://127.0.0.1:7420, with no credentials or query", envURL)
		}
		switch {
		case at.URL == file.URL:
			at.Token, at.Pin = cmp.Or(at.Token, file.Token), file.CertificateSHA256
		case at.Token == "":
			return at, fault.Unauthenticated("%s is set and %s is not; set it to a token from `orchestrator tokens create`", envURL, envToken)
		case dirFlag != "" && err == nil:
			return at, fault.Invalid("--data-dir names the daemon at %s, and %s the one at %s; leave one out", file.URL, envURL, at.URL)
		}
		at.IfDown = "check " + envURL + ", and that `orchestrator serve` is running there"
		return at, nil
	}

	at.IfDown = "start it with `orchestrator serve`"
	if dirFlag != "" {
		at.IfDown = "start it with `orchestrator serve" + dataDirArg(dirFlag) + "`"
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return at, client.Unreachable("no daemon is running on %s; %s, or set %s and %s to reach one elsewhere", dir, at.IfDown, envURL, envToken)
	case err != nil:
		return at, client.Unreachable("cannot find the daemon: %v; set %s and %s, or %s", err, envURL, envToken, at.IfDown)
	}
	at.URL, at.Token, at.Pin = file.URL, cmp.Or(at.Token, file.Token), file.CertificateSHA256
	return at, nil
}

// dataDirArg is the --data-dir flag as it must be repeated in a command that we suggest.
func dataDirArg(flag string) string {
	if flag == "" {
		return ""
	}
	return " --data-dir " + shellescape.Quote(flag)
}
