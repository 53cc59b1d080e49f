package pulsarproto

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"sluice/gateway/auth"
	"sluice/gateway/quota"
	"sluice/gateway/subscription"
	"sluice/internal/accept"
	"sluice/internal/budget"
	"sluice/pulsarproto/wire"
)

const (
	// maxHandles bounds the producers, and the consumers, of one connection.
	maxHandles = 50_000
	// noRequest is the request id of what the server sends unasked.
	noRequest = math.MaxUint64
)

// The reasons, beside those of wire and budget, for which the server ends a connection.
var (
	errOutOfTurn = errors.New("a command out of turn")
	errSilent    = errors.New("the client did not answer a ping")
	errPanic     = errors.New("a handler panicked")
)

// session is one connection.
type session struct {
	server *Server
	conn   net.Conn
	origin accept.Origin
	out    *outbox
	tasks  *tasks
	own    ownTxns
	client client // set by Connect, before any other command is handled

	ctx       context.Context // ends with the connection
	abort     context.CancelCauseFunc
	vacated   chan struct{}  // closed once its producers and consumers are
	producing sync.WaitGroup // each producer, until it has ended

	principal  atomic.Pointer[auth.Principal] // set by Connect. A refresh puts the Same one in its place
	challenged atomic.Bool                    // an AuthResponse is awaited
	expelled   atomic.Pointer[error]          // why the client may not stay
	changed    chan struct{}                  // tells the supervisor of a new principal, or of expelled

	connected atomic.Bool
	received  atomic.Int64 // bytes
	braking   atomic.Bool  // the reader waits for us, so silence is not the client's
	receipts  atomic.Int32 // acks that wait to be durable
	staging   atomic.Int64 // see maxStagingWords

	// The reader's.
	counted *quota.Seat
	in      *bufio.Reader
	codec   wire.Codec
	unread  int                 // of the current frame's payload
	held    *budget.Reservation // for the current command, if it is large
	acks    []subscription.Ack

	mu        sync.Mutex // guards the rest. It is taken after a producer's or a consumer's
	producers map[uint64]*producer
	consumers map[uint64]*consumer
	watchers  map[uint64]context.CancelFunc
	owed      owed
	ponged    chan struct{} // closed by the next pong, if a probe waits for one
}

func newSession(server *Server, conn net.Conn, origin accept.Origin) *session {
	s := &session{
		server:    server,
		conn:      conn,
		origin:    origin,
		changed:   make(chan struct{}, 1),
		vacated:   make(chan struct{}),
		producers: make(map[uint64]*producer),
		consumers: make(map[uint64]*consumer),
		watchers:  make(map[uint64]context.CancelFunc),
	}
	s.ctx, s.abort = context.WithCancelCause(context.Background())
	s.out = newOutbox(server.messageMemory, s.abort)
	s.tasks = newTasks(s.ctx)
	s.in = bufio.NewReaderSize(meteredReader{s}, readBufferBytes)
	return s
}

// run serves the connection until it ends.
func (s *session) run() {
	var helpers sync.WaitGroup
	helpers.Go(s.supervise)
	written := make(chan struct{})
	helpers.Go(func() {
		defer close(written)
		if err := s.contain(newWriter(s).writeAll); err != nil {
			s.abort(err)
		}
	})

	err := s.contain(s.readAll)
	s.server.roster.remove(s)
	s.counted.Leave()
	if why := s.expelled.Load(); why != nil {
		err = *why
	}
	drain := time.AfterFunc(s.server.timeouts.drain, func() { s.abort(err) })
	s.vacate()
	misspoke := isBadFrame(err)
	if misspoke {
		s.fail(0, noRequest, err)
	}
	s.out.close()
	<-written
	if misspoke || s.expelled.Load() != nil {
		s.linger()
	}
	drain.Stop()
	s.abort(err)
	helpers.Wait()
	s.out.discard()
	if cause := context.Cause(s.ctx); !errors.Is(err, cause) {
		err = errors.Join(err, cause)
	}
	s.report(err)
}

// vacate gives up all that the client holds. Sends in flight are answered, for
// as long as the connection lasts.
func (s *session) vacate() {
	defer close(s.vacated)
	s.tasks.stop()
	for _, c := range snapshot(s, s.consumers) {
		c.close()
	}
	producers := snapshot(s, s.producers)
	for _, p := range producers {
		p.stop(nil)
	}
	defer context.AfterFunc(s.ctx, func() {
		for _, p := range producers {
			p.abandon()
		}
	})()
	s.producing.Wait()
}

