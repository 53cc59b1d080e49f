// Package accept takes a frontend's connections from its listeners.
//
// Invariants:
//  1. No more than the limit are served at once, over all the listeners.
//  2. After Stop and Wait, no listener is open and no connection is being served.
package accept

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// retryPause is the wait after a failed accept, as when descriptors run out.
const retryPause = 100 * time.Millisecond

// Config is what an Acceptor needs. Nothing may be left out.
type Config struct {
	Protocol string // for messages
	Limit    int
	// Serve runs on a goroutine for each connection, and closes it.
	Serve func(net.Conn, Origin)
	// Refused is told of each connection closed for being over the limit.
	Refused func()
	Logger  *slog.Logger
}

// Acceptor runs the connections of one frontend.
type Acceptor struct {
	cfg         Config
	connections atomic.Int64

	stopping context.Context
	stop     context.CancelFunc
	mu       sync.Mutex     // orders additions to running before stop
	running  sync.WaitGroup // each Serve, and each connection
}

// New returns an Acceptor with no listener yet.
func New(cfg Config) *Acceptor {
	a := &Acceptor{cfg: cfg}
	a.stopping, a.stop = context.WithCancel(context.Background())
	return a
}

// Serve accepts connections until Stop, and then returns nil. It closes l.
func (a *Acceptor) Serve(l net.Listener) error {
	closeListener := func() { _ = l.Close() } // a second close fails, harmlessly
	defer closeListener()
	if !a.enter() {
		return nil
	}
	defer a.running.Done()
	defer context.AfterFunc(a.stopping, closeListener)()

	for {
		conn, err := l.Accept()
		switch {
		case err == nil:
			a.admit(conn, NameOf(l))
		case a.stopping.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("accepting %s connections: %w", a.cfg.Protocol, err)
		default:
			a.cfg.Logger.Warn("cannot accept a connection", "protocol", a.cfg.Protocol, "error", err)
			select {
			case <-a.stopping.Done():
			case <-time.After(retryPause):
			}
		}
	}
}

func (a *Acceptor) enter() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stopping.Err() != nil {
		return false
	}
	a.running.Add(1)
	return true
}

func (a *Acceptor) admit(conn net.Conn, listener string) {
	if a.connections.Add(1) > int64(a.cfg.Limit) {
		a.connections.Add(-1)
		a.cfg.Refused()
		_ = conn.Close() // nothing was written
		return
	}
	a.running.Go(func() {
		defer a.connections.Add(-1)
		conn, origin, err := Identify(a.stopping, conn, listener)
		if err != nil {
			a.cfg.Logger.Debug("closed a connection", "protocol", a.cfg.Protocol, "client", origin.Remote, "reason", err)
			_ = conn.Close() // the client has had TLS's alert
			return
		}
		a.cfg.Serve(conn, origin)
	})
}

// Connections is how many are being served.
func (a *Acceptor) Connections() int { return int(a.connections.Load()) }

// Stopping ends at Stop. Connections are to finish when it does.
func (a *Acceptor) Stopping() context.Context { return a.stopping }

// Stop closes the listeners.
func (a *Acceptor) Stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stop()
}

// Wait returns, after Stop, once every Serve has.
func (a *Acceptor) Wait() { a.running.Wait() }
