package proxy

import (
	"fmt"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/internal/budget"
	"sluice/internal/buffers"
	"sluice/internal/id"
	"sluice/kafkaproto"
)

const (
	// unreservedBytes is the size up to which a reply, or a request other than Produce, needs no reservation.
	unreservedBytes = 16 << 10
	// decodeFactor is what a request may cost once decoded.
	decodeFactor = 32
	// replyFactor is what a reply costs: itself, and its part of the joined one.
	replyFactor = 2
)

// call is one request of the client's, and the replies of the gateways to its parts.
type call struct {
	*session
	kafkaproto.Request
	// finish is what is left for the responder, if anything. It must not use the request.
	finish func() error

	frame      *buffers.Buffer
	memory     budget.Reservation
	tenantPart budget.Reservation // of a Produce, as much again
	kept       int64              // of memory, once the request is dropped: a Produce pays for its reply ahead
	routed     map[id.Slot]*link
	synced     bool // the topics have caught up for it

	// replies is for the links' readers. It is held while one waits for memory, since
	// a reservation that waited twice at once could be stuck behind itself.
	replies     sync.Mutex
	replyFrames []*buffers.Buffer
	replyMemory budget.Reservation
	released    bool
}

// read reads and decodes the client's next request.
func (c *call) read() (kmsg.Key, error) {
	key, length, err := c.identify()
	if err != nil {
		return 0, err
	}
	cost := length
	switch {
	case key == kmsg.Produce:
		c.memory.Budget = c.server.produceMemory
	case length > unreservedBytes && !c.partOfLogin(key):
		c.memory.Budget, cost = c.server.controlMemory, length*decodeFactor
	}
	if c.memory.Budget != nil {
		// Announcing a frame reserves nothing.
		stop := c.watch(nil)
		_, err := c.in.Peek(min(length, readBufferBytes))
		if stop(); err != nil {
			return 0, err
		}
		if key == kmsg.Produce {
			if err := c.reserveForTenant(length); err != nil {
				return 0, err
			}
		}
		if err := c.reserve(&c.memory, cost); err != nil {
			return 0, err
		}
	}
	c.frame = buffers.Get(length)
	if err := c.fill(c.in, c.frame.B, c.memory.Budget); err != nil {
		return 0, err
	}
	if c.Request, err = c.server.codec.Decode(c.frame.B); err != nil {
		return 0, fmt.Errorf("%w: %w", errMalformed, err)
	}
	return key, nil
}

func (c *call) dropRequest() {
	c.frame.Release()
	c.frame, c.Body, c.ClientID = nil, nil, nil
	c.memory.Resize(c.kept)
	c.tenantPart.Resize(c.kept)
}

// roomForReply returns a buffer that is good until release, and the budget that it is held against.
func (c *call) roomForReply(length int, prepaid bool) ([]byte, *budget.Budget, error) {
	c.replies.Lock()
	defer c.replies.Unlock()
	if c.released {
		return nil, nil, net.ErrClosed
	}
	if length > unreservedBytes && !prepaid {
		c.replyMemory.Budget = c.server.replyMemory
		if err := c.reserve(&c.replyMemory, length*replyFactor); err != nil {
			return nil, nil, err
		}
	}
	frame := buffers.Get(length)
	c.replyFrames = append(c.replyFrames, frame)
	return frame.B, c.replyMemory.Budget, nil
}

func (c *call) release() {
	c.kept = 0
	c.dropRequest()
	c.replies.Lock()
	defer c.replies.Unlock()
	if c.ctx.Err() == nil && c.finish != nil { // or else a link may still be reading into one
		for _, frame := range c.replyFrames {
			frame.Release()
		}
	}
	c.replyMemory.Release()
	c.replyFrames, c.released = nil, true
}

// pass gives the client a frame.
func (c *call) pass(frame []byte) error {
	held := c.memory.Budget
	if len(frame) > unreservedBytes {
		held = c.server.replyMemory
	}
	return c.transfer(frame, held, c.conn.Write)
}

// answer gives the client a reply, which is no longer than the gateways' together.
func (c *call) answer(resp kmsg.Response) error {
	c.replies.Lock()
	length := 0
	for _, frame := range c.replyFrames {
		length += len(frame.B)
	}
	c.replies.Unlock()
	out := buffers.Get(length)
	defer out.Release()
	return c.pass(kafkaproto.AppendReply(out.B[:0], c.Correlation, resp))
}

// forward sends the request as it came, and has its reply passed back as it comes.
func (c *call) forward(l *link) {
	c.relay(l.send(c, c.frame.B, c.expect(c.Body)))
}

func (c *call) relay(x *exchange) {
	c.finish = func() error {
		if err := x.wait(); err != nil {
			return err
		}
		return c.pass(x.frame)
	}
}

// ask sends a request of the proxy's making, under the client's name.
func (c *call) ask(l *link, body kmsg.Request) *exchange {
	return c.askFor(l, body, c.expect(body))
}

func (c *call) askFor(l *link, body kmsg.Request, x *exchange) *exchange {
	out := buffers.Get(len(c.frame.B))
	defer out.Release()
	return l.send(c, kafkaproto.Request{Correlation: c.Correlation, ClientID: c.ClientID, Body: body}.AppendTo(out.B[:0]), x)
}

func (c *call) expect(req kmsg.Request) *exchange {
	return &exchange{call: c, resp: req.ResponseKind(), done: make(chan struct{})}
}

type throttled interface {
	kmsg.ThrottleResponse
	kmsg.SetThrottleResponse
}

// joined waits for the exchanges, and adds each later reply to the first.
func joined[R kmsg.Response](xs []*exchange, add func(into, from R)) (into R, err error) {
	for i, x := range xs {
		if err := x.decode(); err != nil {
			return into, err
		}
		if i == 0 {
			into = x.resp.(R)
			continue
		}
		add(into, x.resp.(R))
		if first, ok := xs[0].resp.(throttled); ok {
			ours, _ := first.Throttle()
			theirs, _ := x.resp.(throttled).Throttle()
			first.SetThrottle(max(ours, theirs))
		}
	}
	return into, nil
}

// join has the replies to the parts of a request answered as one.
func join[R kmsg.Response](c *call, xs []*exchange, add func(into, from R)) {
	if len(xs) == 1 {
		c.relay(xs[0])
		return
	}
	c.finish = func() error {
		resp, err := joined(xs, add)
		if err != nil {
			return err
		}
		return c.answer(resp)
	}
}
