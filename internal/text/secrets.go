package text

import (
	"slices"
	"strings"
)

// minSecretLen is the length below which masking a value would damage ordinary text.
const minSecretLen = 12

// placeholders are the longer dummy keys that local model servers suggest.
var placeholders = []string{
	"sk-no-key-required", "no-key-required", "sk-no-key-needed", "no-key-needed", "not-required",
	"your-api-key", "your-api-key-here", "dummy-api-key", "token-abc123",
}

func isPlaceholder(value string) bool {
	return len(value) < minSecretLen || slices.Contains(placeholders, strings.ToLower(value))
}

// Words in the names of environment variables.
var (
	// A word that ends in one of these marks a secret: PGPASSWORD, NPM_AUTHTOKEN.
	secretEndings = []string{"TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY", "WEBHOOK"}
	// These mark a secret unless the value is a path: TLS_KEY is often a file.
	likelyWords = []string{"KEY", "KEYS", "TOKENS", "SECRETS", "PASS", "PAT", "AUTH", "CREDENTIAL", "CREDENTIALS", "DSN"}
	// These cancel a likely word: CACHE_KEY, SSH_PUBLIC_KEY.
	harmlessWords = []string{"PUBLIC", "CACHE", "PROJECT", "ISSUE", "PARTITION", "SORT"}
	// A name that ends in one of these says something about a secret without being it.
	aboutWords = []string{
		"FILE", "PATH", "DIR", "SOCK", "ENV", "NAME", "ID", "ARN", "TYPE", "METHOD", "USER", "USERNAME",
		"HOST", "DOMAIN", "URL", "URI", "ENDPOINT", "COMMAND", "CMD", "HELPER", "EXPIRY", "EXPIRATION",
	}
)

// SecretsFromEnv returns the values of the variables whose names say that they
// are secret. The entries of environ are "NAME=value", as from os.Environ.
func SecretsFromEnv(environ []string) []string {
	var secrets []string
	for _, entry := range environ {
		if name, value, _ := strings.Cut(entry, "="); value != "" && isSecretVariable(name, value) {
			secrets = append(secrets, value)
		}
	}
	return secrets
}

func isSecretVariable(name, value string) bool {
	name = strings.ToUpper(name)
	words := strings.FieldsFunc(name, func(r rune) bool { return r < 'A' || r > 'Z' })
	hasAny := func(list []string, test func(word, entry string) bool) bool {
		return slices.ContainsFunc(words, func(word string) bool {
			return slices.ContainsFunc(list, func(entry string) bool { return test(word, entry) })
		})
	}
	switch {
	case strings.HasSuffix(name, "WEBHOOK_URL"): // whoever knows it can post
		return true
	case len(words) == 0 || slices.Contains(aboutWords, words[len(words)-1]):
		return false
	case hasAny(secretEndings, strings.HasSuffix), strings.HasSuffix(name, "API_KEY"):
		return true
	}
	isPath := strings.HasPrefix(value, "/") || strings.HasPrefix(value, "./") || strings.HasPrefix(value, "~/")
	return !isPath && hasAny(likelyWords, strings.EqualFold) && !hasAny(harmlessWords, strings.EqualFold)
}

// LooksSecret reports whether s, which should be a name, is more likely a key
// that was pasted in its place.
func LooksSecret(s string) bool {
	var seen class
	for i := range len(s) {
		seen |= classes[s[i]]
	}
	// Names in capitals can be long and have digits, but keys have lower-case letters.
	return shapesOnly.Mask(s) != s || seen&lower != 0 && looksRandom(s)
}
