package config

import (
	"cmp"
	"regexp"
	"slices"
	"time"
)

// MCPServer is a server whose tools the agent gets. Once loaded, it has every default applied.
type MCPServer struct {
	Name           string   `toml:"name" default:"required" doc:"The prefix of its tools: with mail, its tool search is mail.search."`
	Command        []string `toml:"command" doc:"For a server on stdio: the program and its arguments. It runs with no shell, in this file's directory."`
	Env            []string `toml:"env" doc:"Names of the environment variables that the program gets, besides PATH and HOME. Their values are masked."`
	URL            string   `toml:"url" doc:"For a server on streamable HTTP: its endpoint."`
	TokenEnv       string   `toml:"token_env" doc:"The name of the environment variable that holds a bearer token for url."`
	Tools          []string `toml:"tools" default:"all" doc:"The only tools to take, by the server's names for them."`
	ReadOnly       []string `toml:"read_only" doc:"The tools that change nothing, by the server's names for them. Every other waits for approval."`
	Level          string   `toml:"level" default:"operator" doc:"The least level that may call its tools: viewer, operator or admin."`
	Timeout        Duration `toml:"timeout" default:"1m" doc:"How long a call may take."`
	ConnectTimeout Duration `toml:"connect_timeout" default:"10s" doc:"How long the server may take to start and list its tools."`
	MaxOutput      int      `toml:"max_output" default:"1048576" doc:"The most bytes in a result, up to 8 MiB."`
}

var serverName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,31}$`)

func (f *file) checkMCPServers(servers []MCPServer) {
	names := map[string]string{} // to the key that first had the name
	for i := range servers {
		s, table := &servers[i], element("mcp_servers", i)
		if f.rejected[table] {
			continue
		}
		switch key := child(table, "name"); {
		case !serverName.MatchString(s.Name):
			f.reject(key, "must start with a letter, and have at most 32 letters, digits, hyphens and underscores")
		case names[s.Name] != "":
			f.reject(key, "is a duplicate of the one on line %d", f.line(names[s.Name]))
		default:
			names[s.Name] = key
		}
		switch {
		case (s.URL != "") == (len(s.Command) > 0):
			f.reject(child(table, "command"), "or url must be set, and not both")
		case s.URL == "" && s.TokenEnv != "":
			f.reject(child(table, "token_env"), "is only for a server with a url; give a program its variables with env")
		case s.URL == "":
			f.checkProgram(table, s.Command, s.Env)
		case len(s.Env) > 0:
			f.reject(child(table, "env"), "is only for a server with a command; send a token with token_env")
		default:
			f.checkWebURL(child(table, "url"), new(s.URL), "https://example.com/mcp") // on a copy: a final slash matters here
			if s.TokenEnv != "" {
				f.checkVariable(child(table, "token_env"), s.TokenEnv)
			}
		}
		for j, name := range s.ReadOnly {
			if !s.Takes(name) {
				f.reject(element(child(table, "read_only"), j), "names a tool that is not in tools")
			}
		}
		s.Timeout.Duration = cmp.Or(s.Timeout.Duration, time.Minute)
		s.ConnectTimeout.Duration = cmp.Or(s.ConnectTimeout.Duration, 10*time.Second)
		f.checkCalls(table, &s.Level, &s.MaxOutput)
	}
}

// Takes reports whether the allow-list has the tool.
func (s MCPServer) Takes(tool string) bool { return s.Tools == nil || slices.Contains(s.Tools, tool) }
