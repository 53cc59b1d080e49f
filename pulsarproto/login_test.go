package pulsarproto

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/gatewaytest"
	"sluice/internal/accept"
	"sluice/metadata"
	"sluice/pulsarproto/login"
	"sluice/pulsarproto/wire"
)

func (r *secured) token(user string, lifetime time.Duration) string {
	r.Helper()
	r.basic(user)
	token, err := r.Gateway.Auth().CreateToken(r.Context(), r.admin(), user, lifetime)
	r.OK(err)
	return token
}

func withToken(token string, refreshes bool) *wire.Connect {
	return &wire.Connect{AuthMethodName: "token", AuthData: token, FeatureFlags: wire.FeatureFlags{SupportsAuthRefresh: refreshes}}
}

// is fails unless a Connect makes the client that principal.
func (r *rig) is(name string, cmd *wire.Connect) *peer {
	r.Helper()
	p := r.dial()
	ask[wire.Connected](p, cmd)
	p.refused(&wire.Producer{Topic: "nowhere/at/all"}, wire.AuthorizationError, `"`+name+`" may not`)
	return p
}

func TestEachMethodProvesItsPrincipalOrIsRefusedWithTheCause(t *testing.T) {
	r := newSecured(t, nil)
	token := r.token("alice", 0)
	certified := r.from(accept.Origin{Certificate: &x509.Certificate{Subject: pkix.Name{CommonName: "carol"}, NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}})
	r.is("alice", r.basic("alice"))
	r.is("alice", withToken(token, true))
	certified.is("carol", &wire.Connect{AuthMethodName: "tls"})
	certified.is("carol", &wire.Connect{AuthMethodName: "none"})
	certified.is("alice", withToken(token, false))
	for _, c := range []struct {
		cmd   *wire.Connect
		cause string
	}{
		{&wire.Connect{}, "no credentials"},
		{&wire.Connect{AuthMethodName: "tls"}, "needs a client certificate"},
		{&wire.Connect{AuthMethodName: "athenz", AuthData: "hunter2"}, "none of token, basic"},
		{&wire.Connect{AuthMethodName: "basic", AuthData: "alice:hunter2"}, "wrong user name or password"},
		{&wire.Connect{AuthMethodName: "basic", AuthData: "hunter2"}, "wrong user name or password"},
		{withToken("hunter2"+strings.Repeat("x", readBufferBytes), true), "not a signed JSON Web Token"},
		{&wire.Connect{AuthMethodName: "token", AuthData: token, OriginalPrincipal: auth.AdminName}, "original principal"},
		{&wire.Connect{AuthMethodName: "token", AuthData: token, OriginalAuthData: "hunter2"}, "original principal"},
	} {
		p := r.dial()
		p.write(append(frame(c.cmd, nil), frame(&wire.Ping{}, nil)...))
		p.expelled(c.cause)
	}
	if log := r.audit.String(); strings.Contains(log, "hunter2") || strings.Contains(log, token) || !strings.Contains(log, "login failed") {
		t.Errorf("the audit log is:\n%s", log)
	}
	r.dial().refused(withToken(strings.Repeat("x", login.MaxFrameBytes), false), wire.NotAllowedError, "the limit is 36864")
}

func TestAnonymousRoleIsOnlyForAClientThatShowsNothing(t *testing.T) {
	r := newSecured(t, func(cfg *gateway.Config) { cfg.Auth.Anonymous = "guest" })
	r.is("guest", &wire.Connect{})
	r.is("guest", &wire.Connect{AuthMethodName: "none"})
	p := r.dial()
	p.put(withToken("", false))
	p.expelled("not a signed")
}

func TestCredentialsAreNotReadWithoutAuthentication(t *testing.T) {
	p := newRig(t, metadata.Policies{}).dial()
	ask[wire.Connected](p, &wire.Connect{AuthMethodName: "athenz", AuthData: "anything", OriginalPrincipal: "anyone"})
	ask[wire.ProducerSuccess](p, &wire.Producer{Topic: orders})
}

func TestClientThatDoesNotLogInInTimeIsToldSo(t *testing.T) {
	r := newSecured(t, nil, func(s *Server) { s.timeouts.login = 50 * time.Millisecond })
	silent, slow := r.dial(), r.dial()
	slow.write(frame(withToken(strings.Repeat("x", 2*readBufferBytes), false), nil)[:readBufferBytes+100])
	silent.expelled("did not log in within 50ms")
	slow.expelled("did not log in within 50ms")
}

func TestClientThatHasNotLoggedInGivesWayToANewcomer(t *testing.T) {
	r := newSecured(t, nil)
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	r.OK(err)
	small, served := New(Config{Gateway: r.Gateway, MaxConnections: 2}), make(chan error)
	small.timeouts.login = 2 * patience
	go func() { served <- small.Serve(l) }()
	defer func() { r.OK(errors.Join(small.Close(), <-served)) }()
	r.addr = l.Addr().String()
	first, stranger := r.as("alice"), r.dial()
	r.Eventually("a newcomer gets in", func() bool { // once the stranger has had its moment
		p := r.dial()
		defer p.conn.Close()
		_, _ = p.conn.Write(frame(r.basic("alice"), nil)) // it may have been turned away already
		_, err := p.read()
		return err == nil
	})
	stranger.hungUp()
	first.quiet()
}

