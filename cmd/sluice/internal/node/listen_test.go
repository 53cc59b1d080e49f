package node

import (
	"net/netip"
	"strings"
	"testing"
)

// It binds nothing.
func TestOnlyInsecureAllowsAnAddressBeyondLoopback(t *testing.T) {
	for addr, loopback := range map[string]bool{
		"127.0.0.2:1": true, "[::1]:1": true, "localhost:1": true,
		"192.0.2.1:1": false, "0.0.0.0:1": false, "[::]:1": false, ":1": false,
	} {
		for _, insecure := range []bool{false, true} {
			s := Settings{insecure: insecure, advertiseHost: "localhost"}
			if _, err := s.resolve(t.Context(), request{setting: "kafka-addr", addr: addr}); (err == nil) != (loopback || insecure) {
				t.Errorf("%s with insecure %t: %v", addr, insecure, err)
			}
		}
	}
}

// Nor does this.
func TestEachKindOfPortNeedsItsOwnGuardBeyondLoopback(t *testing.T) {
	const ports = "--kafka-addr 192.0.2.1:1 --pulsar-addr= --http-addr= --http-tls-addr 192.0.2.1:2 --tls-cert c --tls-key k " +
		"--listener a=pulsar://192.0.2.1:3 --peer-addr 192.0.2.1:4 --etcd-addr 192.0.2.1:5 --etcd-member-addr 192.0.2.1:6 "
	const clients, nodes = "kafka-addr http-tls-addr listener", "peer-addr etcd-addr etcd-member-addr"
	for guards, want := range map[string]string{
		"":                                       clients + " " + nodes,
		"--auth":                                 nodes,
		"--auth --anonymous-role guest":          nodes,
		"--cluster-secret-file s":                clients,
		"--peer-cert c --peer-key k --peer-ca a": clients,
		"--auth --cluster-secret-file s":         "",
		"--insecure":                             "",
	} {
		s, err := checked(t, ports+guards)
		if err != nil {
			t.Fatal(err)
		}
		var requests []request
		for _, l := range s.listeners {
			requests = append(requests, s.clientRequest(l))
		}
		var refused []string
		for _, r := range append(requests, s.nodeRequests()...) {
			if _, err := s.resolve(t.Context(), r); err != nil {
				refused = append(refused, r.setting)
			}
		}
		if got := strings.Join(refused, " "); got != want {
			t.Errorf("with %q, these are refused: %s", guards, got)
		}
	}
}

func TestPortThatUndoesAuthIsWarnedOf(t *testing.T) {
	for _, c := range []struct{ line, ip, want string }{
		{"--insecure", "192.0.2.1", ""},
		{"--auth", "127.0.0.1", "peer-addr etcd-members"},
		{"--auth --cluster-secret-file s", "127.0.0.1", ""},
		{"--auth --cluster-secret-file s", "192.0.2.1", "kafka-addr"},
	} {
		s, err := checked(t, "--pulsar-addr= --http-addr= --http-tls-addr :1 --tls-cert c --tls-key k "+c.line)
		if err != nil {
			t.Fatal(err)
		}
		var warned []string
		for _, r := range append(s.nodeRequests(), s.clientRequest(s.listeners[0]), s.clientRequest(s.listeners[1])) {
			if s.gap(r, netip.MustParseAddr(c.ip)) != "" {
				warned = append(warned, r.setting)
			}
		}
		if got := strings.Join(warned, " "); got != c.want {
			t.Errorf("%+v: warned of %q", c, got)
		}
	}
}
