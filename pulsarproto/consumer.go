package pulsarproto

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"sluice/gateway/auth"
	"sluice/gateway/quota"
	"sluice/gateway/subscription"
	"sluice/pulsarproto/wire"
)

// consumer is one consumer or reader on one connection. It is its
// subscription's sink.
type consumer struct {
	session      *session
	id           uint64
	topic        string // as the client named it
	subscription string
	stamped      bool   // its messages carry the consumer epoch
	request      uint64 // that made it
	grant        grant

	place   place                                 // set before core
	counted *quota.Seat                           // likewise
	core    atomic.Pointer[subscription.Consumer] // nil until it is subscribed
	closed  atomic.Bool                           // set under mu

	line line // of acks in transactions

	// The reader's.
	epoch      uint64
	complained bool
	sampled    sample

	mu      sync.Mutex // guards the rest
	early   []wire.Command
	permits uint32 // given before it was subscribed
	reason  error  // why the core closed it, if the client has not been told
	leaving bool   // it has asked to unsubscribe
}

// sample is a consumer's counters when its rates were last asked for.
type sample struct {
	at          time.Time
	sent, bytes int64
}

// begin answers the Subscribe, unless the client's close has overtaken it.
func (c *consumer) begin(at place, core *subscription.Consumer, counted *quota.Seat) (permits uint32, err error) {
	s := c.session
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed.Load():
		return 0, errNoConsumer
	case c.reason != nil:
		c.reason, c.early = nil, nil
		return 0, subscription.ErrClosed // as by another's seek; it is tried again
	}
	c.place, c.counted = at, counted
	s.server.seats.add(c.seat(at), s, 1)
	s.server.metrics.consumers.Inc()
	c.core.Store(core)
	s.out.put(&wire.Success{RequestID: c.request})
	for _, cmd := range c.early {
		s.out.put(cmd)
	}
	c.early = nil
	return c.permits, nil
}

func (c *consumer) seat(at place) seat {
	return seat{partition: at.Partition, kind: wire.TypeSubscribe, name: c.subscription}
}

// retire frees the consumer's id, and reports whether this call did. It needs mu.
func (c *consumer) retire() bool {
	if c.closed.Swap(true) {
		return false
	}
	forget(c.session, c.session.consumers, c.id, c)
	return true
}

// unseat is for a subscribed consumer that has left its subscription.
func (c *consumer) unseat() {
	c.counted.Leave()
	c.session.server.seats.add(c.seat(c.place), c.session, -1)
	c.session.server.metrics.consumers.Dec()
}

// close ends the consumer at its client's wish. What it held is redelivered.
func (c *consumer) close() {
	c.mu.Lock()
	retired, core := c.retire(), c.core.Load()
	c.mu.Unlock()
	if retired && core != nil {
		core.Close()
		c.unseat()
	}
}

func (c *consumer) use() use { return use{op: auth.Read, subscription: c.subscription} }

// revoke ends a consumer that has lost its right. The client learns why when it subscribes again.
func (c *consumer) revoke(why error) {
	c.mu.Lock()
	core := c.core.Load()
	switch {
	case core != nil:
		c.dismiss()
	case c.retire():
		c.session.fail(wire.TypeSubscribe, c.request, why)
	}
	c.mu.Unlock()
	if core != nil {
		core.Close()
	}
}

// Deliver implements subscription.Sink.
func (c *consumer) Deliver(d *subscription.Deliveries) {
	c.mu.Lock()
	queued := !c.closed.Load() && c.session.out.deliver(c, d)
	c.mu.Unlock()
	if !queued {
		d.Release()
	}
}

// Active implements subscription.Sink.
func (c *consumer) Active(active bool) {
	c.notify(&wire.ActiveConsumerChange{ConsumerID: c.id, IsActive: active}, activeConsumerVersion)
}

// Ended implements subscription.Sink.
func (c *consumer) Ended() { c.notify(&wire.ReachedEndOfTopic{ConsumerID: c.id}, endOfTopicVersion) }

// notify sends a command to clients that know it, once the Subscribe is answered.
func (c *consumer) notify(cmd wire.Command, since int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed.Load() || c.session.client.protocol < since:
	case c.core.Load() == nil:
		c.early = append(c.early, cmd)
	default:
		c.session.out.put(cmd)
	}
}

// Closed implements subscription.Sink. The client is told to subscribe again.
func (c *consumer) Closed(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reason = reason; c.core.Load() != nil && !c.leaving {
		c.dismiss()
	}
}

