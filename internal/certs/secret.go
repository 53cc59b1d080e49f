package certs

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"slices"
	"strings"
	"time"
)

const (
	minSecretBytes = 32
	maxSecrets     = 8
	// authorityLabel is part of the protocol between nodes: another gives other keys.
	authorityLabel = "sluice node authority v1"
)

// OpenSecret follows a file of secrets, one a line, until Close. Each secret and the
// cluster's name give an authority's key. All of them sign one intermediate, so two
// nodes trust each other if they have any secret in common:
//
//	authority of each secret -> intermediate, new at each load -> this node
func OpenSecret(file File, cluster string, r Reports) (*Nodes, error) {
	w, err := watch("nodes", []File{file}, func(contents [][]byte) (*bundle, error) {
		secrets, err := parseSecrets(file, string(contents[0]))
		if err != nil {
			return nil, err
		}
		return derive(secrets, cluster)
	}, r)
	if err != nil {
		return nil, err
	}
	return &Nodes{files: w, name: NodeName(cluster), fromSecret: true}, nil
}

func parseSecrets(file File, text string) (secrets []string, err error) {
	const advice = "make one with: openssl rand -base64 32"
	for i, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		switch line = strings.TrimSpace(line); {
		case line == "" || line[0] == '#' || slices.Contains(secrets, line):
		case strings.ContainsFunc(line, func(r rune) bool { return r <= ' ' || r > '~' }):
			// Or a line of prose, which anyone could guess, would let its guesser in.
			return nil, file.errorf("has, on line %d, a space or a character that is not printable ASCII; a secret has neither; %s", i+1, advice)
		case len(line) < minSecretBytes:
			return nil, file.errorf("has, on line %d, a secret shorter than %d characters; %s", i+1, minSecretBytes, advice)
		case len(secrets) == maxSecrets:
			return nil, file.errorf("has more than %d secrets", maxSecrets)
		default:
			secrets = append(secrets, line)
		}
	}
	if len(secrets) == 0 {
		return nil, file.errorf("has no secret; %s", advice)
	}
	return secrets, nil
}

func derive(secrets []string, cluster string) (*bundle, error) {
	_, middleKey, _ := ed25519.GenerateKey(nil) // the system's randomness cannot fail
	_, ownKey, _ := ed25519.GenerateKey(nil)
	b := &bundle{own: &tls.Certificate{PrivateKey: ownKey}, pool: x509.NewCertPool()}
	var middle *x509.Certificate
	for _, secret := range secrets {
		seed, err := hkdf.Key(sha256.New, []byte(secret), []byte(authorityLabel), cluster, ed25519.SeedSize)
		if err != nil {
			return nil, err
		}
		rootKey, template := ed25519.NewKeyFromSeed(seed), authority("Sluice cluster")
		root, err := sign(template, rootKey, template, rootKey)
		if err != nil {
			return nil, err
		}
		b.pool.AddCert(root)
		if middle, err = sign(authority("Sluice node's issuer"), middleKey, root, rootKey); err != nil {
			return nil, err
		}
		b.own.Certificate = append(b.own.Certificate, middle.Raw)
	}
	leaf, err := sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Sluice node"}, DNSNames: []string{NodeName(cluster)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, ownKey, middle, middleKey)
	if err != nil {
		return nil, err
	}
	b.own.Leaf, b.own.Certificate = leaf, slices.Insert(b.own.Certificate, 0, leaf.Raw)
	return b, nil
}

func authority(name string) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
}

// sign makes a certificate that is valid at any time, so that no clock can split a cluster.
func sign(template *x509.Certificate, key ed25519.PrivateKey, parent *x509.Certificate, signer ed25519.PrivateKey) (*x509.Certificate, error) {
	template.NotBefore, template.NotAfter = time.Unix(0, 0), time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}
