package source

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestSettingsAreRefusedWithoutQuotingSecrets(t *testing.T) {
	seeds := []string{"127.0.0.1:1"}
	for want, settings := range map[string]Settings{
		"no broker":            {},
		"address 2 of 2":       {Seeds: []string{"a:1", "me:hunter2@b:1"}},
		"address 1 of 1":       {Seeds: []string{"a:65536"}},
		"address 3 of 3":       {Seeds: []string{"a", "[::1]:9092", "a:hunter2"}},
		"not PEM":              {Seeds: seeds, TLS: &TLS{CA: "hunter2"}},
		"client's certificate": {Seeds: seeds, TLS: &TLS{Key: "hunter2"}},
		`"GSSAPI"`:             {Seeds: seeds, SASL: &SASL{Mechanism: "GSSAPI"}},
		"a user and":           {Seeds: seeds, SASL: &SASL{Mechanism: "PLAIN", Password: "hunter2"}},
		"only for OAUTHBEARER": {Seeds: seeds, SASL: &SASL{Mechanism: "PLAIN", User: "u", Password: "hunter2", Scope: "s"}},
		"not an https://":      {Seeds: seeds, SASL: &SASL{Mechanism: "OAUTHBEARER", User: "u", Password: "p", TokenURL: "file:///hunter2"}},
	} {
		if err := settings.Check(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// serveTLS returns the port of a server with a self-signed certificate, and that in PEM.
func serveTLS(t *testing.T, template x509.Certificate) (port, ca string) {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template.NotAfter = time.Now().Add(time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, &template, &template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	_, port, _ = net.SplitHostPort(server.Listener.Addr().String())
	return port, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func TestBrokersAreVerifiedAsJavaDoes(t *testing.T) {
	local := pkix.Name{CommonName: "localhost"}
	bare, bareCA := serveTLS(t, x509.Certificate{Subject: local})
	named, namedCA := serveTLS(t, x509.Certificate{Subject: local, DNSNames: []string{"other.test"}, IPAddresses: []net.IP{{127, 0, 0, 1}}})
	for _, c := range []struct {
		addr string
		tls  TLS
		want string
	}{
		{"localhost:" + bare, TLS{CA: bareCA}, "<nil>"},
		{"127.0.0.1:" + bare, TLS{CA: bareCA}, "use a name that it has"},
		{"127.0.0.1:" + bare, TLS{CA: bareCA, AnyHost: true}, "<nil>"},
		{"127.0.0.1:" + named, TLS{CA: namedCA}, "<nil>"},
		{"localhost:" + named, TLS{CA: namedCA}, "use a name that it has"},
		{"localhost:" + bare, TLS{CA: namedCA, AnyHost: true}, "check the trust store"},
		{"localhost:" + bare, TLS{}, "check the trust store"},
	} {
		dial, err := c.tls.dialer()
		if err != nil {
			t.Fatal(err)
		}
		conn, err := dial(t.Context(), "tcp4", c.addr)
		if err == nil {
			conn.Close()
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %s", c.addr, err, c.want)
		}
	}
}

func TestTokensComeFromAClientsCredentials(t *testing.T) {
	var issued atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, secret, _ := r.BasicAuth(); id != "app" || secret != "right" || r.PostFormValue("grant_type") != "client_credentials" || r.PostFormValue("scope") != "kafka" {
			http.Error(w, "refused "+secret, http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"access_token": "token-%d", "expires_in": 3600}`, issued.Add(1))
	}))
	defer server.Close()
	brokers := &TLS{CA: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}
	login := SASL{User: "app", Password: "right", TokenURL: server.URL, Scope: "kafka", Extensions: map[string]string{"pool": "p"}}
	source := newTokens(login, brokers)
	for i, want := range []string{"token-1", "token-1", "token-2"} {
		if i == 2 {
			source.until = time.Time{}
		}
		if got, err := source.auth(t.Context()); err != nil || got.Token != want || got.Extensions["pool"] != "p" {
			t.Errorf("got %v and %v, want %s", got, err, want)
		}
	}
	login.Password = "hunter2"
	if _, err := newTokens(login, brokers).auth(t.Context()); err == nil || !strings.Contains(err.Error(), "401") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("with a wrong secret: %v", err)
	}
}
