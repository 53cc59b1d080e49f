package harness

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
)

// The superuser of a cluster that is laid out WithAuth.
const (
	AdminUser     = "admin"
	AdminPassword = "admin-password-for-tests"
)

// A Layout lays a cluster out under a directory.
type Layout = func(dir string) (*Cluster, error)

// Standalone is the Layout of NewStandalone.
func Standalone(flags ...string) Layout {
	return func(dir string) (*Cluster, error) { return NewStandalone(dir, flags...) }
}

// Serve is the Layout of NewServe.
func Serve(nodes int, flags ...string) Layout {
	return func(dir string) (*Cluster, error) { return NewServe(dir, nodes, flags...) }
}

// With changes a cluster after it is laid out and before it starts.
func With(layout Layout, change func(c *Cluster, dir string) error) Layout {
	return func(dir string) (*Cluster, error) {
		c, err := layout(dir)
		if err != nil {
			return nil, err
		}
		if err := change(c, dir); err != nil {
			c.Close()
			return nil, err
		}
		return c, nil
	}
}

// Secured is WithAuth and WithTLS, with client certificates.
func Secured(layout Layout) Layout { return WithTLS(WithAuth(layout)) }

// WithAuth makes clients log in.
func WithAuth(layout Layout) Layout {
	return With(layout, func(c *Cluster, _ string) error {
		for _, n := range c.Nodes {
			n.AdminPassword = AdminPassword
			n.Env = append(n.Env, "SLUICE_ADMIN_PASSWORD="+AdminPassword)
			n.AddFlags("--auth")
		}
		return nil
	})
}

// WithTLS puts a TLS listener beside each plain one, with a certificate from the
// cluster's PKI. Nodes that have --auth take its clients' certificates too.
func WithTLS(layout Layout) Layout {
	return With(layout, func(c *Cluster, dir string) (err error) {
		if c.PKI, err = NewPKI(filepath.Join(dir, "pki")); err != nil {
			return err
		}
		server, err := c.PKI.Server()
		if err != nil {
			return err
		}
		for _, n := range c.Nodes {
			n.AddFlags("--tls-cert", server.CertFile, "--tls-key", server.KeyFile)
			if slices.Contains(n.argv, "--auth") {
				n.AddFlags("--tls-client-ca", c.PKI.CAFile)
			}
			for _, l := range []struct {
				flag, plain string
				addr        *string
			}{
				{"--kafka-tls-addr", n.KafkaAddr, &n.KafkaTLSAddr},
				{"--pulsar-tls-addr", n.PulsarAddr, &n.PulsarTLSAddr},
				{"--http-tls-addr", n.HTTPAddr, &n.HTTPTLSAddr},
			} {
				if l.plain == "" {
					continue
				}
				if *l.addr, err = c.ReserveAddr(); err != nil {
					return err
				}
				n.AddFlags(l.flag, *l.addr)
			}
		}
		return nil
	})
}

// WithSecret has the nodes prove themselves to one another, from the cluster's SecretFile.
func WithSecret(layout Layout) Layout {
	return With(layout, func(c *Cluster, dir string) error {
		c.SecretFile = filepath.Join(dir, "cluster.secret")
		for _, n := range c.Nodes {
			n.AddFlags("--cluster-secret-file", c.SecretFile)
		}
		return os.WriteFile(c.SecretFile, []byte(rand.Text()+rand.Text()+"\n"), 0o600)
	})
}

// Flag returns the last value that the node is given for a flag, such as "--peer-addr", or "".
func (n *Node) Flag(name string) string {
	for i, arg := range slices.Backward(n.argv[:len(n.argv)-1]) {
		if arg == name {
			return n.argv[i+1]
		}
	}
	return ""
}

// KafkaTLSAddrs is KafkaAddrs for the TLS listeners.
func (c *Cluster) KafkaTLSAddrs() []string {
	var addrs []string
	for _, n := range c.Nodes {
		if n.KafkaTLSAddr != "" {
			addrs = append(addrs, n.KafkaTLSAddr)
		}
	}
	return addrs
}
