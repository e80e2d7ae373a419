package config

// GitHub is how the daemon reaches one repository on GitHub.
type GitHub struct {
	TokenEnv         string `toml:"token_env" doc:"The name of the environment variable that holds a token."`
	WebhookSecretEnv string `toml:"webhook_secret_env" doc:"The name of the environment variable that holds the webhook's secret. Without one, deliveries are refused and polling does the work."`
	APIURL           string `toml:"api_url" default:"https://api.github.com" doc:"The root of the API."`
}

func (f *file) checkGitHub(string, *Repo) {}
