package kafkaproto

import (
	"encoding/binary"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	clientsasl "github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"sluice/gateway/auth"
	"sluice/gateway/gatewaytest"
	"sluice/internal/budget"
	"sluice/kafkaproto/sasl"
	"sluice/metadata"
)

func byPlain(name string) clientsasl.Mechanism {
	return plain.Auth{User: name, Pass: gatewaytest.Password}.AsMechanism()
}

func (s *testServer) byToken(name string, lifetime time.Duration) clientsasl.Mechanism {
	s.t.Helper()
	token, err := s.gateway.Auth().CreateToken(s.t.Context(), gatewaytest.Login(s.t, s.gateway, auth.AdminName), name, lifetime)
	if err != nil {
		s.t.Fatal(err)
	}
	return oauth.Auth{Token: token}.AsMechanism()
}

// tryLogin plays franz-go's side of a mechanism, and returns the last reply. After
// handshake version 0 a refusal is only a closed connection, and then it is nil.
func (c *testConn) tryLogin(handshake int16, m clientsasl.Mechanism) *kmsg.SASLAuthenticateResponse {
	c.t.Helper()
	expectCode(c.t, "the handshake", call[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Version: handshake, Mechanism: m.Name()}).ErrorCode, nil)
	exchange, message, err := m.Authenticate(c.t.Context(), "")
	for err == nil {
		resp := new(kmsg.SASLAuthenticateResponse)
		if handshake > 0 {
			resp = call[*kmsg.SASLAuthenticateResponse](c, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: message})
		} else {
			c.write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
			var size uint32
			if binary.Read(c, binary.BigEndian, &size) != nil {
				return nil
			}
			resp.SASLAuthBytes, _ = io.ReadAll(io.LimitReader(c, int64(size)))
		}
		if resp.ErrorCode != 0 {
			return resp
		}
		var done bool
		if done, message, err = exchange.Challenge(resp.SASLAuthBytes); done {
			return resp
		}
	}
	c.t.Fatal(err)
	return nil
}

func (c *testConn) logIn(m clientsasl.Mechanism) *testConn {
	c.t.Helper()
	if resp := c.tryLogin(1, m); resp.ErrorCode != 0 {
		c.t.Fatalf("logging in with %s: %s", m.Name(), *resp.ErrorMessage)
	}
	return c
}

// expectHome tells a connection's namespace by its one topic.
func (c *testConn) expectHome(topic string) {
	c.t.Helper()
	if topics := c.metadata(false); len(topics) != 1 || *topics[0].Topic != topic {
		c.t.Errorf("the connection sees %+v, want only %s", topics, topic)
	}
}

// startWithAlice has the topic "public" in the default namespace, and "acme" in that of alice, who is its admin.
func startWithAlice(t *testing.T, o testOptions) (*testServer, *auth.Principal) {
	if o.gateway == nil {
		o.gateway = gatewaytest.Enforce
	}
	s := startServer(t, o)
	s.createTopic("public", 1)
	home := gatewaytest.AddNamespace(t, s.gateway, "acme", "prod", "alice")
	if _, err := s.gateway.Catalog().Create(t.Context(), metadata.TopicName{Namespace: home, Name: "acme"}, 1, metadata.Policies{}); err != nil {
		t.Fatal(err)
	}
	return s, gatewaytest.AddUser(t, s.gateway, "alice", home)
}

