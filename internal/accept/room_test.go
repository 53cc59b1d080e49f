package accept

import (
	"crypto/tls"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// visitor is a connection that only has an address.
type visitor struct {
	net.Conn
	host   netip.Addr
	closed bool
	seat   *Seat
}

func (v *visitor) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(v.host, 1))
}

func (v *visitor) Close() error {
	v.closed = true
	return nil
}

// visit returns those who got a seat.
func visit(r *Room, host string, count int) (seated []*visitor) {
	for range count {
		v := &visitor{host: netip.MustParseAddr(host)}
		if v.seat, _ = r.Enter(v); v.seat != nil {
			seated = append(seated, v)
		}
	}
	return seated
}

func TestOneHostsStrangersGetOnlyTheirShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRoom(100)
		first := visit(r, "2001:db8::1", 200)
		if len(first) != 25 || visit(r, "2001:db8::2", 1) != nil || visit(r, "2001:db8:1::1", 1) == nil {
			t.Fatalf("%d were seated, or a /64 is not one host", len(first))
		}
		first[0].seat.LoggedIn()
		if len(visit(r, "2001:db8::1", 2)) != 1 {
			t.Error("one that has logged in still counts against the share")
		}
		time.Sleep(grace)
		if visit(r, "2001:db8::1", 1) == nil || first[0].closed || !first[1].closed || first[2].closed {
			t.Error("the oldest stranger did not give way to a newcomer of its host")
		}
	})
}

func TestNewcomerToAFullRoomDisplacesTheHostWithMostStrangers(t *testing.T) {
	r := NewRoom(10)
	few, many := visit(r, "192.0.2.1", 2), visit(r, "192.0.2.2", 8)
	client := visit(r, "192.0.2.3", 1)
	if client == nil || !many[0].closed || few[0].closed {
		t.Fatal("the client has no seat, or the wrong one")
	}
	visit(r, "192.0.2.2", 100)
	for _, v := range slices.Concat(few, many, client) {
		v.seat.LoggedIn()
	}
	if client[0].closed || visit(r, "192.0.2.4", 1) != nil || r.Taken() != 10 {
		t.Errorf("a seat was taken from a client that had logged in; %d are taken", r.Taken())
	}
}

func TestRoomKeepsCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random, r := rand.New(rand.NewPCG(1, 2)), NewRoom(40)
		var in []*visitor
		for step := range 5000 {
			switch pick := random.IntN(len(in) + 1); {
			case pick == len(in) || random.IntN(2) == 0:
				in = append(in, visit(r, []string{"192.0.2.1", "192.0.2.1", "192.0.2.2", "192.0.2.3"}[random.IntN(4)], 2)...)
			case random.IntN(3) == 0:
				in[pick].seat.LoggedIn()
			default:
				in[pick].closed = true
			}
			time.Sleep(grace / 20)
			in = slices.DeleteFunc(in, func(v *visitor) bool {
				if v.closed {
					v.seat.Leave()
				}
				return v.closed
			})
			if r.Taken() != len(in) || len(in) > 40 {
				t.Fatalf("step %d: %d seats for %d connections", step, r.Taken(), len(in))
			}
		}
		for _, v := range in {
			v.seat.Leave()
		}
		if len(r.strangers) > 0 {
			t.Errorf("an empty room remembers %v", r.strangers)
		}
	})
}

// pipes is a listener in memory, whose clients may claim any host.
type pipes struct {
	net.Listener
	conns  chan net.Conn
	closed chan struct{}
	done   atomic.Bool
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	if !p.done.Swap(true) {
		close(p.closed)
	}
	return nil
}

type fromHost struct {
	net.Conn
	host byte
}

func (c fromHost) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, c.host)} }

// echoing serves clients that log in by sending a byte, and have it back.
func echoing(t *testing.T, limit int, wrap func(net.Listener) net.Listener) (a *Acceptor, dial func(host byte) net.Conn) {
	a = New(Config{Limit: limit, MustLogIn: true, Refused: func() {}, Logger: slog.New(slog.DiscardHandler), Serve: func(conn net.Conn, origin Origin) {
		defer conn.Close()
		for b := make([]byte, 1); ; {
			if _, err := conn.Read(b); err != nil {
				return
			}
			origin.LoggedIn()
			_, _ = conn.Write(b)
		}
	}})
	l := &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}
	go func() { _ = a.Serve(wrap(l)) }()
	t.Cleanup(func() { a.Stop(); a.Wait() })
	return a, func(host byte) net.Conn {
		near, far := net.Pipe()
		t.Cleanup(func() { near.Close() })
		l.conns <- fromHost{far, host}
		synctest.Wait()
		return near
	}
}

func served(conn net.Conn) bool {
	_, _ = conn.Write([]byte{1})
	_, err := conn.Read(make([]byte, 1))
	return err == nil
}

func TestSilentConnectionsDoNotLockClientsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, dial := echoing(t, 2, func(l net.Listener) net.Listener { return l })
		dial(1)
		dial(1)
		first, second := dial(2), dial(3)
		if !served(first) || !served(second) {
			t.Fatal("a client was kept out")
		}
		if served(dial(4)) || !served(first) || !served(second) {
			t.Error("the limit does not hold for clients that have logged in")
		}
	})
}

func TestFailedHandshakesAreCountedAndFreeTheirSeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failures atomic.Int32
		a, dial := echoing(t, 10, func(l net.Listener) net.Listener {
			return Listener{Listener: tls.NewListener(l, &tls.Config{}), HandshakeFailed: func() { failures.Add(1) }}
		})
		dial(1).Close() // a load balancer's probe
		dial(1)         // silent
		plain := dial(1)
		_, _ = io.WriteString(plain, "hello, in the clear")
		time.Sleep(LoginTimeout + time.Second)
		if failures.Load() != 2 || a.Connections() != 0 {
			t.Errorf("%d failures, and %d connections", failures.Load(), a.Connections())
		}
	})
}
