package rpc

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"

	"sluice/internal/buffers"
	"sluice/internal/id"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testCluster id.Cluster = 0xc1
	testMethod  Method     = 7
	deadline               = 30 * time.Second
)

var (
	errDown = errors.New("down")
	errFull = errors.New("full")
	errOdd  = errors.New("odd")
)

func testService() Service {
	return Service{Name: "test", Oldest: 2, Newest: 3, Errors: []error{errDown, errFull, errOdd}, Unavailable: errDown, Busy: errFull}
}

func handlers(post PostHandler, call CallHandler) Handlers {
	return Handlers{
		Ping:  func([]byte) error { return nil },
		Posts: map[Method]PostHandler{testMethod: post},
		Calls: map[Method]CallHandler{testMethod: call},
	}
}

func acceptPost(_ []byte, _ *buffers.Buffer, done func(error)) error {
	done(nil)
	return nil
}

func echo(_ context.Context, head []byte) (Response, error) {
	return Response{Head: head, Body: [][]byte{head, nil, head}}, nil
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func serveBounded(t *testing.T, queueBytes int64, h Handlers) string {
	l := listen(t)
	s := NewServer(ServerConfig{Cluster: testCluster, QueueBytes: queueBytes})
	s.Register(testService(), h)
	served := make(chan error)
	go func() { served <- s.Serve(l) }()
	t.Cleanup(func() {
		if err := errors.Join(s.Close(), <-served); err != nil {
			t.Error(err)
		}
	})
	return l.Addr().String()
}

func serve(t *testing.T, h Handlers) string { return serveBounded(t, 0, h) }

// dial fills in what cfg leaves out.
func dial(t *testing.T, addr string, cfg ClientConfig) *Client {
	cfg.Addr = addr
	if cfg.Cluster == 0 {
		cfg.Cluster = testCluster
	}
	if cfg.Service.Name == "" {
		cfg.Service = testService()
	}
	if cfg.Timeout == 0 {
		cfg.Timeout = deadline
	}
	c := Dial(cfg)
	t.Cleanup(func() { c.Close() })
	return c
}

func connect(t *testing.T, addr string, cfg ClientConfig) *Client {
	t.Helper()
	c := dial(t, addr, cfg)
	eventually(t, "a connection", func() bool { return c.Health() == nil })
	return c
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for start := time.Now(); !ok(); time.Sleep(time.Millisecond) {
		if time.Since(start) > deadline {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func await[T any](t *testing.T, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(deadline):
		t.Fatal("waited in vain")
		panic("unreachable")
	}
}

func post(t *testing.T, c *Client, head, body []byte) <-chan error {
	t.Helper()
	outcome := make(chan error, 1)
	b := buffers.Copy(body)
	defer b.Release()
	if err := c.Post(testMethod, head, b, func(err error) { outcome <- err }); err != nil {
		t.Fatal(err)
	}
	return outcome
}

// holding is a post handler that leaves each answer to the test.
func holding() (PostHandler, chan func(error)) {
	held := make(chan func(error), 1024)
	return func(_ []byte, _ *buffers.Buffer, done func(error)) error {
		held <- done
		return nil
	}, held
}