func TestEachMechanismLogsInAfterEitherHandshake(t *testing.T) {
	t.Parallel()
	s, _ := startWithAlice(t, testOptions{})
	right, wrong := scram.Auth{User: "alice", Pass: gatewaytest.Password}, scram.Auth{User: "alice", Pass: "a wrong secret"}
	for handshake := range int16(2) {
		for _, m := range []clientsasl.Mechanism{byPlain("alice"), right.AsSha256Mechanism(), right.AsSha512Mechanism(), s.byToken("alice", 0)} {
			c := s.dial()
			call[*kmsg.ApiVersionsResponse](c, &kmsg.ApiVersionsRequest{})
			for range 2 {
				if resp := c.tryLogin(handshake, m); resp == nil || resp.ErrorCode != 0 || resp.SessionLifetimeMillis != 0 {
					t.Fatalf("%s after version %d: got %+v", m.Name(), handshake, resp)
				}
				c.expectHome("acme")
			}
		}
		for _, m := range []clientsasl.Mechanism{
			plain.Auth{User: wrong.User, Pass: wrong.Pass}.AsMechanism(), plain.Auth{Zid: auth.AdminName, User: right.User, Pass: right.Pass}.AsMechanism(),
			wrong.AsSha256Mechanism(), oauth.Auth{Token: wrong.Pass}.AsMechanism(),
		} {
			c, began := s.dial(), time.Now()
			resp := c.tryLogin(handshake, m)
			if handshake == 0 && resp != nil || handshake == 1 && (resp.ErrorCode != kerr.SaslAuthenticationFailed.Code || strings.Contains(*resp.ErrorMessage, wrong.Pass)) {
				t.Errorf("a bad %s after version %d: got %+v", m.Name(), handshake, resp)
			}
			if c.expectClosed(); time.Since(began) < 100*time.Millisecond {
				t.Errorf("a bad %s was refused at once", m.Name())
			}
		}
	}
}

func TestNothingIsServedBeforeALoginEnds(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{gateway: gatewaytest.Enforce})
	handshake := &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}
	for _, frame := range sampleFrames(s.apis) {
		key := kmsg.Key(binary.BigEndian.Uint16(frame))
		if key == kmsg.ApiVersions || key == kmsg.SASLHandshake || key == kmsg.SASLAuthenticate {
			continue
		}
		stranger, midway := s.dial(), s.dial()
		call[*kmsg.SASLHandshakeResponse](midway, handshake)
		for _, c := range []*testConn{stranger, midway} {
			c.write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
			c.expectClosed()
		}
	}

	c := s.dial()
	expectCode(t, "no handshake", call[*kmsg.SASLAuthenticateResponse](c, &kmsg.SASLAuthenticateRequest{}).ErrorCode, kerr.IllegalSaslState)
	c.expectClosed()

	c = s.dial()
	c.send(handshake, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00admin\x00wrong")}, metadataRequest(false))
	receive[*kmsg.SASLHandshakeResponse](c, handshake)
	expectCode(t, "a wrong password", receive[*kmsg.SASLAuthenticateResponse](c, &kmsg.SASLAuthenticateRequest{}).ErrorCode, kerr.SaslAuthenticationFailed)
	c.expectClosed()

	c = s.dial()
	unknown := call[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "GSSAPI"})
	if expectCode(t, "Kerberos", unknown.ErrorCode, kerr.UnsupportedSaslMechanism); len(unknown.SupportedMechanisms) != 4 {
		t.Errorf("the client is offered %v", unknown.SupportedMechanisms)
	}
	c.expectClosed()
}

func TestALoginIsSmallAndNeedsNoSharedMemory(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{gateway: gatewaytest.Enforce})
	tooLarge := binary.BigEndian.AppendUint32(nil, sasl.MaxFrameBytes+1)
	c := s.dial()
	c.write(append(tooLarge, 0, byte(kmsg.ApiVersions), 0, 0))
	c.expectClosed()
	c = s.dial()
	call[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
	c.write(tooLarge)
	c.expectClosed()
	eventually(t, "both are dropped for their size", func() bool { return s.metric("sluice_kafka_connections_dropped_total", "malformed") == 2 })

	all := budget.Reservation{Budget: s.controlMemory}
	all.Resize(defaultRequestMemory)
	defer all.Release()
	resp := s.dial().tryLogin(1, oauth.Auth{Token: strings.Repeat("x", auth.MaxTokenBytes)}.AsMechanism())
	expectCode(t, "the largest token", resp.ErrorCode, kerr.SaslAuthenticationFailed)
}

