package httpapi

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/gatewaytest"
	"sluice/internal/accept"
	"sluice/metadata"
)

const lookupOrders = "/lookup/v2/topic/persistent/public/default/orders"

// selfSigned serves as the authority, the server and a client of that name.
func selfSigned(s *site, name string) (tls.Certificate, *x509.CertPool) {
	public, private, err := ed25519.GenerateKey(nil)
	s.must(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	s.must(err)
	leaf, err := x509.ParseCertificate(der)
	s.must(err)
	pool := x509.NewCertPool()
	pool.AddCert(leaf)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, pool
}

func TestCertificateLogsInAndItsListenerIsTheOneTold(t *testing.T) {
	s := newSite(t, fakeNode{}, nil)
	cert, pool := selfSigned(s, "service")
	secure := func(name string) string {
		return "https://" + s.listen(func(l net.Listener) net.Listener {
			return accept.Listener{Name: name, Listener: tls.NewListener(l, &tls.Config{
				Certificates: []tls.Certificate{cert}, ClientCAs: pool, ClientAuth: tls.VerifyClientCertIfGiven,
			})}
		})
	}
	twin, outside := secure(metadata.TLSListener), secure("outside")
	s.http.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: pool, Certificates: []tls.Certificate{cert}}
	silent, err := net.Dial("tcp", strings.TrimPrefix(outside, "https://")) // whose handshake must hold up no other
	s.must(err)
	defer silent.Close()

	root := as(auth.AdminName)
	s.expect(nil, "GET "+outside+IdentityPath, "", 200, `"name":"service","method":"certificate"`)
	s.expect(nil, "GET "+outside+IdentityPath, "", 200, `"listeners":[{"name":"outside","kafka":"127.0.0.1:21","pulsar":"127.0.0.1:22","http":"127.0.0.1:23","tls":true}]`)
	s.expect(nil, "GET "+outside+"/metrics", "", 403, "")
	s.expect(basic("admin", "wrong"), "GET "+outside+IdentityPath, "", 401, "")
	s.expect(root, "GET "+outside+"/admin/v2/brokers", "", 200, `["127.0.0.1:23"]`)
	s.expect(root, "GET "+outside+"/admin/v2/brokers/leaderBroker", "", 200, `"https://127.0.0.1:23"`)
	const far = `"brokerUrl":"","brokerUrlTls":"pulsar+ssl://127.0.0.1:22"`
	s.expect(root, "GET "+outside+lookupOrders, "", 200, far)
	s.expect(root, "GET "+twin+lookupOrders, "", 200, `"brokerUrl":"pulsar://127.0.0.1:2","brokerUrlTls":"pulsar+ssl://127.0.0.1:12"`)
	s.expect(root, "GET "+lookupOrders+"?listenerName=outside", "", 200, far)
	s.expect(root, "GET "+lookupOrders+"?listenerName=none", "", 503, "no --listener named")
	root.Set("X-Pulsar-ListenerName", "outside")
	s.expect(root, "GET "+lookupOrders, "", 200, far)
}

func TestOnlyAProxysConnectionCarriesItsWord(t *testing.T) {
	s := newSite(t, fakeNode{}, nil)
	s.setUp("PUT /api/v1/users/ann", user(`"role":"monitor"`))
	origin := accept.Origin{Remote: netip.MustParseAddrPort("127.0.0.9:1"), Proxy: &accept.Proxy{
		Principal: gatewaytest.Login(t, s.gateway, "ann").Encode(), Kafka: "127.0.0.1:31", TLS: true,
	}}
	proxied := "GET http://" + s.listen(func(l net.Listener) net.Listener { return relay{l, origin} })
	s.expect(nil, proxied+IdentityPath, "", 200, `"role":"monitor","gateway":true,"listeners":[{"name":"","kafka":"127.0.0.1:31","tls":true}]`)
	s.setUp("DELETE /api/v1/users/ann", "")
	s.expect(nil, proxied+IdentityPath, "", 401, "revoked")
}

func TestAnonymousRoleIsForThoseWhoSayNothing(t *testing.T) {
	s := newSite(t, fakeNode{}, func(cfg *gateway.Config) { cfg.Auth.Anonymous = "guest" })
	s.expect(nil, "GET "+lookupOrders, "", 403, "guest")
	s.setUp("POST /admin/v2/namespaces/public/default/permissions/guest", `["consume"]`)
	s.expect(nil, "GET "+lookupOrders, "", 200, "")
	s.expect(basic("guest", "guess"), "GET "+lookupOrders, "", 401, "")
}

func TestReadinessTellsOnlyAMonitorWhy(t *testing.T) {
	s := newSite(t, fakeNode{errors.New("bookie 10.0.0.7 is down")}, nil)
	if got := s.expect(nil, "GET /readyz", "", 503, ""); got.body != "not ready\n" {
		t.Errorf("a stranger was told %q", got.body)
	}
	s.expect(as(auth.AdminName), "GET /readyz", "", 503, "10.0.0.7")

	starting := serve(t, Config{Node: fakeNode{}, Enforce: true, Metrics: prometheus.NewRegistry()})
	s.expect(nil, "GET "+starting+"/healthz", "", 200, "ok")
	s.expect(as(auth.AdminName), "GET "+starting+"/metrics", "", 503, "starting")
}

func TestPageOfAnotherOriginCannotUseABrowsersCredentials(t *testing.T) {
	s := newSite(t, fakeNode{}, nil)
	browser := as(auth.AdminName)
	browser.Set("Sec-Fetch-Site", "same-site")
	for _, request := range []string{"GET /metrics", "GET /admin/v2/tenants/acme", "DELETE " + MembersPath + "/1", "POST /api/v1/users/admin/tokens"} {
		s.expect(browser, request, "", 403, "cross-origin")
	}
	browser.Set("Sec-Fetch-Site", "same-origin")
	if got := s.expect(browser, "POST /api/v1/users/admin/tokens", "", 200, ""); got.header.Get("Cache-Control") != "no-store" {
		t.Errorf("a token may be cached: %v", got.header)
	}
}

// hold opens a connection from a loopback address and, given credentials, begins a request that it never finishes.
func (s *site) hold(from string, header http.Header) net.Conn {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	conn, err := dialer.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	s.must(err)
	s.t.Cleanup(func() { _ = conn.Close() })
	if header != nil {
		fmt.Fprintf(conn, "PUT /api/v1/users/x HTTP/1.1\r\nHost: a\r\nAuthorization: %s\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n", header.Get("Authorization"))
		line, err := bufio.NewReader(conn).ReadString('\n')
		if s.must(err); !strings.Contains(line, "100 Continue") {
			s.t.Fatal(line)
		}
	}
	return conn
}

func TestNeitherStrangersNorOneTenantFillThePort(t *testing.T) {
	s := newCompany(t)
	for range siteConnections / 4 {
		s.hold("127.0.0.1", as("rival"))
	}
	for i := range siteConnections {
		s.hold(fmt.Sprint("127.0.0.", 2+i%8), nil)
	}
	s.http.CloseIdleConnections()
	s.expect(as("mole"), "GET "+IdentityPath, "", 429, "tenant other has 32 HTTP connections")
	s.expect(as("reader"), "GET "+IdentityPath, "", 200, "")
}
