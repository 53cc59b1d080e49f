package pulsarproto

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"sluice/gateway/auth"
	"sluice/gateway/managedlog"
	"sluice/gateway/quota"
	"sluice/gateway/topic"
	"sluice/pulsarproto/wire"
)

// stage is how far a producer has come. It only rises.
type stage uint8

const (
	creating stage = iota
	waiting        // for exclusive access
	ready
	draining // takes no more sends, and answers those that it has
	ending   // answers nothing, and is leaving its partition
	ended
)

// producer is one producer on one connection.
type producer struct {
	session *session
	id      uint64
	topic   string // as the client named it
	request uint64 // that made it
	grant   grant

	// Set before it leaves the creating stage.
	place   place
	core    *topic.Producer
	counted *quota.Seat
	stamp   string // the version of its schema

	line    line
	failure error // that stopped a send in line. It is the line's, and the reader's while that is idle

	mu       sync.Mutex // guards the rest
	stage    stage
	admitted bool  // its turn has come, perhaps before it was told to wait
	told     bool  // the client knows that it is ready
	reason   error // why the server ends it
	closing  wire.Optional[uint64]
	farewell *wire.SendError // goes out with the close
	first    *send           // the sends not yet answered, oldest first
	last     *send
	overdue  *time.Timer
	timing   bool // overdue is set
	receipt  wire.SendReceipt
}

// createProducer serves Producer.
func (s *session) createProducer(cmd *wire.Producer) {
	if p := find(s, s.producers, cmd.ProducerID); p != nil {
		p.repeat(cmd)
		return
	}
	p := &producer{session: s, id: cmd.ProducerID, topic: cmd.Topic, request: cmd.RequestID}
	cfg, err := p.configure(cmd)
	if err == nil {
		err = s.takeOwed(cmd)
	}
	if err == nil {
		err = enrol(s, s.producers, p.id, p, maxHandles)
	}
	if err != nil {
		s.fail(cmd.Type(), cmd.RequestID, err)
		return
	}
	s.spawn(lane{wire.TypeProducer, p.id}, func(ctx context.Context) error {
		u := use{op: auth.Write, subscription: cmd.InitialSubscriptionName}
		return s.attach(ctx, cmd.Topic, u, true, func(at place) error { return p.join(ctx, at, u, cfg, &cmd.Schema.Value) })
	}, func(err error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.stage == creating {
			p.stage = ended
			forget(s, s.producers, p.id, p)
			s.fail(cmd.Type(), cmd.RequestID, err)
		}
	})
}

func (p *producer) configure(cmd *wire.Producer) (topic.ProducerConfig, error) {
	s := p.session
	modes := [...]topic.Access{topic.Shared, topic.Exclusive, topic.WaitForExclusive, topic.ExclusiveWithFencing}
	if cmd.ProducerAccessMode < 0 || int(cmd.ProducerAccessMode) >= len(modes) {
		return topic.ProducerConfig{}, refuse(wire.NotAllowedError, "%d is not an access mode", cmd.ProducerAccessMode)
	}
	cfg := topic.ProducerConfig{
		Name: cmd.ProducerName, UserNamed: cmd.UserProvidedProducerName && cmd.ProducerName != "",
		Epoch: cmd.Epoch, Access: modes[cmd.ProducerAccessMode], InitialSubscription: cmd.InitialSubscriptionName,
		Address: s.remote(), Client: s.client.name, Metadata: propertiesOf(cmd.Metadata),
		Ready: p.admit, Closed: p.stop,
	}
	if cmd.TopicEpoch.Set {
		cfg.TopicEpoch = &cmd.TopicEpoch.Value
	}
	return cfg, checkSizes([]string{cmd.ProducerName, cmd.InitialSubscriptionName}, cmd.Metadata)
}

// repeat answers a Producer for an id that is in use, as after a client's timeout.
func (p *producer) repeat(cmd *wire.Producer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case cmd.Topic != p.topic:
		p.session.fail(cmd.Type(), cmd.RequestID, refuse(wire.NotAllowedError, "producer %d of this connection is on another topic", p.id))
	case p.stage == ready:
		p.announce(cmd.RequestID)
	default:
		p.session.fail(cmd.Type(), cmd.RequestID, refuse(wire.ServiceNotReady, "producer %d is still being made or closed", p.id))
	}
}

func (p *producer) seat(at place, name string) seat {
	return seat{partition: at.Partition, kind: wire.TypeProducer, name: name}
}

