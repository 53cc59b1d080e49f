package hop

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"sluice/internal/accept"
)

func client(p Protocol) Client {
	return Client{
		Protocol: p, Principal: []byte("alice"), Remote: netip.MustParseAddrPort("192.0.2.7:1000"), Connected: time.Now(),
		Entrance: Entrance{Addrs: map[Protocol]string{p: "proxy:1", HTTP: "proxy:2"}, TLS: true},
	}
}

// lagging delays what is written to it.
type lagging struct{ net.Conn }

func (l lagging) Write(p []byte) (int, error) {
	time.Sleep(time.Second)
	return l.Conn.Write(p)
}

func TestGatewayLearnsTheClientAndItsAgeDespiteASlowGreeting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		desk, c := NewDesk(func(context.Context, accept.Origin) error { return nil }), client(Kafka)
		time.Sleep(time.Hour)
		proxy, gateway := net.Pipe()
		go desk.Take(gateway)
		if err := Introduce(lagging{proxy}, c); err != nil {
			t.Fatal(err)
		}
		conn, err := desk.Listener(Kafka).Accept()
		if err != nil {
			t.Fatal(err)
		}
		origin := conn.(*accept.Relayed).Origin
		if p := origin.Proxy; origin.Remote != c.Remote || string(p.Principal) != "alice" || p.Addr != "proxy:1" || p.HTTP != "proxy:2" || !p.TLS {
			t.Errorf("got %+v from %v", p, origin.Remote)
		}
		if got := origin.Proxy.Connected; !got.Equal(c.Connected) {
			t.Errorf("the client connected at %v, not %v", c.Connected, got)
		}
	})
}

func TestRefusalReachesTheProxy(t *testing.T) {
	desk := NewDesk(func(context.Context, accept.Origin) error { return errors.New("not today") })
	for protocol, want := range map[Protocol]string{Kafka: "not today", "amqp": "upgrade it"} {
		proxy, gateway := net.Pipe()
		go desk.Take(gateway)
		if err := Introduce(proxy, client(protocol)); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", protocol, err, want)
		}
	}
}

func FuzzGreeting(f *testing.F) {
	f.Add("\x00\x00\x00\x41" + `{"protocol":"kafka","entrance":{"addrs":{"kafka":"a:1"}},"age":5}`)
	f.Add("\xff\xff\xff\xff")
	f.Fuzz(func(t *testing.T, sent string) {
		encoded, err := read(strings.NewReader(sent))
		if err != nil {
			encoded = []byte(sent[min(4, len(sent)):])
		}
		asked := time.Now()
		if _, origin, err := parse(encoded, asked); err == nil && (origin.Proxy.Addr == "" || origin.Proxy.Connected.After(asked)) {
			t.Fatalf("accepted %+v", origin.Proxy)
		}
	})
}
