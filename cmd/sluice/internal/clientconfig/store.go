package clientconfig

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"

	"software.sslmate.com/src/go-pkcs12"
)

var (
	errStorePassword = errors.New("the store's password is wrong or missing, or the store is damaged")
	errKeyPassword   = errors.New("the key is encrypted, and ssl.key.password is wrong or missing")
)

// store is what a trust store or a key store holds.
type store struct {
	certificates []*x509.Certificate
	keys         []any
}

type passwords struct {
	store, key string
	wantKey    bool
}

func parseStore(data []byte, p passwords) (s store, err error) {
	defer func() {
		if recover() != nil { // the libraries hand a ciphertext of any length to crypto/cipher
			s, err = store{}, errors.New("it is damaged")
		}
	}()
	switch {
	case bytes.HasPrefix(data, []byte(jksMagic)):
		return parseJKS(data, p)
	case bytes.HasPrefix(data, []byte("\xce\xce\xce\xce")):
		return store{}, errors.New("JCEKS is not supported; convert the store to PKCS12 with keytool -importkeystore")
	case len(data) > 1 && data[0] == 0x30 && data[1] >= 0x80: // a long sequence of ASN.1, which no text begins like
		return parsePKCS12(data, p)
	}
	text, err := textOf(data)
	if err != nil || !pemBegin.MatchString(text) {
		return store{}, errors.New("it is not JKS, PKCS12 or PEM")
	}
	return parsePEM(text, p)
}

func parsePKCS12(data []byte, p passwords) (store, error) {
	if certificates, err := x509.ParseCertificates(data); err == nil { // a bare .der or .cer
		return store{certificates: certificates}, nil
	}
	trusted, notTrust := pkcs12.DecodeTrustStore(data, p.store)
	if notTrust == nil {
		return store{certificates: trusted}, nil
	}
	key, first, rest, err := pkcs12.DecodeChain(data, p.store)
	switch {
	case err == nil:
		return store{append([]*x509.Certificate{first}, rest...), []any{key}}, nil
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return store{}, errStorePassword
	case !p.wantKey:
		err = notTrust
	}
	return store{}, fmt.Errorf("it cannot be read (%.200s); convert it to PEM with openssl pkcs12", err.Error())
}

// addCertificate passes over, in a trust store, one that Go will not parse, as some old roots in a JDK's are.
func (s *store) addCertificate(der []byte, p passwords) error {
	c, err := x509.ParseCertificate(der)
	if err == nil {
		s.certificates = append(s.certificates, c)
	} else if p.wantKey {
		return fmt.Errorf("a certificate cannot be read: %w", err)
	}
	return nil
}