func TestALoginHasOneDeadline(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{gateway: gatewaytest.Enforce, server: func(s *Server) { s.timeouts.login = time.Second }})
	gatewaytest.Login(t, s.gateway, auth.AdminName) // so that no hashing counts against the deadline
	in, halfway, silent, chatty := s.dial().logIn(byPlain(auth.AdminName)), s.dial().logIn(byPlain(auth.AdminName)), s.dial(), s.dial()
	call[*kmsg.SASLHandshakeResponse](halfway, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	eventually(t, "a client that only asks for versions is closed", func() bool {
		chatty.sent++
		_, _ = chatty.Write(frameOf(&kmsg.ApiVersionsRequest{}, chatty.sent))
		return chatty.readReply(new(kmsg.ApiVersionsResponse)) != nil
	})
	silent.expectClosed()
	halfway.expectClosed()
	in.metadata(false)
}

func TestClientsThatNeverLogInKeepNoOthersOut(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{gateway: gatewaytest.Enforce, config: Config{MaxConnections: 4}, server: func(s *Server) { s.timeouts.login = time.Hour }})
	first := s.dial().logIn(byPlain(auth.AdminName))
	for range 8 {
		s.dial()
	}
	eventually(t, "a newcomer is served", func() bool {
		c := s.dial()
		defer c.Close()
		_, _ = c.Write(frameOf(&kmsg.ApiVersionsRequest{}, 1))
		return c.readReply(new(kmsg.ApiVersionsResponse)) == nil
	})
	first.metadata(false)
}

func TestAConnectionLastsAsLongAsItsLatestCredential(t *testing.T) {
	t.Parallel()
	s, _ := startWithAlice(t, testOptions{})
	brief, lasting := s.byToken("alice", 2*time.Second), s.byToken("alice", time.Hour)
	idle, renewed := s.dial(), s.dial().logIn(brief)
	if told := idle.tryLogin(1, brief).SessionLifetimeMillis; told <= 0 || told > 3000 {
		t.Errorf("a token of two seconds gives a session of %d ms", told)
	}
	if told := renewed.tryLogin(1, lasting).SessionLifetimeMillis; told < 3_500_000 || told > 3_601_000 {
		t.Errorf("a token of an hour gives a session of %d ms", told)
	}
	idle.expectClosed()
	renewed.expectHome("acme")

	expectCode(t, "another principal", renewed.tryLogin(1, byPlain(auth.AdminName)).ErrorCode, kerr.SaslAuthenticationFailed)
	renewed.expectClosed()
}

func TestRevokingACredentialClosesIdleAndParkedConnections(t *testing.T) {
	t.Parallel()
	s, alice := startWithAlice(t, testOptions{})
	token := s.byToken("alice", 0)
	idle, parked, other := s.dial().logIn(token), s.dial().logIn(token), s.dial().logIn(byPlain("alice"))
	topic := s.gateway.Catalog().Get(metadata.TopicName{Namespace: alice.Home, Name: "acme"})
	wait := fetchRequest(topic, 0)
	wait.MinBytes, wait.MaxWaitMillis = 1, 600_000
	parked.send(wait)
	s.awaitRequests(kmsg.Fetch, 1)
	if err := s.gateway.Auth().RevokeTokens(t.Context(), gatewaytest.Login(t, s.gateway, auth.AdminName), "alice"); err != nil {
		t.Fatal(err)
	}
	idle.expectClosed()
	parked.expectClosed()
	other.expectHome("acme")
}

func TestWithoutAuthenticationSASLAndACLsAreRefusedAsOnAPlaintextListener(t *testing.T) {
	t.Parallel()
	c := startServer(t, testOptions{}).dial()
	expectCode(t, "handshake", call[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}).ErrorCode, kerr.IllegalSaslState)
	expectCode(t, "authenticate", call[*kmsg.SASLAuthenticateResponse](c, &kmsg.SASLAuthenticateRequest{}).ErrorCode, kerr.IllegalSaslState)
	expectCode(t, "an ACL", c.createACL(topicACL("User:bob", "t")), kerr.SecurityDisabled)
}
