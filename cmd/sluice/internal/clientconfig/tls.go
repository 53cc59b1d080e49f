package clientconfig

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"
	"strings"

	"sluice/geo/migrate/source"
)

// tls reads the settings that begin with prefix + "ssl.".
func (f *File) tls(prefix string) *source.TLS {
	get := func(names ...string) setting {
		for _, name := range names {
			if s := f.get(prefix + "ssl." + name); s.value != "" {
				return s
			}
		}
		return setting{}
	}
	t := &source.TLS{}
	switch s := f.get(prefix + "ssl.endpoint.identification.algorithm"); strings.ToLower(s.value) {
	case "", "none", `""`:
		t.AnyHost = s.key != ""
	case "https":
	default:
		f.fail(s, "%s is neither https nor empty", s.shown())
	}
	if s := f.get(prefix + "enable.ssl.certificate.verification"); strings.EqualFold(s.value, "false") {
		f.fail(s, "certificates are always verified; give their authority as ssl.ca.location")
	}
	if s := get("engine.factory.class"); s.key != "" && !strings.HasSuffix(s.value, ".DefaultSslEngineFactory") {
		f.fail(s, "%s is Java code, which cannot be run here; give the stores as files", s.shown())
	}
	// A store's content says what it is, as in Java, where the type JKS also reads PKCS12.
	for _, s := range []setting{get("truststore.type"), get("keystore.type")} {
		if !slices.Contains([]string{"", "JKS", "PKCS12", "PEM"}, strings.ToUpper(s.value)) {
			f.fail(s, "%s is not supported; convert the store to PKCS12 with keytool -importkeystore", s.shown())
		}
	}

	if s := get("truststore.certificates", "ca.pem", "truststore.location", "ca.location"); s.key != "" && s.value != "probe" {
		trusted := f.store(s, passwords{store: get("truststore.password").value})
		if len(trusted.certificates) == 0 {
			f.fail(s, "it has no certificate")
		}
		t.CA = encodeCertificates(trusted.certificates)
	}

	key := get("keystore.key", "key.pem", "keystore.location", "key.location")
	chain := get("keystore.certificate.chain", "certificate.pem", "certificate.location")
	if key.key == "" {
		if chain.key != "" {
			f.fail(chain, "the certificate's key is not given")
		}
		return t
	}
	p := passwords{store: get("keystore.password").value, wantKey: true}
	p.key = cmp.Or(get("key.password").value, p.store)
	own := f.store(key, p)
	if chain.key != "" {
		own.certificates = append(f.store(chain, passwords{}).certificates, own.certificates...)
	}
	var err error
	if t.Cert, t.Key, err = own.identity(); err != nil {
		f.fail(key, "%w", err)
	}
	return t
}

// store reads one that is in a setting, or in the file that it names.
func (f *File) store(s setting, p passwords) store {
	data := []byte(s.value)
	if strings.HasSuffix(s.key, ".location") {
		data = f.content(s)
	}
	if f.err != nil {
		return store{}
	}
	read, err := parseStore(data, p)
	if err != nil {
		f.fail(s, "%w", err)
	}
	return read
}

// identity is the key with its own certificate and that one's issuers, of all that a store may have.
func (s store) identity() (chainPEM, keyPEM string, err error) {
	switch {
	case len(s.keys) == 0:
		return "", "", errors.New("it has no private key")
	case len(s.keys) > 1:
		return "", "", errors.New("it has more than one private key; copy the client's to a store of its own with keytool -importkeystore -srcalias")
	}
	signer, ok := s.keys[0].(crypto.Signer)
	der, err := x509.MarshalPKCS8PrivateKey(s.keys[0])
	if err != nil || !ok {
		return "", "", errors.New("its key is not RSA, ECDSA or Ed25519")
	}
	var chain []*x509.Certificate
	next := func(c *x509.Certificate) bool {
		if len(chain) == 0 {
			public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
			return ok && public.Equal(signer.Public())
		}
		return bytes.Equal(c.RawSubject, chain[len(chain)-1].RawIssuer) && !slices.ContainsFunc(chain, c.Equal)
	}
	for i := slices.IndexFunc(s.certificates, next); i >= 0; i = slices.IndexFunc(s.certificates, next) {
		chain = append(chain, s.certificates[i])
	}
	if len(chain) == 0 {
		return "", "", errors.New("no certificate that is given is for its key")
	}
	return encodeCertificates(chain), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})), nil
}

func encodeCertificates(list []*x509.Certificate) string {
	var text strings.Builder
	for _, c := range list {
		text.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw}))
	}
	return text.String()
}
