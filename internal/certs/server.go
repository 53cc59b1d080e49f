package certs

import (
	"crypto/tls"
	"crypto/x509"
)

// Server is what the clients' TLS listeners show, and whose certificates they take.
type Server struct{ files *watched[bundle] }

// OpenServer loads the files and follows them until Close. The CA, which is the clients', may be left out.
func OpenServer(files Files, r Reports) (*Server, error) {
	const use = "clients"
	w, err := watch(use, files.list(), files.parse, r)
	if err != nil {
		return nil, err
	}
	reportExpiry(r, use, func() *x509.Certificate { return w.current.Load().own.Leaf })
	return &Server{w}, nil
}

// Config is for tls.NewListener. A client need show no certificate, but one that it shows must be good.
func (s *Server) Config() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		b := s.files.current.Load()
		cfg := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*b.own}, SessionTicketsDisabled: true}
		if b.pool != nil {
			cfg.ClientAuth, cfg.ClientCAs = tls.VerifyClientCertIfGiven, b.pool
		}
		return cfg, nil
	}}
}

// CheckHost says why a client that dials host would refuse the certificate in use, if its names are why.
func (s *Server) CheckHost(host string) error {
	return s.files.current.Load().own.Leaf.VerifyHostname(host)
}

// Close stops following the files.
func (s *Server) Close() error {
	s.files.close()
	return nil
}
