package certs

import (
	"crypto/tls"
	"crypto/x509"
)

// Client is how a node dials a server that is not one of ours.
type Client struct{ files *watched[bundle] }

// OpenClient loads the files and follows them until Close. Without a CA the system's
// authorities are trusted, and without a certificate none is shown. use labels the metrics.
func OpenClient(use string, files Files, r Reports) (*Client, error) {
	w, err := watch(use, files.list(), files.parse, r)
	if err != nil {
		return nil, err
	}
	if files.Cert.Path != "" {
		reportExpiry(r, use, func() *x509.Certificate { return w.current.Load().own.Leaf })
	}
	return &Client{w}, nil
}

// Config is for one connection, as it does not follow the files.
func (c *Client) Config() *tls.Config {
	b := c.files.current.Load()
	cfg := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: b.pool}
	if b.own != nil {
		cfg.Certificates = []tls.Certificate{*b.own}
	}
	return cfg
}

// Close stops following the files.
func (c *Client) Close() error {
	c.files.close()
	return nil
}
