package config

// MCPServer is a server whose tools the agent gets.
type MCPServer struct{}

func (f *file) checkMCPServers([]MCPServer) {}
