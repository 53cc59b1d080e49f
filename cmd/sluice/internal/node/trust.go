package node

import (
	"cmp"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/spf13/pflag"

	"sluice/internal/certs"
	"sluice/internal/config"
	"sluice/metadata"
)

// trustSettings say how this node and the others, and an external etcd, know each other.
type trustSettings struct {
	secret     certs.File
	peer, etcd certs.Files
	peerName   string
}

func (t *trustSettings) bind(f *pflag.FlagSet) {
	file := func(file *certs.File, setting, usage string) {
		file.Setting = setting
		f.StringVar(&file.Path, setting, "", usage)
	}
	file(&t.secret, "cluster-secret-file", "a file of secrets, one a line; nodes that share one speak mutual TLS on the peer and etcd ports")
	file(&t.peer.Cert, "peer-cert", "in place of a secret, the PEM certificate that this node shows to the others")
	file(&t.peer.Key, "peer-key", "the PEM key of --peer-cert")
	file(&t.peer.CA, "peer-ca", "the PEM authorities of the nodes' certificates")
	f.StringVar(&t.peerName, "peer-cert-name", "", "the DNS name that every node's certificate has, and no other (default "+certs.NodeName("CLUSTER")+")")
	file(&t.etcd.CA, "etcd-ca", "the PEM authorities of an external etcd's certificates (default the system's)")
	file(&t.etcd.Cert, "etcd-cert", "the PEM certificate that this node shows to an external etcd")
	file(&t.etcd.Key, "etcd-key", "the PEM key of --etcd-cert")
}

// enforced is true if the peer and etcd ports take only nodes.
func (t *trustSettings) enforced() bool { return t.secret.Path != "" || t.peer.Cert.Path != "" }

func (t *trustSettings) externalTLS() bool { return t.etcd.CA.Path != "" || t.etcd.Cert.Path != "" }

func (s *Settings) checkTrust() error {
	t := &s.trust
	if err := cmp.Or(together(t.peer.Cert, t.peer.Key, t.peer.CA), together(t.etcd.Cert, t.etcd.Key)); err != nil {
		return err
	}
	https := func(endpoint string) bool { return strings.HasPrefix(endpoint, "https://") }
	allHTTPS := len(s.etcdURLs) > 0 && !slices.ContainsFunc(s.etcdURLs, func(endpoint string) bool { return !https(endpoint) })
	switch {
	case t.secret.Path != "" && t.peer.Cert.Path != "":
		return config.Errorf("peer-cert", "give it or --cluster-secret-file, not both")
	case t.peerName != "" && t.peer.Cert.Path == "":
		return config.Errorf("peer-cert-name", "it does nothing without --peer-cert")
	case t.etcd.CA.Path != "" && !allHTTPS:
		return config.Errorf("etcd-ca", "it is for an external etcd, whose URLs in --etcd all begin with https://")
	case t.etcd.Cert.Path != "" && !allHTTPS:
		return config.Errorf("etcd-cert", "it is for an external etcd, whose URLs in --etcd all begin with https://")
	}
	return nil
}

// together refuses some of the files without the rest.
func together(files ...certs.File) error {
	given := slices.IndexFunc(files, func(f certs.File) bool { return f.Path != "" })
	lacking := slices.IndexFunc(files, func(f certs.File) bool { return f.Path == "" })
	if given >= 0 && lacking >= 0 {
		return config.Errorf(files[given].Setting, "it needs --%s too", files[lacking].Setting)
	}
	return nil
}

// openTrust loads what this node shows to the others, and to an external etcd.
func (n *Node) openTrust() (err error) {
	s, t, reports := n.settings, &n.settings.trust, certs.Reports{Logger: n.logger, Metrics: n.metrics}
	switch {
	case t.secret.Path != "":
		n.nodes, err = certs.OpenSecret(t.secret, s.cluster, reports)
	case t.peer.Cert.Path != "":
		n.nodes, err = certs.OpenNodes(t.peer, cmp.Or(t.peerName, certs.NodeName(s.cluster)), reports)
	}
	if err != nil {
		return err
	}
	if n.nodes != nil {
		n.onClose("the nodes' certificates", n.nodes.Close)
	}
	if t.externalTLS() {
		if n.externalEtcd, err = certs.OpenClient("etcd", t.etcd, reports); err != nil {
			return err
		}
		n.onClose("etcd's certificates", n.externalEtcd.Close)
	}
	return nil
}

// metadataConfig is how to reach an etcd outside this process. It follows openTrust.
func (n *Node) metadataConfig() metadata.Config {
	s := n.settings
	return metadata.Config{
		Cluster: s.cluster, Endpoints: s.etcdURLs, Join: !s.standalone && !s.has(roleMetadata),
		Nodes: n.nodes, External: n.externalEtcd, PlainEtcd: s.insecure, Logger: n.logger,
	}
}

// handshakeFailures counts those of one port.
func (n *Node) handshakeFailures(protocol, listener string) func() {
	return promauto.With(n.metrics).NewCounter(prometheus.CounterOpts{
		Name: "sluice_tls_handshake_failures_total", Help: "TLS handshakes that a client began and that did not end well.",
		ConstLabels: prometheus.Labels{"protocol": protocol, "listener": listener},
	}).Inc
}
