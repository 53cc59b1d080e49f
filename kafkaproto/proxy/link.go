package proxy

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/roster"
	"sluice/kafkaproto"
)

const (
	replyPrefixBytes = 8 // the size and the correlation id
	maxReplyBytes    = 1 << 30
	linkBufferBytes  = 4 << 10
)

// link is a session's connection to one gateway. Only one goroutine at a time sends on it.
type link struct {
	session *session
	gateway *roster.Gateway
	conn    net.Conn

	mu      sync.Mutex
	pending []*exchange // in the order of their requests
	unheard bool        // a Produce with acks=0 was sent after the last request that gets a reply
	err     error       // why it ended
}

// exchange is one request to a gateway, and its reply.
type exchange struct {
	call    *call // nil if the reply is thrown away
	resp    kmsg.Response
	prepaid bool            // the reply's memory is reserved already
	arrived chan<- struct{} // if set, it has room to be told

	done  chan struct{}
	frame []byte
	err   error
}

func (x *exchange) wait() error {
	<-x.done // links end with their session
	return x.err
}

// decode waits for the reply, and parses it into resp.
func (x *exchange) decode() error {
	if err := x.wait(); err != nil {
		return err
	}
	if err := kafkaproto.DecodeReply(x.frame, x.resp); err != nil {
		return fmt.Errorf("%w: its %s reply cannot be read: %w", errGateway, kmsg.NameForKey(x.resp.Key()), err)
	}
	return nil
}

func (x *exchange) end(err error) {
	x.err = err
	close(x.done)
	if x.arrived != nil {
		x.arrived <- struct{}{}
	}
}

func (s *session) newLink(g *roster.Gateway, conn net.Conn) *link {
	l := &link{session: s, gateway: g, conn: conn}
	s.links[g] = l
	s.linked.Add(1)
	s.origin.LoggedIn() // only now does a quota count it
	s.workers.Go(func() {
		defer s.unlink()
		defer context.AfterFunc(s.ctx, l.close)()
		l.fail(s.contain(l.readAll))
	})
	return l
}

// unlink stops reading from a principal that has lost its last link. Quotas on connections
// are the gateways' to keep, so a connection that none of them counts would escape them.
func (s *session) unlink() {
	if s.linked.Add(-1) == 0 && s.server.cfg.Auth.Enforced() {
		_ = s.conn.SetReadDeadline(time.Now()) // fails only once closed
	}
}

func (l *link) close() { _ = l.conn.Close() } // its reader reports what was lost

// send writes a frame, and returns x, which is nil for a request that gets no reply. A failure is x's.
func (l *link) send(c *call, frame []byte, x *exchange) *exchange {
	l.mu.Lock()
	err := l.err
	if l.unheard = x == nil; x != nil && err == nil {
		l.pending = append(l.pending, x)
	}
	l.mu.Unlock()
	switch {
	case err == nil:
		if l.session.transfer(frame, c.memory.Budget, l.conn.Write) != nil {
			l.close()
		}
	case x != nil:
		x.end(err)
	default:
		l.session.abort(err)
	}
	return x
}

// nudge sends a request that does nothing. A gateway ends a parked fetch when it
// arrives, and answers it once it has dealt with all that came before.
func (l *link) nudge(c *call) *exchange {
	frame := kafkaproto.Request{Correlation: c.Correlation, Body: new(kmsg.ApiVersionsRequest)}.AppendTo(nil)
	return l.send(c, frame, &exchange{done: make(chan struct{})})
}

// flush returns once the gateway has dealt with every Produce that gets no reply.
func (l *link) flush(c *call) error {
	l.mu.Lock()
	unheard := l.unheard
	l.mu.Unlock()
	if !unheard {
		return nil
	}
	return l.nudge(c).wait()
}

func (l *link) alive() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err == nil
}

func (l *link) readAll() error {
	in := bufio.NewReaderSize(l.conn, linkBufferBytes)
	for {
		prefix, err := in.Peek(replyPrefixBytes)
		if err != nil {
			return err
		}
		length, correlation := 4+int(binary.BigEndian.Uint32(prefix)), int32(binary.BigEndian.Uint32(prefix[4:]))
		l.mu.Lock()
		var x *exchange
		if len(l.pending) > 0 {
			x = l.pending[0]
		}
		l.mu.Unlock()
		if x == nil || length < replyPrefixBytes || length > maxReplyBytes || x.call != nil && x.call.Correlation != correlation {
			return errors.New("it sent a reply that was not due")
		}
		if err := l.readReply(in, x, length); err != nil {
			return err
		}
		l.mu.Lock()
		l.pending[0], l.pending = nil, l.pending[1:]
		l.mu.Unlock()
		x.end(nil)
	}
}

func (l *link) readReply(in *bufio.Reader, x *exchange, length int) error {
	if x.call == nil {
		_, err := in.Discard(length)
		return err
	}
	frame, held, err := x.call.roomForReply(length, x.prepaid)
	if err != nil {
		return err
	}
	x.frame = frame
	return l.session.fill(in, frame, held)
}

// fail ends the link. The client never hears of one that owed it nothing.
func (l *link) fail(cause error) {
	err := fmt.Errorf("%w: the connection to gateway %d ended: %w", errGateway, l.gateway.Node, cause)
	l.mu.Lock()
	pending, unheard := l.pending, l.unheard
	l.pending, l.err = nil, err
	l.mu.Unlock()
	l.close()
	if unheard { // a closed connection is all that tells such a producer of a failure
		l.session.abort(err)
	}
	for _, x := range pending {
		x.end(err)
	}
}
