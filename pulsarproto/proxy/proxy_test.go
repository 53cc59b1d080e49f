package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/roster"
	"sluice/internal/accept"
	"sluice/internal/hop"
	"sluice/pulsarproto/login"
	"sluice/pulsarproto/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func frameOf(cmd wire.Command) []byte { return new(wire.Codec).Append(nil, cmd, 0) }

func TestOnlyAClientThatLogsInIsSplicedAndOnlyToARegisteredGateway(t *testing.T) {
	cluster, logger := gatewaytest.New(t), slog.New(slog.DiscardHandler)
	g := cluster.Start(t, func(cfg *gateway.Config) {
		gatewaytest.Enforce(cfg)
		cfg.Self.PeerAddr = "registered"
	})
	var dials atomic.Int32
	desk := hop.NewDesk(func(context.Context, accept.Origin) error { return nil })
	gateways, err := roster.Open(t.Context(), roster.Config{Store: cluster.Store, Logger: logger, Open: func(_ context.Context, addr string) (net.Conn, error) {
		if dials.Add(1); addr != "registered" {
			t.Errorf("dialled %q", addr)
		}
		ours, theirs := net.Pipe()
		go desk.Take(theirs)
		return ours, nil
	}})
	must(t, err)
	defer gateways.Close()
	s := New(Config{
		Roster: gateways, Auth: g.Auth(), MaxConnections: 100, Logger: logger,
		Entrances: map[string]hop.Entrance{"": {Addrs: map[hop.Protocol]string{hop.Pulsar: "proxy:6650"}}},
	})
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	served := make(chan error, 1)
	go func() { served <- s.Serve(l) }()
	defer func() { must(t, errors.Join(s.Close(), <-served)) }()
	send := func(frame []byte) net.Conn {
		conn, err := net.Dial("tcp", l.Addr().String())
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		must(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
		_, err = conn.Write(frame)
		must(t, err)
		return conn
	}
	connect := func(password, broker string) []byte {
		return frameOf(&wire.Connect{AuthMethodName: "basic", AuthData: auth.AdminName + ":" + password, ProxyToBrokerURL: broker})
	}

	const none = wire.Code(-1)
	for name, c := range map[string]struct {
		sent []byte
		want wire.Code
	}{
		"no credentials":      {frameOf(&wire.Connect{}), wire.AuthenticationError},
		"a wrong password":    {connect("wrong", ""), wire.AuthenticationError},
		"an address":          {connect(gatewaytest.Password, l.Addr().String()), wire.ServiceNotReady},
		"an unknown gateway":  {connect(gatewaytest.Password, login.LogicalAddr(2)), wire.ServiceNotReady},
		"another command":     {frameOf(&wire.Ping{}), none},
		"a frame that is big": {[]byte{0, 0x10, 0, 0, 0, 0, 0, 1}, none},
	} {
		reply, err := io.ReadAll(send(c.sent))
		must(t, err)
		got := none
		if len(reply) > 0 {
			cmd, err := new(wire.Codec).Decode(reply[wire.HeaderBytes:])
			must(t, err)
			got = cmd.(*wire.Error).Error
		}
		if got != c.want || dials.Load() > 0 {
			t.Errorf("%s: got %v after %d dials, want %v", name, got, dials.Load(), c.want)
		}
	}

	sent := append(connect(gatewaytest.Password, login.LogicalAddr(1)), "and more"...)
	client := send(sent)
	relayed, err := desk.Listener(hop.Pulsar).Accept()
	must(t, err)
	if p, err := g.Auth().Admit(relayed.(*accept.Relayed).Origin); err != nil || p.Name != auth.AdminName {
		t.Errorf("the gateway was told of %v: %v", p, err)
	}
	got := make([]byte, len(sent))
	if _, err := io.ReadFull(relayed, got); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("the gateway got %q: %v", got, err)
	}
	reply := bytes.Repeat([]byte("reply"), 50_000)
	go func() {
		_, _ = relayed.Write(reply)
		_ = g.Slots().Close(context.Background()) // the connection stays open, as if it hung
	}()
	if got, err := io.ReadAll(client); err != nil || !bytes.Equal(got, reply) {
		t.Fatalf("the client got %d bytes of %d: %v", len(got), len(reply), err)
	}
}

func FuzzReadConnect(f *testing.F) {
	f.Add(frameOf(&wire.Connect{ClientVersion: "v", ProxyToBrokerURL: login.LogicalAddr(1)}))
	f.Add(frameOf(&wire.Ping{}))
	f.Fuzz(func(t *testing.T, sent []byte) {
		if frame, _, err := readConnect(bytes.NewReader(sent)); err == nil && !bytes.HasPrefix(sent, frame) {
			t.Fatalf("%x would be passed on as %x", sent, frame)
		}
	})
}