// skipChallenges answers each with a token, and returns the first other command.
func (p *peer) skipChallenges(token string) (challenges int, other wire.Command) {
	p.Helper()
	for {
		cmd, err := p.read()
		p.OK(err)
		challenge, ok := cmd.(*wire.AuthChallenge)
		if !ok {
			return challenges, cmd
		}
		p.equal("challenge", challenge.Challenge, wire.AuthData{AuthMethodName: "token", AuthData: "PulsarAuthRefresh"})
		p.put(&wire.AuthResponse{Response: wire.AuthData{AuthMethodName: "token", AuthData: token}})
		challenges++
	}
}

func TestTokenIsRefreshedOrItsConnectionEnds(t *testing.T) {
	r := newSecured(t, nil)
	r.allow("alice", "invoices", auth.Write)
	fresh, another := r.token("alice", time.Hour), r.token("bob", time.Hour)
	short := r.token("alice", 2*time.Second)
	principal, err := r.Gateway.Auth().Token(t.Context(), short, netip.MustParseAddr("10.1.2.3"))
	r.OK(err)
	proxied := r.from(accept.Origin{Proxy: &accept.Proxy{Principal: principal.Encode()}})
	connect := func(r *rig, refreshes bool) *peer {
		p := r.dial()
		ask[wire.Connected](p, withToken(short, refreshes))
		return p
	}
	direct, relayed, changeling, stale, old := connect(r.rig, true), connect(proxied, true), connect(r.rig, true), connect(r.rig, true), connect(r.rig, false)
	for p, token := range map[*peer]string{direct: fresh, relayed: fresh, changeling: another} {
		next[wire.AuthChallenge](p)
		p.put(&wire.AuthResponse{Response: wire.AuthData{AuthData: token}})
	}
	changeling.expelled("another principal's")
	challenges, last := stale.skipChallenges(short)
	if got, ok := last.(*wire.Error); !ok || challenges < 2 || !strings.Contains(got.Message, "expired") {
		t.Errorf("a client that kept its token got %d challenges and then %+v", challenges, last)
	}
	old.expelled("the token has expired")
	for _, p := range []*peer{direct, relayed} {
		ask[wire.ProducerSuccess](p, &wire.Producer{Topic: invoices})
	}
}

func TestRevokedCredentialEndsItsConnection(t *testing.T) {
	r := newSecured(t, nil)
	r.allow("alice", "invoices", auth.Read)
	byToken, byPassword := r.is("alice", withToken(r.token("alice", 0), true)), r.as("alice")
	ask[wire.Success](byToken, consumerOf(invoices, "s"))
	r.OK(r.Gateway.Auth().RevokeTokens(t.Context(), r.admin(), "alice"))
	byToken.expelled("the token has been revoked")
	byPassword.quiet()
	r.OK(r.Gateway.Auth().DeleteUser(t.Context(), r.admin(), "alice"))
	byPassword.expelled("the password has been revoked")
}

func TestClientsAreToldTheAddressesOfTheirOwnWayIn(t *testing.T) {
	listeners := func(node string) func(*gateway.Config) {
		return func(cfg *gateway.Config) {
			cfg.Self.Listeners = []metadata.Listener{{Name: metadata.TLSListener, Pulsar: node + ":6651", TLS: true}, {Name: "outside", Pulsar: node + ".example:1"}}
		}
	}
	t.Parallel()
	r := serveAs(&gatewaytest.Topic{TB: t, Cluster: gatewaytest.New(t)}, 1, listeners("one"))
	secure, outside := r.from(accept.Origin{Listener: metadata.TLSListener}), r.from(accept.Origin{Listener: "outside"})
	proxied := r.from(accept.Origin{Proxy: &accept.Proxy{TLS: true}})
	for _, c := range []struct {
		via   *rig
		asked string
		want  wire.LookupResponse
	}{
		{r, "", wire.LookupResponse{BrokerServiceURL: "pulsar://" + r.addr}},
		{secure, "", wire.LookupResponse{BrokerServiceURLTLS: "pulsar+ssl://one:6651"}},
		{outside, "", wire.LookupResponse{BrokerServiceURL: "pulsar://one.example:1"}},
		{r, "outside", wire.LookupResponse{BrokerServiceURL: "pulsar://one.example:1"}},
		{proxied, "outside", wire.LookupResponse{BrokerServiceURLTLS: "pulsar+ssl://gateway-1.invalid:6650", ProxyThroughServiceURL: true}},
	} {
		c.want.Response, c.want.Authoritative = wire.LookupConnect, true
		r.equal("lookup", ask[wire.LookupResponse](c.via.connect(goClient), &wire.Lookup{Topic: orders, AdvertisedListenerName: c.asked}), &c.want)
	}
	r.contains(ask[wire.LookupResponse](r.connect(goClient), &wire.Lookup{Topic: orders, AdvertisedListenerName: "x"}).Message, `no Pulsar listener named "x"`)

	producer, consumer, behind := secure.producing(javaClient), outside.consuming(subscriptionOf(shared), 0), proxied.producing(goClient)
	serveAs(r.Topic, 2, listeners("two"))
	r.OK(r.Gateway.Slots().Sync(t.Context()))
	r.OK(r.Gateway.Leave(t.Context()))
	r.equal("close", next[wire.CloseProducer](producer), &wire.CloseProducer{RequestID: noRequest, AssignedBrokerServiceURLTLS: "pulsar+ssl://two:6651"})
	r.equal("close", next[wire.CloseConsumer](consumer), &wire.CloseConsumer{RequestID: noRequest, AssignedBrokerServiceURL: "pulsar://two.example:1"})
	r.equal("close", next[wire.CloseProducer](behind), &wire.CloseProducer{RequestID: noRequest})
}
