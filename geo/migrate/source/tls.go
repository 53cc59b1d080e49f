package source

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"
)

const dialTimeout = 5 * time.Second

func (t *TLS) dialer() (func(ctx context.Context, network, addr string) (net.Conn, error), error) {
	var roots *x509.CertPool
	if t.CA != "" {
		if roots = x509.NewCertPool(); !roots.AppendCertsFromPEM([]byte(t.CA)) {
			return nil, errors.New("the trusted certificates are not PEM")
		}
	}
	var own []tls.Certificate
	if t.Cert != "" || t.Key != "" {
		pair, err := tls.X509KeyPair([]byte(t.Cert), []byte(t.Key))
		if err != nil {
			return nil, fmt.Errorf("the client's certificate: %w", err)
		}
		own = append(own, pair)
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		host, _, err := net.SplitHostPort(addr)
		if err != nil {
			return nil, err
		}
		dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: &tls.Config{
			MinVersion: tls.VersionTLS12, ServerName: host, Certificates: own,
			InsecureSkipVerify: true, // for verify to do it
			VerifyConnection:   func(state tls.ConnectionState) error { return t.verify(state.PeerCertificates, roots, host) },
		}}
		return dialer.DialContext(ctx, network, addr)
	}, nil
}

// verify accepts what Java's clients do. Unlike Go's, they go by the common name of a
// certificate that has no other, and many brokers have one that keytool made so.
func (t *TLS) verify(chain []*x509.Certificate, roots *x509.CertPool, host string) error {
	leaf, opts := *chain[0], x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		opts.Intermediates.AddCert(cert)
	}
	if _, err := leaf.Verify(opts); err != nil {
		return fmt.Errorf("%w; check the trust store", err)
	}
	if len(leaf.DNSNames) == 0 {
		leaf.DNSNames = []string{leaf.Subject.CommonName}
	}
	if err := leaf.VerifyHostname(host); err != nil && !t.AnyHost {
		return fmt.Errorf("%w; use a name that it has, or an empty ssl.endpoint.identification.algorithm", err)
	}
	return nil
}