// linger reads on until the client hangs up or the connection is aborted,
// since closing with bytes unread would reset it and lose our last frame.
func (s *session) linger() {
	if half, ok := s.conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = s.conn.SetReadDeadline(time.Time{}) // fails only once closed
		_, _ = io.Copy(io.Discard, s.conn)      // however it ends, we are done
	}
}

// supervise pings the client, minds its login, and closes the socket when the connection ends.
func (s *session) supervise() {
	defer func() { _ = s.conn.Close() }() // the client learns nothing more either way
	tick, due := time.NewTicker(s.server.timeouts.keepAlive), time.NewTimer(s.server.timeouts.login)
	defer tick.Stop()
	defer due.Stop()
	stopping, heard := s.server.acceptor.Stopping().Done(), int64(-1)
	var leave <-chan time.Time // for an expelled client that does not read
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-stopping:
			stopping = nil
			_ = s.conn.SetReadDeadline(time.Now()) // fails only once closed
		case <-due.C:
			s.attend(due)
		case <-s.changed:
			if s.expelled.Load() == nil {
				s.schedule(due)
			} else if leave == nil {
				leave = time.After(s.server.timeouts.drain)
				s.interrupt()
			}
		case <-leave:
			s.abort(*s.expelled.Load())
		case <-tick.C:
			if !s.connected.Load() || !s.heardSince(heard) {
				s.abort(errSilent)
				return
			}
			heard = s.received.Load()
			s.out.put(&wire.Ping{})
		}
	}
}

// interrupt wakes the reader, unless it has ended and the connection lingers.
func (s *session) interrupt() {
	if s.tasks.ctx.Err() == nil {
		_ = s.conn.SetReadDeadline(time.Now()) // fails only once closed
	}
}

// heardSince reports whether the client has shown life, or has had no chance
// to, since that many bytes had been received.
func (s *session) heardSince(received int64) bool {
	return s.braking.Load() || s.received.Load() != received
}

// contain turns a panic into the end of this connection alone.
func (s *session) contain(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			s.server.logger.Error("a Pulsar handler panicked", "client", s.remote(), "panic", p, "stack", string(debug.Stack()))
			err = errPanic
		}
	}()
	return f()
}

func isBadFrame(err error) bool {
	return isAny(err, wire.ErrMalformed, wire.ErrTooLarge, wire.ErrUnknown, errOutOfTurn)
}

// report accounts for a connection that we ended, rather than its client.
func (s *session) report(cause error) {
	var reason string
	switch {
	case isBadFrame(cause):
		reason = "malformed"
	case errors.Is(cause, budget.ErrStalled):
		reason = "stalled"
	case errors.Is(cause, errSilent):
		reason = "silent"
	case isAny(cause, auth.ErrUnauthenticated, auth.ErrUnavailable):
		reason = "unauthenticated"
	case errors.Is(cause, quota.ErrExceeded):
		reason = "quota"
	case errors.Is(cause, errPanic):
		reason = "panic"
	default:
		return
	}
	s.server.metrics.dropped.WithLabelValues(reason).Inc()
	if reason == "unauthenticated" {
		return // the audit log has the refusals, and bounds what a stranger can write
	}
	s.server.logger.Info("closed a Pulsar connection", "client", s.remote(), "reason", cause)
}

// find returns what has an id in one of a session's maps, or nil.
func find[T any](s *session, in map[uint64]*T, id uint64) *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return in[id]
}

// enrol gives a free id to v.
func enrol[T any](s *session, in map[uint64]T, id uint64, v T, limit int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(in) >= limit {
		return refuse(wire.TooManyRequests, "this connection already has %d of these, which is the most", limit)
	}
	in[id] = v
	return nil
}

// forget frees an id, if v still has it.
func forget[T any](s *session, in map[uint64]*T, id uint64, v *T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if in[id] == v {
		delete(in, id)
	}
}

func snapshot[T any](s *session, in map[uint64]*T) []*T {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make([]*T, 0, len(in))
	for _, v := range in {
		all = append(all, v)
	}
	return all
}

// meteredReader is the socket as the reader sees it.
type meteredReader struct{ session *session }

func (m meteredReader) Read(p []byte) (int, error) {
	n, err := m.session.conn.Read(p)
	m.session.received.Add(int64(n))
	m.session.server.metrics.bytesIn.Add(float64(n))
	return n, err
}
