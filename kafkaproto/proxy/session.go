package proxy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/roster"
	"sluice/internal/accept"
	"sluice/internal/budget"
	"sluice/kafkaproto"
)

const (
	// maxInFlight bounds the requests of one connection that await a reply.
	maxInFlight     = 128
	readBufferBytes = 8 << 10
)

// The reasons for which the proxy ends a connection.
var (
	errMalformed = errors.New("a request cannot be read")
	errGateway   = errors.New("a gateway failed")
	errReorder   = errors.New("its batches could have been reordered")
	errPanic     = errors.New("the proxy panicked")
	errIdle      = errors.New("the connection is idle")
)

// session is one client's connection.
type session struct {
	server    *Server
	roster    *roster.Roster
	conn      net.Conn
	origin    accept.Origin
	connected time.Time

	ctx   context.Context // ends with the connection
	abort context.CancelCauseFunc
	idle  *time.Timer

	queue   chan *call     // from the reader to the responder
	owed    sync.WaitGroup // the calls that the responder has not finished
	owing   atomic.Int32   // how many
	workers sync.WaitGroup // the links' readers
	linked  atomic.Int32   // how many
	order   produceOrder

	// The reader's. While a call runs alone, the responder has shares.
	in        *bufio.Reader
	alone     bool // the last call may still be running, and is no Produce
	login     login
	links     map[*roster.Gateway]*link
	home      *link     // for what any gateway can serve
	patientAt time.Time // when it last waited for a failover
	turn      int       // counts fetches, so that gateways take turns at coming first
	shares    map[shareMember]*shareSession

	tenantMemory *budget.Budget // nil until the first Produce, and without authentication
	leaveTenant  func()
}

func newSession(server *Server, conn net.Conn, origin accept.Origin) *session {
	s := &session{
		server: server, roster: server.cfg.Roster, conn: conn, origin: origin, connected: time.Now(),
		queue: make(chan *call, maxInFlight), in: bufio.NewReaderSize(conn, readBufferBytes),
		links: map[*roster.Gateway]*link{}, shares: map[shareMember]*shareSession{}, leaveTenant: func() {},
	}
	s.ctx, s.abort = context.WithCancelCause(context.Background())
	s.idle = time.AfterFunc(server.timeouts.idle, func() {
		if s.owing.Load() == 0 { // or else the responder starts it again
			s.abort(errIdle)
		}
	})
	return s
}

// run serves the connection until it ends.
func (s *session) run() {
	closed := make(chan struct{})
	context.AfterFunc(s.ctx, func() {
		defer close(closed)
		_ = s.conn.Close() // the client learns nothing more either way
	})
	defer context.AfterFunc(s.server.acceptor.Stopping(), func() {
		_ = s.conn.SetReadDeadline(time.Now()) // fails only once closed
		select {
		case <-s.ctx.Done():
		case <-time.After(s.server.timeouts.drain):
			s.abort(nil)
		}
	})()
	var responder sync.WaitGroup
	responder.Go(s.respondAll)

	err := s.contain(s.readAll)
	close(s.queue)
	drain := time.AfterFunc(s.server.timeouts.drain, func() { s.abort(err) })
	responder.Wait()
	s.linger()
	drain.Stop()
	s.abort(err)

	<-closed
	s.workers.Wait()
	s.idle.Stop()
	s.login.stopClock()
	s.leaveTenant()
	s.report(context.Cause(s.ctx))
}

// linger lets the client read its last replies, which a close with requests unread would reset.
func (s *session) linger() {
	if half, ok := s.conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil && s.conn.SetReadDeadline(time.Time{}) == nil {
		_, _ = io.Copy(io.Discard, s.in) // until the client closes, or the drain ends
	}
}

// readAll is the reader. It returns why it stopped.
func (s *session) readAll() error {
	s.admit()
	for {
		// Waiting in this order is how a parked request learns that its client has gone.
		if _, err := s.in.Peek(1); err != nil {
			return err
		}
		s.idle.Reset(s.server.timeouts.idle)
		if s.alone {
			s.alone = false
			if err := s.settle(); err != nil {
				return err
			}
		}
		next := s.dispatch
		if s.login.raw() {
			next = s.exchangeToken
		}
		if err := errors.Join(s.ctx.Err(), s.server.acceptor.Stopping().Err()); err != nil {
			return err
		}
		if err := next(); err != nil {
			return err
		}
	}
}

// settle waits until every request so far has been answered.
func (s *session) settle() error {
	s.owed.Wait()
	return context.Cause(s.ctx)
}

// dispatch reads one request, sends it on, and queues it for the responder.
func (s *session) dispatch() error {
	c := &call{session: s}
	queued := false
	defer func() {
		if !queued {
			c.release()
		}
	}()
	key, err := c.read()
	if err != nil {
		return err
	}
	if key != kmsg.Produce {
		if err := s.settle(); err != nil {
			return err
		}
		s.alone = true
	}
	if err := s.server.routes[key](c); err != nil || c.finish == nil {
		return err
	}
	c.dropRequest()
	queued = true
	s.owed.Add(1)
	s.owing.Add(1)
	s.queue <- c // the responder takes all, even after the connection ends
	return nil
}

// respondAll is the responder.
func (s *session) respondAll() {
	for c := range s.queue {
		if s.ctx.Err() == nil {
			if err := s.contain(c.finish); err != nil {
				s.abort(err)
			}
		}
		c.release()
		s.owing.Add(-1)
		s.idle.Reset(s.server.timeouts.idle)
		s.owed.Done()
	}
}

// identify waits for the start of a request, and says whether it may be read.
func (s *session) identify() (key kmsg.Key, length int, err error) {
	if s.in.Buffered() < kafkaproto.PrefixBytes {
		defer s.watch(nil)()
	}
	prefix, err := s.in.Peek(kafkaproto.PrefixBytes)
	if err != nil {
		return 0, 0, err
	}
	if key, length, err = s.server.codec.Identify(prefix); err != nil {
		return 0, 0, fmt.Errorf("%w: %w", errMalformed, err)
	}
	if s.server.routes[key] == nil {
		return 0, 0, fmt.Errorf("%w: %s has no route through a proxy", errMalformed, key.Name())
	}
	return key, length, s.screen(key, length)
}

// contain turns a panic into the end of this connection alone.
func (s *session) contain(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			s.server.cfg.Logger.Error("the Kafka proxy panicked", "client", s.origin.Remote, "panic", p, "stack", string(debug.Stack()))
			err = errPanic
		}
	}()
	return f()
}

// report accounts for a connection that we ended, rather than its client.
func (s *session) report(cause error) {
	var reason string
	switch {
	case errors.Is(cause, errMalformed):
		reason = "malformed"
	case errors.Is(cause, budget.ErrStalled):
		reason = "stalled"
	case errors.Is(cause, errGateway):
		reason = "gateway"
	case errors.Is(cause, errReorder):
		reason = "order"
	case errors.Is(cause, auth.ErrUnauthenticated), errors.Is(cause, auth.ErrUnavailable):
		reason = "unauthenticated"
	case errors.Is(cause, errPanic):
		reason = "panic"
	default:
		return
	}
	s.server.dropped.WithLabelValues(reason).Inc()
	if reason != "unauthenticated" { // which the audit log has, at a bounded rate
		s.server.cfg.Logger.Info("closed a Kafka connection", "client", s.origin.Remote, "reason", cause)
	}
}
