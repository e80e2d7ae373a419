package broker_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"orchestrator/internal/broker"
	"orchestrator/internal/facetest"
)

func file(t *testing.T, content []byte) string {
	name := filepath.Join(t.TempDir(), "file")
	facetest.Must(t, os.WriteFile(name, content, 0o600))
	return name
}

func keyPair(t *testing.T, prefix nkeys.PrefixByte) (key nkeys.KeyPair, public string, seed []byte) {
	key, err := nkeys.CreatePair(prefix)
	facetest.Must(t, err)
	public, _ = key.PublicKey()
	seed, _ = key.Seed()
	return key, public, seed
}

func TestEachKindOfCredential(t *testing.T) {
	operator, operatorID, _ := keyPair(t, nkeys.PrefixByteOperator)
	account, accountID, _ := keyPair(t, nkeys.PrefixByteAccount)
	_, systemID, _ := keyPair(t, nkeys.PrefixByteAccount)
	_, userID, seed := keyPair(t, nkeys.PrefixByteUser)
	claims := jwt.NewAccountClaims(accountID)
	claims.Limits.DiskStorage = -1
	operatorJWT, err1 := jwt.NewOperatorClaims(operatorID).Encode(operator)
	accountJWT, err2 := claims.Encode(operator)
	systemJWT, err3 := jwt.NewAccountClaims(systemID).Encode(operator)
	userJWT, err4 := jwt.NewUserClaims(userID).Encode(account)
	creds, err5 := jwt.FormatUserConfig(userJWT, seed)
	facetest.Must(t, errors.Join(err1, err2, err3, err4, err5))

	for config, env := range map[string]map[string]string{
		`authorization { user: u, password: "p@ss/,word" }`:          {"USER": "u", "PASSWORD": "p@ss/,word\r\n"},
		`authorization { token: sesame }`:                            {"TOKEN": "sesame"},
		fmt.Sprintf(`authorization { users: [{nkey: %s}] }`, userID): {"NKEY": file(t, append(seed, "\r\n"...))},
		fmt.Sprintf("operator: %s\nsystem_account: %s\nresolver: MEMORY\nresolver_preload { %[2]s: %s, %s: %s }",
			operatorJWT, systemID, systemJWT, accountID, accountJWT): {"CREDS": file(t, creds)},
	} {
		env["URL"] = serve(t, plain(t)+"\n"+config, -1).ClientURL()
		_, err := broker.Dial(t.Context(), broker.Remote{URL: env["URL"]})
		wantError(t, err, "refused the credentials")
		b, err := broker.Dial(t.Context(), broker.Remote{}.WithEnv(func(name string) string { return env[strings.TrimPrefix(name, "ORCHESTRATOR_NATS_")] }))
		facetest.Must(t, err)
		b.Close()
	}
}

func TestBadSettingsAreNamedAndNotEchoed(t *testing.T) {
	url, junk := serve(t, plain(t), -1).Addr().String(), file(t, []byte("sesame"))
	for says, r := range map[string]broker.Remote{
		"needs a password":       {URL: url, User: "u"},
		"keep one":               {URL: "u:sesame@" + url, Token: "sesame"},
		"--nats-nkey must name":  {URL: url, NKey: "SUAsesame"},
		"no user's seed":         {URL: url, NKey: junk},
		"not a .creds file":      {URL: url, Creds: junk},
		"no PEM certificate":     {URL: url, CA: junk},
		"go together":            {URL: url, Cert: junk},
		"--nats-cert and --nats": {URL: url, Cert: junk, Key: junk},
		"does not offer TLS":     {URL: "tls://" + url},
	} {
		_, err := broker.Dial(t.Context(), r)
		if wantError(t, err, says); err != nil && strings.Contains(err.Error(), "sesame") {
			t.Errorf("echoed: %v", err)
		}
	}
}

func TestServerConfigRefusesWhatWouldNotWork(t *testing.T) {
	routes := []string{"127.0.0.1:6222"}
	for says, o := range map[string]broker.ConfigOptions{
		"same secrets":    {Routes: routes, Name: "n"},
		"16 or more":      {Password: "short"},
		"needs a --name":  {Routes: routes, Password: password},
		"for a cluster":   {Name: "n"},
		"--tls-ca is":     {Routes: routes, Name: "n", Password: password, TLSCert: "c", TLSKey: "k"},
		"in the clear":    {Listen: ":4222"},
		"takes HOST:PORT": {Listen: "a\nb:1"},
		"--seats":         {Seats: -1},
	} {
		_, err := broker.ServerConfig(o)
		wantError(t, err, says)
	}
}

func TestThePrintedServerDescribesItself(t *testing.T) {
	b := dial(t, "orchestrator:"+password+"@"+serve(t, printedConfig(t), -1).Addr().String())
	seats, err := b.Seats(t.Context())
	if clients, answered := b.Clients(t.Context()); err != nil || seats != 2 || len(clients) != 0 || answered != 1 || b.Servers(t.Context()) != 1 {
		t.Fatalf("%d seats, %v; %v from %d", seats, err, clients, answered)
	}
}