func (p *producer) join(ctx context.Context, at place, u use, cfg topic.ProducerConfig, typed *wire.Schema) error {
	s := p.session
	if err := p.grant.take(s, u, at.Topic().Name); err != nil {
		return err
	}
	verdict, err := s.server.admitWriter(ctx, at.Topic(), infoOf(typed))
	if err != nil {
		return err
	}
	if p.stamp = stampOf(verdict.version); verdict.unstored != nil {
		s.server.logger.Warn("a Pulsar producer's schema cannot be stored, so its messages have no version",
			"topic", p.topic, "client", s.remote(), "err", fmt.Sprintf("%.512s", verdict.unstored))
	}
	counted, err := s.takeSeat(at, quota.In)
	if err != nil {
		return err
	}
	core, err := at.AddProducer(ctx, cfg)
	if errors.Is(err, topic.ErrNameInUse) {
		if err = s.server.seats.challenge(ctx, p.seat(at, cfg.Name), s); err == nil {
			core, err = at.AddProducer(ctx, cfg)
		}
	}
	if err != nil {
		counted.Leave()
		return err
	}
	if !p.begin(at, core, counted) {
		counted.Leave()
		core.Close()
	}
	return nil
}

// begin answers the request, unless the client's close has overtaken it.
func (p *producer) begin(at place, core *topic.Producer, counted *quota.Seat) bool {
	s, queued := p.session, core.Waiting()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stage != creating {
		return false
	}
	p.place, p.core, p.counted = at, core, counted
	s.producing.Add(1)
	s.server.seats.add(p.seat(at, core.Name()), s, 1)
	s.server.metrics.producers.Inc()
	if p.stage = ready; queued && !p.admitted {
		p.stage = waiting
	}
	if p.reason != nil {
		p.end()
	} else {
		p.announce(p.request)
	}
	return true
}

// admit is called when a waiting producer's turn comes.
func (p *producer) admit() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.admitted = true; p.stage == waiting {
		p.stage = ready
		p.announce(p.request)
	}
}

func (p *producer) announce(request uint64) {
	p.told = p.stage == ready
	resp := &wire.ProducerSuccess{
		RequestID: request, ProducerName: p.core.Name(), LastSequenceID: p.core.LastSequence(), SchemaVersion: p.stamp, ProducerReady: p.told,
	}
	resp.TopicEpoch.Value, resp.TopicEpoch.Set = p.core.TopicEpoch()
	p.session.out.put(resp)
}

// closeProducer serves CloseProducer, once the producer's sends are answered.
func (s *session) closeProducer(cmd *wire.CloseProducer) {
	p := find(s, s.producers, cmd.ProducerID)
	if p == nil {
		s.answer(cmd.Type(), cmd.RequestID, nil)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.stage == creating || p.stage == ended:
		p.stage = ended // the request that it overtakes is not answered
		forget(s, s.producers, p.id, p)
		s.answer(cmd.Type(), cmd.RequestID, nil)
	case p.closing.Set:
		s.fail(cmd.Type(), cmd.RequestID, refuse(wire.ServiceNotReady, "producer %d is already being closed", p.id))
	default:
		p.closing = wire.Some(cmd.RequestID)
		p.drain(nil)
	}
}

// stop ends the producer once the sends that it has are answered. With a
// reason, the client is told to connect it again.
func (p *producer) stop(reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drain(reason)
}

func (p *producer) drain(reason error) {
	if p.reason == nil {
		p.reason = reason
	}
	if p.stage == waiting || p.stage == ready {
		p.stage = draining
	}
	if p.first == nil {
		p.end()
	}
}

// abandon ends the producer without waiting for its sends.
func (p *producer) abandon() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end()
}

func (p *producer) end() {
	if p.stage == creating || p.stage >= ending {
		return
	}
	if p.stage = ending; p.overdue != nil {
		p.overdue.Stop()
	}
	// On a goroutine, since the caller may be the core, which leave calls back.
	// A client that would only fail again at once is made to wait.
	go p.leave(p.farewell != nil && p.farewell.Error == wire.NotAllowedError || errors.Is(p.reason, managedlog.ErrNotEnoughBookies))
}

// leave frees the producer's name and id, and only then tells the client.
func (p *producer) leave(slowly bool) {
	s := p.session
	defer s.producing.Done()
	p.core.Close()
	p.counted.Leave()
	s.server.seats.add(p.seat(p.place, p.core.Name()), s, -1)
	s.server.metrics.producers.Dec()
	if slowly {
		_ = pause(s.tasks.ctx, s.server.timeouts.resend) // cut short only if nobody is listening
	}
	successor := s.successor(p.place)

	p.mu.Lock()
	defer p.mu.Unlock()
	p.stage = ended
	forget(s, s.producers, p.id, p)
	switch {
	case p.closing.Set:
		s.answer(wire.TypeCloseProducer, p.closing.Value, nil)
	case p.reason == nil: // the connection is ending
	case !p.told:
		s.fail(wire.TypeProducer, p.request, p.reason)
	default:
		s.out.put(&wire.CloseProducer{
			ProducerID: p.id, RequestID: noRequest, AssignedBrokerServiceURL: successor.plain, AssignedBrokerServiceURLTLS: successor.secure,
		})
		if p.farewell != nil {
			s.out.put(p.farewell)
		}
	}
}
