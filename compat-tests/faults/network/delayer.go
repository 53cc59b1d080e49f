package network

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// maxRequestBytes is more than any client of a test sends.
	maxRequestBytes = 16 << 20
	// answerPatience is how long a connection outlives its late request.
	answerPatience = time.Second
)

// A Delayer is a relay that knows where requests end: each begins with its length in
// four bytes, as Kafka's and Pulsar's do. It lets single ones arrive late, or twice.
type Delayer struct {
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu    sync.Mutex
	traps []*Trap // by mu: those that are set, and have caught nothing
}

// A Trap catches one request. The client's end of the connection is reset, so it
// gives up and goes on. The server's end stays open, and gets the request later.
type Trap struct {
	// Match is given each request, without its length.
	Match func(request []byte) bool
	// Repeat has the request arrive at once too. Its answer is lost.
	Repeat bool
	// Limit is how long it is held if nobody calls Deliver.
	Limit time.Duration

	release, answered chan struct{}
}

// NewDelayer makes a relay with no ports. Close must follow.
func NewDelayer() *Delayer {
	d := &Delayer{}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	return d
}

// Before returns a new address on loopback that leads to back.
func (d *Delayer) Before(back string) (string, error) {
	l, err := new(net.ListenConfig).Listen(d.ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(d.ctx, func() { _ = l.Close() })
	d.workers.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			d.workers.Go(func() { d.relay(conn.(*net.TCPConn), back) })
		}
	})
	return l.Addr().String(), nil
}

// Set sets a trap. Deliver must follow, once.
func (d *Delayer) Set(t Trap) *Trap {
	t.release, t.answered = make(chan struct{}), make(chan struct{})
	d.mu.Lock()
	defer d.mu.Unlock()
	d.traps = append(d.traps, &t)
	return &t
}

// Deliver takes a trap away, and reports whether it caught a request. If so, it
// waits a little for the server to answer that, or to hang up.
func (d *Delayer) Deliver(t *Trap) (caught bool) {
	if d.take(func(other *Trap) bool { return other == t }) != nil {
		return false
	}
	close(t.release)
	<-t.answered
	return true
}

func (d *Delayer) take(match func(*Trap) bool) *Trap {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.traps, match)
	if i < 0 {
		return nil
	}
	t := d.traps[i]
	d.traps = slices.Delete(d.traps, i, i+1)
	return t
}

func (d *Delayer) relay(front *net.TCPConn, addr string) {
	defer func() { _ = front.Close() }()
	conn, err := new(net.Dialer).DialContext(d.ctx, "tcp", addr)
	if err != nil {
		reset(front)
		return
	}
	back := conn.(*net.TCPConn)
	defer func() { _ = back.Close() }()
	defer context.AfterFunc(d.ctx, func() { _, _ = front.Close(), back.Close() })()

	replied := make(chan struct{})
	d.workers.Go(func() {
		defer close(replied)
		if _, err := io.Copy(struct{ io.Writer }{front}, struct{ io.Reader }{back}); err != nil { // bare, or each would hold a pipe
			reset(front)
		}
		_ = front.Close()
	})
	for in := bufio.NewReader(front); ; {
		request, err := readRequest(in)
		if err != nil {
			_ = back.CloseWrite()
			<-replied
			return
		}
		if t := d.take(func(t *Trap) bool { return t.Match(request[4:]) }); t != nil {
			reset(front)
			_ = back.SetReadDeadline(time.Now())
			<-replied
			d.hold(t, request, back)
			return
		}
		if _, err := back.Write(request); err != nil {
			<-replied
			return
		}
	}
}

func readRequest(in *bufio.Reader) ([]byte, error) {
	head, err := in.Peek(4)
	if err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head)
	if size > maxRequestBytes {
		return nil, bufio.ErrTooLong
	}
	request := make([]byte, 4+size)
	_, err = io.ReadFull(in, request)
	return request, err
}

// hold ignores errors: a server that has gone takes the request with it.
func (d *Delayer) hold(t *Trap, request []byte, back *net.TCPConn) {
	if t.Repeat {
		_, _ = back.Write(request)
	}
	select {
	case <-t.release:
	case <-time.After(t.Limit):
	case <-d.ctx.Done():
	}
	_ = back.SetReadDeadline(time.Now().Add(time.Millisecond))
	_, _ = io.Copy(io.Discard, back) // what came meanwhile is no answer to this
	_ = back.SetDeadline(time.Now().Add(answerPatience))
	_, _ = back.Write(request)
	_, _ = back.Read(make([]byte, 1))
	close(t.answered)
	_, _ = io.Copy(io.Discard, back)
}

// Close ends every connection.
func (d *Delayer) Close() {
	d.cancel()
	d.workers.Wait()
}
