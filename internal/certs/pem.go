package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"strings"
)

// Files are a certificate with its chain, its key, and the authorities that vouch for the other side.
type Files struct{ Cert, Key, CA File }

// bundle is what Files hold. What has no file is nil.
type bundle struct {
	own  *tls.Certificate
	pool *x509.CertPool
}

func (f Files) list() []File { return []File{f.Cert, f.Key, f.CA} }

// parse takes the contents of list.
func (f Files) parse(contents [][]byte) (*bundle, error) {
	b := &bundle{}
	if f.Cert.Path != "" {
		chain, err := parseCertificates(f.Cert, contents[0])
		if err != nil {
			return nil, err
		}
		if bytes.Contains(contents[1], []byte("ENCRYPTED")) {
			return nil, f.Key.errorf("is encrypted; give a key that has no passphrase")
		}
		pair, err := tls.X509KeyPair(contents[0], contents[1])
		if err != nil {
			return nil, f.Key.errorf("is not the key of %s: %s", f.Cert.Path, strings.TrimPrefix(err.Error(), "tls: "))
		}
		pair.Leaf, b.own = chain[0], &pair
	}
	if f.CA.Path != "" {
		authorities, err := parseCertificates(f.CA, contents[2])
		if err != nil {
			return nil, err
		}
		b.pool = poolOf(authorities)
	}
	return b, nil
}

// parseCertificates refuses a file that is cut short, of which crypto/tls would take the first part.
func parseCertificates(f File, data []byte) ([]*x509.Certificate, error) {
	var list []*x509.Certificate
	blocks := 0
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if blocks++; block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, f.errorf("has a certificate that cannot be read: %w", err)
		}
		list = append(list, certificate)
	}
	switch {
	case blocks != bytes.Count(data, []byte("-----BEGIN")):
		return nil, f.errorf("has a PEM block that is cut short or damaged")
	case len(list) == 0:
		return nil, f.errorf("has no certificate in PEM form")
	}
	return list, nil
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, c := range certificates {
		pool.AddCert(c)
	}
	return pool
}
