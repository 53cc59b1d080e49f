package kafkaproto

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"sluice/gateway/auth"
	"sluice/gateway/quota"
	"sluice/gateway/txn"
	"sluice/internal/accept"
	"sluice/internal/budget"
	"sluice/metadata"
)

const (
	// maxInFlight bounds the requests of one connection that await a reply.
	maxInFlight = 128
	// readBufferBytes gathers small requests. Larger ones are read around it.
	readBufferBytes = 8 << 10
)

// The reasons for which the server ends a connection.
var (
	errMalformed = errors.New("malformed request")
	errUnheard   = errors.New("a produce with acks=0 failed")
	errPanic     = errors.New("a handler panicked")
)

// session is one connection.
type session struct {
	server *Server
	// principal is nil until the client has said who it is. Once that is settled, its home is namespace, for good.
	principal  atomic.Pointer[auth.Principal]
	namespace  metadata.Namespace
	login      login
	meter      meter
	remoteHost string
	conn       net.Conn
	origin     accept.Origin
	connected  time.Time

	ctx   context.Context // ends with the connection
	abort context.CancelCauseFunc

	queue     chan *request // from the reader to the responder
	handled   chan struct{} // back, for each request but Produce
	hurry     hurry
	producing atomic.Int32 // Produce requests that the responder has not finished

	// The reader's.
	socket   meteredReader
	in       *bufio.Reader
	handling bool // a token on handled is yet to be taken
	order    produceOrder

	// The responder's.
	out     []byte // replies not yet written
	ending  error  // set by a handler whose reply, if it has one, is the last
	archive archiveReads
}

func newSession(server *Server, conn net.Conn, origin accept.Origin) *session {
	s := &session{
		server:    server,
		login:     login{renewed: make(chan struct{}, 1)},
		conn:      conn,
		origin:    origin,
		connected: time.Now(),
		queue:     make(chan *request, maxInFlight),
		handled:   make(chan struct{}, 1),
		socket:    meteredReader{conn: conn, metrics: server.metrics},
		archive:   archiveReads{arrived: make(chan struct{}, 1)},
		order:     produceOrder{window: server.timeouts.refusal},
	}
	s.remoteHost = origin.Remote.Addr().String()
	if origin.Proxy != nil {
		s.hurry, s.connected = make(hurry, 1), cmp.Or(origin.Proxy.Connected, s.connected)
	}
	s.in = bufio.NewReaderSize(&s.socket, readBufferBytes)
	s.ctx, s.abort = context.WithCancelCause(context.Background())
	return s
}

// run serves the connection until it ends.
func (s *session) run() {
	closed := make(chan struct{})
	context.AfterFunc(s.ctx, func() {
		defer close(closed)
		_ = s.conn.Close() // the client learns nothing more either way
	})
	stopWatching := context.AfterFunc(s.server.acceptor.Stopping(), func() {
		_ = s.conn.SetReadDeadline(time.Now()) // fails only once closed
		select {
		case <-s.ctx.Done():
		case <-time.After(s.server.timeouts.drain):
			s.abort(nil)
		}
	})
	defer stopWatching()

	responded := make(chan struct{})
	go func() {
		defer close(responded)
		s.respondAll()
	}()
	var watching sync.WaitGroup
	if s.authority().Enforced() {
		watching.Go(s.watchPrincipal)
	}
	err := s.contain(s.readAll)

	close(s.queue)
	drain := time.AfterFunc(s.server.timeouts.drain, func() { s.abort(err) })
	<-responded
	drain.Stop()
	s.abort(err)
	<-closed
	s.stopLoginClock()
	watching.Wait()
	s.meter.stop()
	s.archive.running.Wait()
	s.report(context.Cause(s.ctx))
}

// readAll is the reader. It returns why it stopped.
func (s *session) readAll() error {
	if err := s.admit(); err != nil {
		return err
	}
	for {
		if err := s.awaitRequest(); err != nil {
			return err
		}
		next := s.dispatch
		if s.login.exchange != nil && s.login.exchange.Raw() {
			next = s.exchangeToken
		}
		if err := next(); err != nil {
			return err
		}
	}
}

// dispatch reads one request and queues it for the responder.
func (s *session) dispatch() error {
	req := new(request)
	passed := false
	defer func() {
		if !passed {
			req.discard()
		}
	}()
	if err := s.readRequest(req); err != nil {
		return err
	}
	s.server.metrics.requests[req.api.key].Inc()
	if req.api.handle == nil {
		s.startProduce(req)
		s.producing.Add(1)
	} else {
		s.handling = true
	}
	passed = true
	s.queue <- req // the responder takes all, even after the connection ends
	return s.order.check()
}

// contain turns a panic into the end of this connection alone.
func (s *session) contain(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			s.server.logger.Error("a Kafka handler panicked", "client", s.conn.RemoteAddr(), "panic", p, "stack", string(debug.Stack()))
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
	case errors.Is(cause, errUnheard), errors.Is(cause, errTooManyRefusals), errors.Is(cause, txn.ErrSuspect):
		reason = "refused"
	case errors.Is(cause, auth.ErrUnauthenticated), errors.Is(cause, auth.ErrUnavailable):
		reason = "unauthenticated"
	case errors.Is(cause, quota.ErrExceeded), errors.Is(cause, errThrottled):
		reason = "quota"
	case errors.Is(cause, errPanic):
		reason = "panic"
	default:
		return
	}
	s.server.metrics.dropped.WithLabelValues(reason).Inc()
	log := s.server.logger.Info
	if reason == "unauthenticated" {
		log = s.server.logger.Debug // the audit log has the refusals, and bounds what a stranger can write
	}
	log("closed a Kafka connection", "client", s.origin.Remote, "reason", cause)
}

// meteredReader is the socket as the reader sees it.
type meteredReader struct {
	conn     net.Conn
	metrics  *metrics
	received atomic.Int64  // bytes
	listened time.Duration // spent in Read
}

func (m *meteredReader) Read(p []byte) (int, error) {
	began := time.Now()
	n, err := m.conn.Read(p)
	m.listened += time.Since(began)
	m.received.Add(int64(n))
	m.metrics.bytesIn.Add(float64(n))
	return n, err
}
