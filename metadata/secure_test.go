package metadata

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"

	"sluice/internal/certs"
)

// nodesWith is nil for no secret.
func nodesWith(t testing.TB, secret string) *certs.Nodes {
	if secret == "" {
		return nil
	}
	path := filepath.Join(t.TempDir(), "secret")
	succeed(t, os.WriteFile(path, []byte(strings.Repeat(secret, 32)), 0o600))
	nodes := must(certs.OpenSecret(certs.File{Path: path}, "test", certs.Reports{}))(t)
	t.Cleanup(func() { nodes.Close() })
	return nodes
}

func TestSecureMemberIsConfiguredAsEmbedWouldHaveIt(t *testing.T) {
	t.Parallel()
	c := must(EmbeddedConfig{Dir: t.TempDir(), Node: 1, ClientAddr: freeAddr(t)}.etcdConfig(t.Context()))(t)
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(newEtcdLogger(orDiscard(nil), nil))
	ours := must(serverConfig(c))(t)
	etcd := must(embed.StartEtcd(c))(t)
	defer etcd.Close()
	<-etcd.Server.ReadyNotify()
	got, want := reflect.ValueOf(ours), reflect.ValueOf(etcd.Server.Cfg)
	for field := range got.Type().Fields() {
		a, b := got.FieldByIndex(field.Index).Interface(), want.FieldByIndex(field.Index).Interface()
		if field.Name != "PeerTLSInfo" && !reflect.DeepEqual(a, b) {
			t.Errorf("%s is %v, and embed's %v", field.Name, a, b)
		}
	}
}

func TestEtcdCannotDialInTheClearByItself(t *testing.T) {
	addr := freeAddr(t)
	defer must(openMemberPort(addr, EmbeddedConfig{Logger: orDiscard(nil)}, true))(t).close()
	for from, reaches := range map[string]bool{"": true, nowhere: false} {
		req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addr+statePath, nil))(t)
		req.Close = true
		resp, err := must(transport.NewTimeoutTransport(transport.TLSInfo{LocalAddr: from}, patience, 0, 0))(t).RoundTrip(req)
		if err == nil {
			resp.Body.Close()
		}
		if (err == nil) != reaches {
			t.Errorf("from %q: %v", from, err)
		}
	}
}

func TestMembersWithASecretServeOnlyThoseWhoHaveIt(t *testing.T) {
	r := newRig(t, 1, 2, 3)
	right := nodesWith(t, "a")
	r.nodes = right
	r.start(1, 2, 3)
	open := func(endpoint string, nodes *certs.Nodes) (*Store, error) {
		return Open(r.ctx, Config{Cluster: "test", Endpoints: []string{endpoint}, Nodes: nodes})
	}
	// A follower passes a lease's renewal to the leader, by a transport of its own.
	follower := r.leader()%3 + 1
	s := must(open("http://"+r.clients[follower], right))(t)
	defer s.Close()
	lease := must(attempt(r.ctx, s.conn, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) { return s.conn.client.Grant(ctx, 60) }))(t)
	must(s.conn.client.KeepAliveOnce(r.ctx, lease.ID))(t)
	eventually(t, "the client knows every member", func() bool { return len(s.conn.client.Endpoints()) == 3 })
	for _, m := range must(s.Members(r.ctx))(t) {
		if !m.Healthy {
			t.Errorf("%+v is down", m)
		}
	}

	r.kill(follower)
	other := follower%3 + 1
	for secret, want := range map[string]string{"": string(certs.ErrNeedsTLS), "b": "none of the secrets"} {
		wrong := nodesWith(t, secret)
		_, err := open("http://"+r.clients[other], wrong)
		expectError(t, err, want)
		cfg := r.config(follower)
		cfg.Nodes, cfg.Dir = wrong, t.TempDir()
		_, err = StartEmbedded(r.ctx, cfg)
		expectError(t, err, want)
	}
	// The refusal is the server's, and does not rest on the stranger's own check.
	stranger := nodesWith(t, "b").Client()
	stranger.VerifyConnection = nil
	if shakeHands(r.ctx, r.clients[other], stranger.Clone()) == nil || len(caller{stranger}.survey(r.ctx, 0, r.listed[other])) > 0 {
		t.Error("a stranger was served")
	}
}

func TestNodeWithASecretRefusesMembersThatHaveNone(t *testing.T) {
	t.Parallel()
	e := startMember(t, EmbeddedConfig{Dir: t.TempDir(), Node: 1, ClientAddr: "127.0.0.1:0"})
	for scheme, want := range map[string]string{"http://": string(certs.ErrHasNoTLS), "https://": "it has no TLS"} {
		_, err := Open(t.Context(), Config{Cluster: "test", Endpoints: []string{scheme + e.ClientAddr()}, Nodes: nodesWith(t, "a")})
		expectError(t, err, want)
	}
}

func TestOnlyAMajorityThatDistrustsANodeEndsIt(t *testing.T) {
	one, two := distrust{"a": certs.ErrNeedsTLS}, distrust{"a": certs.ErrNeedsTLS, "b": certs.ErrNeedsTLS}
	for _, c := range []struct {
		d       distrust
		members int
		fatal   bool
	}{{nil, 1, false}, {one, 2, false}, {one, 3, false}, {two, 3, true}, {two, 5, false}} {
		if fatal, err := c.d.verdict(c.members); fatal != c.fatal || (err == nil) != (c.d == nil) {
			t.Errorf("%+v: %t, %v", c, fatal, err)
		}
	}
}
