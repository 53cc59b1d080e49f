package rpc

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"sluice/internal/accept"
	"sluice/internal/buffers"
)

func TestHandshakeRefusesByName(t *testing.T) {
	addr := serve(t, handlers(nil, echo))
	speaking := func(name string, oldest, newest uint16) ClientConfig {
		return ClientConfig{Service: Service{Name: name, Oldest: oldest, Newest: newest, Unavailable: errDown}}
	}
	for want, cfg := range map[string]ClientConfig{
		"cluster 00000000000000c1, and this one to cluster 00000000000000c2": {Cluster: 0xc2},
		"versions 2 to 3 of the test protocol, and this one 4 to 5":          speaking("test", 4, 5),
		"versions 2 to 3 of the test protocol, and this one 1 to 1":          speaking("test", 1, 1),
		`no "other" service`: speaking("other", 2, 3),
	} {
		_, err := dial(t, addr, cfg).Call(t.Context(), testMethod, nil)
		if !errors.Is(err, errDown) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := dial(t, addr, speaking("test", 3, 9)).Call(t.Context(), testMethod, nil); err != nil {
		t.Errorf("overlapping versions: %v", err)
	}
}

func TestGarbageClosesOnlyItsConnection(t *testing.T) {
	addr := serve(t, handlers(acceptPost, echo))
	c := connect(t, addr, ClientConfig{})
	service := testService()
	greeted := func(h header) []byte { return appendFrame(service.hello(testCluster).encode(), h, []byte("head")) }
	flipped := greeted(header{call: 1, kind: kindPost, method: testMethod})
	flipped[len(flipped)-1] ^= 1
	for name, garbage := range map[string][]byte{
		"HTTP":            []byte("GET / HTTP/1.1\r\n\r\n"),
		"another cluster": service.hello(0xc2).encode(),
		"no service":      hello{cluster: testCluster}.encode(),
		"noise":           slices.Concat(service.hello(testCluster).encode(), slices.Repeat([]byte{0xfe}, 100)),
		"flipped bit":     flipped,
		"huge body":       greeted(header{call: 1, kind: kindPost, method: testMethod, bodyBytes: MaxBodyBytes + 1}),
		"unknown kind":    greeted(header{call: 1, kind: 99}),
		"unknown post":    greeted(header{call: 1, kind: kindPost}),
		"unknown call":    greeted(header{call: 1, kind: kindCall}),
	} {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.SetDeadline(time.Now().Add(patience / 2))
		if _, err := conn.Write(garbage); err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) || len(got) > helloBytes {
			t.Errorf("%s: got %d bytes and %v, want a closed connection", name, len(got), err)
		}
		conn.Close()
		if err := await(t, post(t, c, nil, nil)); err != nil {
			t.Errorf("after %s: %v", name, err)
		}
	}
}

func TestTruncatedPostReturnsItsShareOfTheBound(t *testing.T) {
	addr := serveBounded(t, 1000, handlers(acceptPost, nil))
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	service := testService()
	_, err = conn.Write(appendFrame(service.hello(testCluster).encode(), header{call: 1, kind: kindPost, method: testMethod, bodyBytes: 5000}, nil))
	if err = errors.Join(err, conn.(*net.TCPConn).CloseWrite()); err != nil {
		t.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, conn)
	if err := await(t, post(t, connect(t, addr, ClientConfig{}), nil, make([]byte, 5000))); err != nil {
		t.Error(err)
	}
}

func TestServerThatNeverGreetsTimesOut(t *testing.T) {
	c := dial(t, listen(t).Addr().String(), ClientConfig{Timeout: 50 * time.Millisecond})
	if _, err := c.Call(t.Context(), testMethod, nil); !errors.Is(err, errDown) {
		t.Errorf("got %v", err)
	}
}

// wire is a connection in memory, for tests on a fake clock, whose server end reads slowly.
type wire struct {
	net.Conn
	delay *atomic.Int64 // for each read, of at most 64 KiB
	cut   <-chan struct{}
}

func (w wire) Read(p []byte) (int, error) {
	select {
	case <-time.After(time.Duration(w.delay.Load())):
	case <-w.cut:
	}
	return w.Conn.Read(p[:min(len(p), 64<<10)])
}

// pipe runs a link with the default timeout against a real session.
func pipe(t *testing.T, h Handlers) (l *link, delay *atomic.Int64) {
	near, far := net.Pipe()
	delay = new(atomic.Int64)
	s := NewServer(ServerConfig{Cluster: testCluster})
	s.Register(testService(), h)
	seat, _ := accept.NewRoom(1).Enter(far)
	s.wg.Go(func() { s.serve(wire{far, delay, t.Context().Done()}, seat) })
	t.Cleanup(func() { s.Close() })
	l = newLink(&ClientConfig{Cluster: testCluster, Service: testService(), QueueBytes: defaultQueueBytes, Timeout: defaultTimeout}, near)
	if err := l.greet(); err != nil {
		t.Fatal(err)
	}
	go func() { _ = l.run(t.Context()) }()
	return l, delay
}

func TestWatchdogBreaksASilentConnectionButNotAnIdleOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, delay := pipe(t, handlers(nil, nil))
		time.Sleep(2 * patience)
		if err := l.health(); err != nil {
			t.Fatal(err)
		}
		delay.Store(int64(time.Hour))
		time.Sleep(defaultTimeout + time.Second)
		if err := l.health(); !errors.Is(err, errDown) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestWatchdogFailsPostsThatAreNeverAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hold, _ := holding()
		l, _ := pipe(t, handlers(hold, nil))
		var failed, accepted atomic.Int32
		start := time.Now()
		// Neither pongs nor further bodies leaving are progress.
		for l.post(testMethod, nil, buffers.Get(2*stride), func(err error) {
			if errors.Is(err, errDown) {
				failed.Add(1)
			}
		}) == nil {
			accepted.Add(1)
			time.Sleep(time.Second)
		}
		synctest.Wait()
		if took := time.Since(start); took < defaultTimeout || took > defaultTimeout+time.Second || failed.Load() != accepted.Load() {
			t.Errorf("%d of %d posts failed, after %s", failed.Load(), accepted.Load(), took)
		}
	})
}

func TestWatchdogSparesALongBodyOnASlowNetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, delay := pipe(t, handlers(acceptPost, nil))
		delay.Store(int64(100 * time.Millisecond))
		outcome, start := make(chan error), time.Now()
		if err := l.post(testMethod, nil, buffers.Get(8*stride), func(err error) { outcome <- err }); err != nil {
			t.Fatal(err)
		}
		if err := <-outcome; err != nil || time.Since(start) < 2*defaultTimeout {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
	})
}
