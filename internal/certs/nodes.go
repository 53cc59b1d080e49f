package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

const nodeDomain = ".nodes.sluice.internal"

// NodeName is the DNS name that marks a certificate as that of one of a cluster's nodes, unless the operator picks another.
func NodeName(cluster string) string { return cluster + nodeDomain }

// IsNode reports whether a certificate, which may be forged, claims to be that of some cluster's node.
func IsNode(c *x509.Certificate) bool {
	return slices.ContainsFunc(c.DNSNames, func(name string) bool { return strings.HasSuffix(name, nodeDomain) })
}

// MismatchError says why two nodes do not trust each other. Trying again will not help.
type MismatchError string

func (e MismatchError) Error() string { return string(e) }

// What a dialler learns when only one side has TLS.
const (
	ErrNeedsTLS MismatchError = "it requires TLS between nodes; give this node the cluster's --cluster-secret-file, or its --peer-cert, --peer-key and --peer-ca"
	ErrHasNoTLS MismatchError = "it has no TLS between nodes, and this node has; give --cluster-secret-file or --peer-cert to every node or to none"
)

// Explain makes a MismatchError of a dialler's error that shows one, and returns any other as it is.
func Explain(err error) error {
	if mismatch, ok := errors.AsType[MismatchError](err); ok {
		return mismatch
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return ErrHasNoTLS
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return MismatchError(fmt.Sprintf("it refuses this node's certificate (%v)", alert.Err))
	}
	return err
}

// Nodes is how the nodes of a cluster know one another. A node is whoever holds a
// certificate from a trusted authority that has the nodes' name. Host names are not
// compared, as every node is trusted alike. A nil *Nodes is a cluster without TLS.
type Nodes struct {
	files      *watched[bundle]
	name       string
	fromSecret bool
}

// OpenNodes follows the operator's own certificates until Close. It requires name of every
// node, so that an authority which also signs for clients does not make nodes of them.
func OpenNodes(files Files, name string, r Reports) (*Nodes, error) {
	n := &Nodes{name: name}
	var err error
	n.files, err = watch("nodes", files.list(), func(contents [][]byte) (*bundle, error) {
		b, err := files.parse(contents)
		if err != nil {
			return nil, err
		}
		chain, err := x509.ParseCertificates(slices.Concat(b.own.Certificate...))
		if err != nil {
			return nil, err
		}
		for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
			if err := n.verify(b, chain, usage); err != nil {
				return nil, files.Cert.errorf("cannot serve a node, as server and as client: %w", err)
			}
		}
		return b, nil
	}, r)
	if err != nil {
		return nil, err
	}
	reportExpiry(r, "nodes", func() *x509.Certificate { return n.files.current.Load().own.Leaf })
	return n, nil
}

// Server is for a port that only nodes may use.
func (n *Nodes) Server() *tls.Config {
	if n == nil {
		return nil
	}
	cfg := n.config(x509.ExtKeyUsageClientAuth)
	cfg.ClientAuth = tls.RequireAnyClientCert
	cfg.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return n.files.current.Load().own, nil }
	return cfg
}

// Client is for dialling any node.
func (n *Nodes) Client() *tls.Config {
	if n == nil {
		return nil
	}
	cfg := n.config(x509.ExtKeyUsageServerAuth)
	cfg.InsecureSkipVerify = true // in favour of VerifyConnection, whose authorities can change
	cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return n.files.current.Load().own, nil }
	return cfg
}

func (n *Nodes) config(theirs x509.ExtKeyUsage) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			return n.verify(n.files.current.Load(), state.PeerCertificates, theirs)
		},
	}
}

func (n *Nodes) verify(trusted *bundle, chain []*x509.Certificate, usage x509.ExtKeyUsage) error {
	if len(chain) == 0 {
		return MismatchError("it shows no certificate")
	}
	leaf := chain[0]
	// Not VerifyHostname, which a wildcard would satisfy.
	if !slices.ContainsFunc(leaf.DNSNames, func(name string) bool { return strings.EqualFold(name, n.name) }) {
		for _, name := range leaf.DNSNames {
			if cluster, ok := strings.CutSuffix(name, nodeDomain); ok && n.fromSecret {
				return MismatchError(fmt.Sprintf("it is a node of cluster %.64q; check --cluster", cluster))
			}
		}
		return MismatchError(fmt.Sprintf("its certificate lacks the DNS name %s, which marks a node of this cluster", n.name))
	}
	_, err := leaf.Verify(x509.VerifyOptions{Roots: trusted.pool, Intermediates: poolOf(chain[1:]), KeyUsages: []x509.ExtKeyUsage{usage}})
	switch {
	case err == nil:
		return nil
	case n.fromSecret:
		return MismatchError("it has none of the secrets in this node's --cluster-secret-file")
	default:
		return MismatchError("its certificate fails against --peer-ca: " + err.Error())
	}
}

// Close stops following the files.
func (n *Nodes) Close() error {
	n.files.close()
	return nil
}
