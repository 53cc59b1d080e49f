package proxy

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/gatewaytest"
	"sluice/kafkaproto"
)

func plainToken(user, password string) []byte { return []byte("\x00" + user + "\x00" + password) }

func (c *conn) logIn(user, password string) int16 {
	c.Helper()
	ask[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	return ask[*kmsg.SASLAuthenticateResponse](c, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: plainToken(user, password)}).ErrorCode
}

func TestGatewaysHearOnlyOfClientsThatHaveLoggedIn(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2, gatewaytest.Enforce)
	g, topics := r.gateways[0], &kmsg.MetadataRequest{Version: 12}
	home := gatewaytest.AddNamespace(t, g, "acme", "shop", "alice")
	gatewaytest.AddUser(t, g, "alice", home)
	r.createTopic("public", 1)

	c := r.dial()
	r.equal("ApiVersions", ask[*kmsg.ApiVersionsResponse](c, &kmsg.ApiVersionsRequest{Version: 3}).ErrorCode, 0)
	c.send(topics)
	c.expectClosed()
	c = r.dial()
	r.equal("a wrong password", c.logIn("alice", "wrong"), kerr.SaslAuthenticationFailed.Code)
	c.expectClosed()
	c = r.dial()
	_, err := c.Write([]byte{0, 0x20, 0, 0, 0, byte(kmsg.ApiVersions), 0, 0})
	r.must(err)
	c.expectClosed()
	r.equal("dials for strangers", r.dials(), 0)

	// Her partitions are routed by her namespace's slots.
	c = r.dial()
	r.equal("the login", c.logIn("alice", gatewaytest.Password), 0)
	r.equal("the topics that she sees", len(ask[*kmsg.MetadataResponse](c, topics).Topics), 0)
	ask[*kmsg.CreateTopicsResponse](c, &kmsg.CreateTopicsRequest{
		Version: 5, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "hers", NumPartitions: 4, ReplicationFactor: 1}},
	})
	for range 2 {
		for _, p := range ask[*kmsg.ProduceResponse](c, produceRequest("hers", -1, []byte("v"), 0, 1, 2, 3)).Topics[0].Partitions {
			r.must(kerr.ErrorForCode(p.ErrorCode))
		}
		r.equal("logging in again", c.logIn("alice", gatewaytest.Password), 0)
	}
	r.equal("logging in as another", c.logIn(auth.AdminName, gatewaytest.Password), kerr.SaslAuthenticationFailed.Code)
	c.expectClosed()

	c = r.dial()
	ask[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
	token := plainToken("alice", gatewaytest.Password)
	_, err = c.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...))
	r.must(err)
	_, err = io.ReadFull(c, make([]byte, 4))
	r.must(err)
	r.equal("the topics that she sees", len(ask[*kmsg.MetadataResponse](c, topics).Topics), 1)
	r.must(g.Auth().EditUser(t.Context(), gatewaytest.Login(t, g, auth.AdminName), "alice", func(u *auth.User, _ bool) error {
		u.Verifiers = nil
		return nil
	}))
	c.expectClosed() // though it is idle
}

func TestTenantWhoseProducesAreStuckLeavesMemoryForOthers(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, gatewaytest.Enforce, func(t *timeouts) { t.patience = time.Hour })
	gatewaytest.AddUser(t, r.gateways[0], "alice", gatewaytest.AddNamespace(t, r.gateways[0], "acme", "shop", "alice"))
	r.createTopic("public", 1)

	const stuck = 5
	frame := kafkaproto.Request{Body: produceRequest("hers", -1, make([]byte, r.produceMemory.Limit()/3), 0)}.AppendTo(nil)
	for range stuck {
		c := r.dial()
		c.logIn("alice", gatewaytest.Password)
		_, err := c.Write(frame[:2*readBufferBytes])
		r.must(err)
	}
	hers, leave := r.tenants.join("acme")
	defer leave()
	r.eventually("all but one wait", func() bool { return hers.Waiting() == stuck-1 })
	c := r.dial()
	c.logIn(auth.AdminName, gatewaytest.Password)
	code, _ := c.produce("public", -1)
	r.equal("the neighbour's code", code, 0)
}

func TestConnectionsThatNoGatewayCountsKeepNoOthersOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, func(cfg *gateway.Config) {
		gatewaytest.Enforce(cfg)
		cfg.Auth.Anonymous = "guest"
	})
	served := func() bool {
		c := r.dial()
		_, _ = c.Write(kafkaproto.Request{Body: new(kmsg.ApiVersionsRequest)}.AppendTo(nil))
		_, err := c.Read(make([]byte, 1))
		return err == nil
	}
	for range maxConnections {
		served()
	}
	r.eventually("a newcomer is served", served)
}

func TestSilentClientIsClosed(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, gatewaytest.Enforce, func(t *timeouts) { t.login = 20 * time.Millisecond })
	r.dial().expectClosed()
}

// No bytes make the proxy panic, hang or keep memory, which the rig checks.
func FuzzConnection(f *testing.F) {
	r := newRig(f, 2, nil, func(t *timeouts) { t.drain = 20 * time.Millisecond })
	r.createTopic("fuzzed", 4)
	for key := range r.routes {
		req := key.Request()
		req.SetVersion(min(req.MaxVersion(), 4))
		f.Add(kafkaproto.Request{Body: req}.AppendTo(nil))
	}
	f.Add(kafkaproto.Request{Body: produceRequest("fuzzed", 0, []byte("v"), 0, 1, 2, 9)}.AppendTo(nil))
	f.Add(kafkaproto.Request{Body: fetchRequest("fuzzed", 0, 0, 0)}.AppendTo(nil))
	f.Add(kafkaproto.Request{Body: &kmsg.ShareFetchRequest{
		Version: 1, GroupID: new("g"), MemberID: new("m"), Topics: []sharedTopic{{TopicID: [16]byte{1}, Partitions: []sharedPartition{{}}}},
	}}.AppendTo(nil))
	f.Fuzz(func(t *testing.T, sent []byte) {
		c, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(r.addr)))
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		_ = c.SetDeadline(time.Now().Add(patient))
		_, _ = c.Write(sent) // it may be refused part of the way
		_ = c.CloseWrite()
		if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the connection stays open")
		}
		if testutil.ToFloat64(r.dropped.WithLabelValues("panic")) > 0 {
			t.Fatal("the proxy panicked")
		}
	})
}