func (c *consumer) dismiss() {
	if s := c.session; c.retire() {
		c.unseat()
		successor := s.successor(c.place)
		s.out.put(&wire.CloseConsumer{
			ConsumerID: c.id, RequestID: noRequest, AssignedBrokerServiceURL: successor.plain, AssignedBrokerServiceURLTLS: successor.secure,
		})
	}
}

// subscribed returns a consumer and its core, or two nils.
func (s *session) subscribed(id uint64) (*consumer, *subscription.Consumer) {
	if c := find(s, s.consumers, id); c != nil {
		if core := c.core.Load(); core != nil {
			return c, core
		}
	}
	return nil, nil
}

// flow serves Flow.
func (s *session) flow(cmd *wire.Flow) {
	c := find(s, s.consumers, cmd.ConsumerID)
	if c == nil {
		return
	}
	c.mu.Lock()
	core := c.core.Load()
	if core == nil {
		c.permits += min(cmd.MessagePermits, math.MaxUint32-c.permits)
	}
	c.mu.Unlock()
	if core != nil {
		core.Flow(cmd.MessagePermits)
	}
}

// closeConsumer serves CloseConsumer. A Subscribe that it overtakes is not answered.
func (s *session) closeConsumer(cmd *wire.CloseConsumer) {
	if c := find(s, s.consumers, cmd.ConsumerID); c != nil {
		c.close()
	}
	s.answer(cmd.Type(), cmd.RequestID, nil)
}

// forConsumer runs a consumer's request off the reader, after its earlier ones.
func (s *session) forConsumer(kind wire.Type, id, request uint64, serve func(context.Context, *consumer, *subscription.Consumer) error) {
	c := find(s, s.consumers, id)
	if c == nil {
		s.fail(kind, request, errNoConsumer)
		return
	}
	s.spawn(lane{wire.TypeSubscribe, id}, func(ctx context.Context) error {
		core := c.core.Load()
		if core == nil {
			return errNoConsumer
		}
		if err := s.check(c.use(), c.place.Topic().Name); err != nil { // it may be ahead of the review
			return err
		}
		return serve(ctx, c, core)
	}, s.failing(kind, request))
}

// unsubscribe serves Unsubscribe. The consumer that asks is not told to come
// back, which would make the subscription again.
func (s *session) unsubscribe(cmd *wire.Unsubscribe) {
	s.forConsumer(cmd.Type(), cmd.ConsumerID, cmd.RequestID, func(ctx context.Context, c *consumer, core *subscription.Consumer) error {
		c.setLeaving(true)
		defer c.setLeaving(false)
		if err := core.Unsubscribe(ctx, cmd.Force); err != nil {
			return err
		}
		c.close()
		s.answer(cmd.Type(), cmd.RequestID, nil)
		return nil
	})
}

func (c *consumer) setLeaving(leaving bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.leaving = leaving; !leaving && c.reason != nil {
		c.dismiss()
	}
}

// consumerStats serves ConsumerStats. Rates are over the time since it last did.
func (s *session) consumerStats(cmd *wire.ConsumerStats) {
	c, core := s.subscribed(cmd.ConsumerID)
	if c == nil {
		code, text := s.explain(cmd.Type(), errNoConsumer)
		s.out.put(&wire.ConsumerStatsResponse{RequestID: cmd.RequestID, ErrorCode: wire.Some(code), ErrorMessage: text})
		return
	}
	own, shared := core.Stats(), core.Subscription().Stats()
	before := c.sampled
	c.sampled = sample{at: time.Now(), sent: own.Sent, bytes: own.SentBytes}
	seconds := max(c.sampled.at.Sub(before.at), time.Millisecond).Seconds()
	resp := &wire.ConsumerStatsResponse{
		RequestID: cmd.RequestID, ConsumerName: own.Name, Address: own.Address,
		ConnectedSince: own.Since.UTC().Format(time.RFC3339Nano), SubType: shared.Type.String(),
		MsgRateOut: float64(own.Sent-before.sent) / seconds, MsgThroughputOut: float64(own.SentBytes-before.bytes) / seconds,
		AvailablePermits: uint64(max(own.Permits, 0)), UnackedMessages: uint64(own.Unacked),
		BlockedConsumerOnUnackedMsgs: own.Blocked,
	}
	s.spawn(lane{}, func(ctx context.Context) error {
		resp.MsgBacklog = uint64(c.place.Backlog(ctx, core.Subscription(), &shared))
		s.out.put(resp)
		return nil
	}, s.failing(cmd.Type(), cmd.RequestID))
}
