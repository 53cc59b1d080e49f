package rpc

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"sluice/internal/certs"
)

// nodesWith is nil for no secret.
func nodesWith(t *testing.T, secret string) *certs.Nodes {
	if secret == "" {
		return nil
	}
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(strings.Repeat(secret, 32)), 0o600); err != nil {
		t.Fatal(err)
	}
	nodes, err := certs.OpenSecret(certs.File{Path: path}, "test", certs.Reports{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { nodes.Close() })
	return nodes
}

func serveWith(t *testing.T, secret string, failed func()) (*Server, string) {
	l := listen(t)
	s := NewServer(ServerConfig{Cluster: testCluster, TLS: nodesWith(t, secret).Server(), HandshakeFailed: failed})
	s.Register(testService(), handlers(acceptPost, echo))
	go func() { _ = s.Serve(l) }()
	t.Cleanup(func() { s.Close() })
	return s, l.Addr().String()
}

func TestCallsCrossTLS(t *testing.T) {
	_, addr := serveWith(t, "a", nil)
	c := connect(t, addr, ClientConfig{TLS: nodesWith(t, "a").Client()})
	for _, size := range []int{1, tlsRecordBytes - 1, MaxHeadBytes} {
		head := bytes.Repeat([]byte("0123456"), size)[:size]
		answer, err := c.Call(t.Context(), testMethod, head)
		if err != nil || !bytes.Equal(answer.Body.B, bytes.Repeat(head, 2)) {
			t.Fatalf("%d bytes: %v", size, err)
		}
		answer.Body.Release()
	}
}

func TestDiallerLearnsWhyItIsNotTrusted(t *testing.T) {
	for _, c := range []struct{ server, client, want string }{
		{"a", "b", "none of the secrets in this node's --cluster-secret-file"},
		{"a", "", string(certs.ErrNeedsTLS)},
		{"", "a", string(certs.ErrHasNoTLS)},
	} {
		var failures atomic.Int32
		_, addr := serveWith(t, c.server, func() { failures.Add(1) })
		_, err := dial(t, addr, ClientConfig{TLS: nodesWith(t, c.client).Client()}).Call(t.Context(), testMethod, nil)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
		eventually(t, "the failure to be counted", func() bool { return c.server == "" || failures.Load() > 0 })
	}
}

func TestHijackedConnectionOutlivesTheServerAndIsOnlyForNodes(t *testing.T) {
	s, addr := serveWith(t, "a", nil)
	service, taken := Service{Name: "raw", Oldest: 1, Newest: 1}, make(chan net.Conn, 2)
	s.Hijack(service, func(conn net.Conn) { taken <- conn })
	stranger := nodesWith(t, "b").Client()
	stranger.VerifyConnection = nil
	if _, err := Open(t.Context(), addr, testCluster, service, stranger); err == nil {
		t.Fatal("a stranger was let in")
	}
	near, err := Open(t.Context(), addr, testCluster, service, nodesWith(t, "a").Client())
	if err != nil {
		t.Fatal(err)
	}
	far := await(t, taken)
	defer far.Close()
	s.Close()
	_, _ = io.WriteString(near, "after")
	near.Close()
	if got, err := io.ReadAll(far); string(got) != "after" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
