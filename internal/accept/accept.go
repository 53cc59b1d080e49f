// Package accept takes a frontend's connections from its listeners.
//
// Invariants:
//  1. No more than the limit are served at once, over all the listeners.
//  2. Connections that have not logged in cannot keep out those of another host.
//  3. After Stop and Wait, no listener is open and no connection is being served.
package accept

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// retryPause is the wait after a failed accept, as when descriptors run out.
const retryPause = 100 * time.Millisecond

// Config is what an Acceptor needs. Only MustLogIn may be left out.
type Config struct {
	Protocol string // for messages
	Limit    int
	// MustLogIn keeps a connection a stranger, as Room has it, until its Origin.LoggedIn.
	// Otherwise it is one only during the TLS handshake.
	MustLogIn bool
	// Serve runs on a goroutine for each connection, and closes it.
	Serve func(net.Conn, Origin)
	// Refused is told of each connection closed for want of room.
	Refused func()
	Logger  *slog.Logger
}

// Acceptor runs the connections of one frontend.
type Acceptor struct {
	cfg  Config
	room *Room
	// telling picks the failed handshakes that are logged, since any stranger can fail one.
	telling rate.Sometimes

	stopping context.Context
	stop     context.CancelFunc
	mu       sync.Mutex     // orders additions to running before stop
	running  sync.WaitGroup // each Serve, and each connection
}

// New returns an Acceptor with no listener yet.
func New(cfg Config) *Acceptor {
	a := &Acceptor{cfg: cfg, room: NewRoom(cfg.Limit), telling: rate.Sometimes{Interval: 10 * time.Second}}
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
			a.admit(conn, l)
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

func (a *Acceptor) admit(conn net.Conn, l net.Listener) {
	seat, displaced := a.room.Enter(conn)
	if seat == nil || displaced {
		a.cfg.Refused()
	}
	if seat == nil {
		Abort(conn)
		return
	}
	_, secure := conn.(*tls.Conn)
	_, relayed := conn.(*Relayed)
	if relayed || !secure && !a.cfg.MustLogIn {
		seat.LoggedIn() // now, before the next connection is weighed against it
	}
	a.running.Go(func() {
		defer seat.Leave()
		conn, origin, err := Identify(a.stopping, conn, NameOf(l))
		if err != nil {
			CountFailure(l, err)
			level := slog.LevelDebug
			if Attempted(err) {
				a.telling.Do(func() { level = slog.LevelInfo })
			}
			a.cfg.Logger.Log(a.stopping, level, "closed a connection", "protocol", a.cfg.Protocol, "client", origin.Remote, "reason", err)
			Abort(conn) // the client has had TLS's alert
			return
		}
		if origin.seat = seat; !a.cfg.MustLogIn {
			origin.LoggedIn()
		}
		a.cfg.Serve(conn, origin)
	})
}

// Connections is how many are being served.
func (a *Acceptor) Connections() int { return a.room.Taken() }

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
