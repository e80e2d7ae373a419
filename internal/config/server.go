package config

// Server says how connections from other hosts are protected.
type Server struct {
	TLSCert     string `toml:"tls_cert" doc:"The path of a PEM certificate chain. HTTP then uses TLS, and so does the embedded NATS server if it listens beyond loopback."`
	TLSKey      string `toml:"tls_key" doc:"The path of the certificate's PEM private key."`
	BehindProxy bool   `toml:"behind_proxy" doc:"States that a proxy or a private network encrypts the traffic, so that the daemon may listen beyond loopback without TLS."`
}

func (f *file) checkServer(s *Server) {
	s.TLSCert, s.TLSKey = f.resolve("server.tls_cert", s.TLSCert), f.resolve("server.tls_key", s.TLSKey)
	switch {
	case s.TLSCert != "" && s.TLSKey == "":
		f.reject("server.tls_cert", "needs tls_key beside it")
	case s.TLSKey != "" && s.TLSCert == "":
		f.reject("server.tls_key", "needs tls_cert beside it")
	}
}
