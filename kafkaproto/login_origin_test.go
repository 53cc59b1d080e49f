package kafkaproto

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/internal/accept"
	"sluice/metadata"
)

// originListener gives every connection one origin, as a TLS handshake or a proxy would.
type originListener struct {
	net.Listener
	origin accept.Origin
}

func (l originListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &accept.Relayed{Conn: conn, Origin: l.origin}, err
}

func (s *testServer) dialWithOrigin(origin accept.Origin) *testConn {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.t.Fatal(err)
	}
	origin.Remote = netip.MustParseAddrPort("127.0.0.1:1")
	go func() { _ = s.Serve(originListener{l, origin}) }() // until the server closes
	other := *s
	other.addr = l.Addr().String()
	return other.dial()
}

func TestALoginReplacesACertificateOrTheAnonymousRoleOnlyAtFirst(t *testing.T) {
	t.Parallel()
	s, alice := startWithAlice(t, testOptions{gateway: func(cfg *gateway.Config) {
		gatewaytest.Enforce(cfg)
		cfg.Auth.Anonymous = "guest"
	}})
	gatewaytest.Allow(t, s.gateway, "guest", auth.Topic(metadata.TopicName{Namespace: catalog.Default(), Name: "public"}), auth.Describe)
	certified := accept.Origin{Certificate: &x509.Certificate{Subject: pkix.Name{CommonName: "alice"}, NotAfter: time.Now().Add(time.Hour)}}
	for home, origin := range map[string]accept.Origin{"public": {}, "acme": certified} {
		c := s.dialWithOrigin(origin)
		call[*kmsg.ApiVersionsResponse](c, &kmsg.ApiVersionsRequest{})
		c.logIn(byPlain(auth.AdminName)).expectHome("public")

		c = s.dialWithOrigin(origin)
		c.expectHome(home)
		expectCode(t, "a late login", c.tryLogin(1, byPlain(auth.AdminName)).ErrorCode, kerr.SaslAuthenticationFailed)
		c.expectClosed()

		c = s.dialWithOrigin(origin)
		call[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
		c.send(metadataRequest(false))
		c.expectClosed()
	}
	s.dial().logIn(byPlain("alice")).expectHome("acme")

	// What a proxy says is final from the start, and must still be true.
	c := s.dialWithOrigin(accept.Origin{Proxy: &accept.Proxy{Principal: alice.Encode(), Addr: "127.0.0.1:1"}})
	expectCode(t, "a login behind a proxy", c.tryLogin(1, byPlain(auth.AdminName)).ErrorCode, kerr.SaslAuthenticationFailed)
	revoked := *alice
	revoked.Proof = "an older one"
	s.dialWithOrigin(accept.Origin{Proxy: &accept.Proxy{Principal: revoked.Encode(), Addr: "127.0.0.1:1"}}).expectClosed()
}
