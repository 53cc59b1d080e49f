package pulsarproto

import (
	"bytes"
	"log/slog"
	"net"
	"sync"
	"testing"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/internal/accept"
	"sluice/metadata"
	"sluice/pulsarproto/wire"
)

// invoices is the topic of a secured rig, in the tenant whose admin is "owner".
const invoices = "persistent://acme/billing/invoices"

// secured is a rig that has authentication, and another tenant whose admin is "rival".
type secured struct {
	*rig
	ns    metadata.Namespace
	audit *lockedBuffer
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func newSecured(t *testing.T, edit func(*gateway.Config), tune ...func(*Server)) *secured {
	t.Parallel()
	r := &secured{audit: new(lockedBuffer)}
	r.rig = serveAs(&gatewaytest.Topic{TB: t, Cluster: gatewaytest.New(t)}, 1, func(cfg *gateway.Config) {
		gatewaytest.Enforce(cfg)
		if cfg.Auth.Audit = slog.New(slog.NewTextHandler(r.audit, nil)); edit != nil {
			edit(cfg)
		}
	}, tune...)
	r.ns = gatewaytest.AddNamespace(t, r.Gateway, "acme", "billing", "owner")
	gatewaytest.AddNamespace(t, r.Gateway, "globex", "sales", "rival")
	r.make("invoices", 0)
	r.Name = r.named("invoices")
	return r
}

func (r *secured) named(topic string) metadata.TopicName {
	return metadata.TopicName{Namespace: r.ns, Name: topic}
}

func (r *secured) make(topic string, partitions int32) {
	r.Helper()
	_, err := r.Gateway.Catalog().Make(r.Context(), catalog.Spec{Name: r.named(topic), Partitions: partitions})
	r.OK(err)
}

// allow returns what takes the rights away again.
func (r *secured) allow(user, topic string, ops ...auth.Operation) (revoke func()) {
	r.Helper()
	rules := gatewaytest.Allow(r.TB, r.Gateway, user, auth.Topic(r.named(topic)), ops...)
	return func() { r.OK(r.Gateway.Auth().ChangeRules(r.Context(), r.ns, rules, nil)) }
}

func (r *secured) admin() *auth.Principal { return gatewaytest.Login(r.TB, r.Gateway, auth.AdminName) }

// as connects a user, which it makes if need be.
func (r *secured) as(user string) *peer {
	r.Helper()
	p := r.dial()
	ask[wire.Connected](p, r.basic(user))
	return p
}

func (r *secured) basic(user string) *wire.Connect {
	r.Helper()
	if _, err := r.Gateway.Auth().User(r.admin(), user); err != nil {
		home := r.ns
		if user == "rival" {
			home = metadata.Namespace{Tenant: "globex", Name: "sales"}
		}
		gatewaytest.AddUser(r.TB, r.Gateway, user, home)
	}
	return &wire.Connect{ClientVersion: javaClient, ProtocolVersion: wire.Version, AuthMethodName: "basic", AuthData: user + ":" + gatewaytest.Password}
}

// from returns the rig as it is to clients that arrive so.
func (r *rig) from(origin accept.Origin) *rig {
	l, err := new(net.ListenConfig).Listen(r.Context(), "tcp", "127.0.0.1:0")
	r.OK(err)
	served := make(chan error)
	go func() { served <- r.server.Serve(relay{l, origin}) }()
	r.Cleanup(func() { r.OK(l.Close()); r.Is(<-served, net.ErrClosed) })
	other := *r
	other.addr = l.Addr().String()
	return &other
}

type relay struct {
	net.Listener
	origin accept.Origin
}

func (l relay) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &accept.Relayed{Conn: conn, Origin: l.origin}, nil
}

func consumerOf(topic, subscription string) *wire.Subscribe {
	cmd := subscriptionOf(shared)
	cmd.Topic, cmd.Subscription = topic, subscription
	return cmd
}

// expelled fails unless the server gives this cause and hangs up.
func (p *peer) expelled(cause string) {
	p.Helper()
	got := next[wire.Error](p)
	p.equal(got.Message, got.Error, wire.AuthenticationError)
	p.contains(got.Message, cause)
	p.equal("what followed", len(p.hungUp()), 0)
	p.OK(p.conn.Close())
}

func (p *peer) beginTxn() transaction {
	p.Helper()
	got := ask[wire.TxnResponse](p, &wire.NewTxn{TcID: 3, TxnTTLSeconds: 600_000})
	p.equal(got.Message, got.Error.Set, false)
	return transaction{p, wire.TxnHead{TxnIDMostBits: 3, TxnIDLeastBits: got.TxnIDLeastBits}}
}
