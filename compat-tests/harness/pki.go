package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// A PKI is a certificate authority, which keeps what it issues in one directory.
type PKI struct {
	CAFile string // its own certificate

	dir  string
	root *x509.Certificate
	key  *ecdsa.PrivateKey
}

// A KeyPair is a certificate and its PKCS #8 key, as PEM files and in memory.
type KeyPair struct {
	CertFile, KeyFile string
	Certificate       tls.Certificate
}

// NewPKI makes an authority in dir.
func NewPKI(dir string) (*PKI, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	p := &PKI{dir: dir}
	pair, err := p.Issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test CA " + rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	if err != nil {
		return nil, err
	}
	p.CAFile, p.root, p.key = pair.CertFile, pair.Certificate.Leaf, pair.Certificate.PrivateKey.(*ecdsa.PrivateKey)
	return p, nil
}

// Server issues a certificate for localhost, 127.0.0.1, 127.0.0.2 and any other hosts.
func (p *PKI) Server(hosts ...string) (KeyPair, error) {
	return p.Issue(forHosts(hosts, x509.ExtKeyUsageServerAuth))
}

// Node is Server for one that also dials others.
func (p *PKI) Node(hosts ...string) (KeyPair, error) {
	return p.Issue(forHosts(hosts, x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth))
}

func forHosts(hosts []string, usage ...x509.ExtKeyUsage) *x509.Certificate {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "localhost"}, ExtKeyUsage: usage}
	for _, host := range append([]string{"localhost", "127.0.0.1", frontHost}, hosts...) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

// Client issues a certificate whose common name is name.
func (p *PKI) Client(name string) (KeyPair, error) {
	return p.Issue(&x509.Certificate{Subject: pkix.Name{CommonName: name}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
}

// Issue signs a template for a new key. Unless the template says, it is valid for a day.
func (p *PKI) Issue(template *x509.Certificate) (KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return KeyPair{}, err
	}
	if template.NotAfter.IsZero() {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	}
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	parent, signer := p.root, p.key
	if parent == nil {
		parent, signer = template, key
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return KeyPair{}, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return KeyPair{}, err
	}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	base := filepath.Join(p.dir, rand.Text())
	pair := KeyPair{CertFile: base + ".crt", KeyFile: base + ".key"}
	pair.Certificate, err = tls.X509KeyPair(certPEM, keyPEM)
	return pair, errors.Join(err, os.WriteFile(pair.CertFile, certPEM, 0o644), os.WriteFile(pair.KeyFile, keyPEM, 0o600))
}

// ClientConfig trusts the authority, and shows any of the pairs that the server asks for.
func (p *PKI) ClientConfig(pairs ...KeyPair) *tls.Config {
	cfg := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	cfg.RootCAs.AddCert(p.root)
	for _, pair := range pairs {
		cfg.Certificates = append(cfg.Certificates, pair.Certificate)
	}
	return cfg
}
