package harness

import (
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// RunProxy starts a `sluice proxy` on an IP address of this machine, for the length of a test. It has
// the authentication, the TLS and the secret that the cluster was laid out with, and is not among its Nodes.
func RunProxy(t testing.TB, c *Cluster, host string, flags ...string) *Node {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var etcd []string
	for _, n := range c.Nodes {
		if n.EtcdAddr != "" {
			etcd = append(etcd, "http://"+n.EtcdAddr)
		}
	}
	first := c.Nodes[0]
	p := &Node{LogPath: filepath.Join(t.TempDir(), "proxy.log"), AdminPassword: first.AdminPassword}
	p.argv, p.probe = []string{first.argv[0], "proxy", "--cluster", first.Flag("--cluster"), "--etcd", strings.Join(etcd, ",")}, p.readyz
	listen := func(flag string) string {
		addr, err := c.ReserveAddr()
		must(err)
		_, port, err := net.SplitHostPort(addr)
		must(err)
		p.AddFlags(flag, net.JoinHostPort(host, port))
		return p.Flag(flag)
	}
	p.KafkaAddr, p.PulsarAddr, p.HTTPAddr = listen("--kafka-addr"), listen("--pulsar-addr"), listen("--http-addr")
	if slices.Contains(first.argv, "--auth") {
		p.AddFlags("--auth")
	}
	if c.PKI != nil {
		server, err := c.PKI.Server(host)
		must(err)
		p.AddFlags("--tls-cert", server.CertFile, "--tls-key", server.KeyFile)
		p.KafkaTLSAddr, p.PulsarTLSAddr, p.HTTPTLSAddr = listen("--kafka-tls-addr"), listen("--pulsar-tls-addr"), listen("--http-tls-addr")
	}
	for _, flag := range []string{"--tls-client-ca", "--cluster-secret-file"} {
		if value := first.Flag(flag); value != "" {
			p.AddFlags(flag, value)
		}
	}
	p.AddFlags(flags...)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("log of the proxy:\n%s", p.LogTail())
		}
	})
	must(p.Start(t.Context()))
	return p
}
