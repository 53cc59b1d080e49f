package kafkaproto

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/gateway/quota"
	"sluice/gateway/record"
	"sluice/internal/id"
)

const (
	// seatLife is how long a connection counts as a topic's producer or consumer after it
	// last was one. It outlasts reopenInterval.
	seatLife = 2 * time.Minute
	// seatPause is how long a client that was refused a seat is told to wait.
	seatPause = time.Second
)

var errThrottled = errors.New("a request waited too long for its quota")

// meter is a connection's use of the quotas. The reader charges a Produce and the
// responder a Fetch, which runs alone, so it needs no lock.
//
// As in Kafka, a reply says how long its client is over a rate, and the next request
// of that kind is not read until then. It waits in the socket, and so holds no memory.
type meter struct {
	connection *quota.Seat
	seats      map[seatKey]*seat
	swept      time.Time
	client     quota.Client
	// slowest is, in each direction, the use that had to wait longest after the last request.
	slowest [2]quota.Use
	wait    time.Duration // of the request that is being charged
}

type seatKey struct {
	topic     id.Topic
	direction quota.Direction
}

type seat struct {
	*quota.Seat
	used time.Time
}

func (s *session) quotas() *quota.Quotas { return s.server.gateway.Quotas() }

// startMeter counts a connection whose principal is settled.
func (s *session) startMeter() (err error) {
	m, p := &s.meter, s.principal.Load()
	m.client.User = p.Name
	for _, d := range []quota.Direction{quota.In, quota.Out} {
		m.slowest[d] = quota.Use{Direction: d, Namespace: s.namespace}
	}
	m.connection, err = s.server.gateway.Connect(p)
	return err
}

func (m *meter) stop() {
	m.connection.Leave()
	for _, seat := range m.seats {
		seat.Leave()
	}
}

// awaitQuota holds up a request that moves records until its turn.
func (s *session) awaitQuota(key kmsg.Key) error {
	s.meter.sweep()
	direction := quota.Out
	switch key {
	case kmsg.Produce:
		direction = quota.In
	case kmsg.Fetch, kmsg.ShareFetch:
	default:
		return nil
	}
	use := s.meter.slowest[direction]
	if use.Client == nil { // its first, which owes what its client's other connections do
		use.Client = &quota.Client{User: s.meter.client.User, ID: s.peekClientID()}
	}
	if !s.quotas().Holds(use) {
		return nil
	}
	// The limit frees the place of a client that has gone, which we cannot see.
	ctx, cancel := context.WithTimeout(s.ctx, s.server.timeouts.frame)
	defer cancel()
	defer context.AfterFunc(s.server.acceptor.Stopping(), cancel)()
	if err := s.quotas().Await(ctx, use); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w: %s in namespace %s", errThrottled, key.Name(), s.namespace)
	}
	return ctx.Err()
}

// peekClientID is that of the request that is about to be read, or empty if it is too long to have been buffered.
func (s *session) peekClientID() string {
	header, _ := s.in.Peek(s.in.Buffered()) // which cannot fail
	w := wire{rest: header}
	w.int32() // the key and the version
	w.int32() // the correlation id
	return string(w.string())
}

func (m *meter) sweep() {
	if len(m.seats) == 0 || time.Since(m.swept) < seatLife/4 {
		return
	}
	m.swept = time.Now()
	maps.DeleteFunc(m.seats, func(_ seatKey, seat *seat) bool {
		if m.swept.Sub(seat.used) < seatLife {
			return false
		}
		seat.Leave()
		return true
	})
}

// begin starts on the charges of a request.
func (m *meter) begin(direction quota.Direction, clientID []byte) {
	if string(clientID) != m.client.ID {
		m.client.ID = string(clientID)
	}
	m.wait, m.slowest[direction].Topic, m.slowest[direction].Client = 0, nil, &m.client
}

func (m *meter) throttleMillis() int32 { return int32(m.wait.Milliseconds()) }

func (s *session) useOf(direction quota.Direction, t *catalog.Topic, partition int32) quota.Use {
	return quota.Use{Direction: direction, Namespace: s.namespace, Topic: t, Partition: partition, Client: &s.meter.client}
}

func (s *session) charge(use quota.Use, used quota.Amount) {
	if wait := s.quotas().Charge(use, used); wait > s.meter.wait {
		s.meter.wait, s.meter.slowest[use.Direction] = wait, use
	}
}

// takeSeat counts the connection among a topic's producers or consumers. A seat may come
// free at any moment, as after a failover, so a refusal has a code that every client retries.
func (s *session) takeSeat(p *partition, direction quota.Direction) {
	if p.err != nil {
		return
	}
	m, key := &s.meter, seatKey{p.topic.ID, direction}
	if m.seats[key] == nil {
		taken, err := s.quotas().Join(p.topic, direction)
		if err != nil {
			m.wait = max(m.wait, seatPause)
			p.err = refuse([...]*kerr.Error{quota.In: kerr.NotEnoughReplicas, quota.Out: kerr.ReplicaNotAvailable}[direction], "%v", err)
			return
		}
		if m.seats == nil {
			m.seats = map[seatKey]*seat{}
		}
		m.seats[key] = &seat{Seat: taken}
	}
	m.seats[key].used = time.Now()
}

// portionOf is the most that a reply should hold, by the tightest rate that is on any of its records.
func (s *session) portionOf(parts []fetchPart) (portion quota.Amount) {
	for i := range parts {
		if p := &parts[i]; p.err == nil && p.offset < p.reach() {
			portion = portion.Least(s.quotas().Portion(s.useOf(quota.Out, p.topic, p.index)))
		}
	}
	return portion
}

// trim takes out the batches that come after a portion is full.
func trim(parts []fetchPart, portion quota.Amount) {
	if portion == (quota.Amount{}) {
		return
	}
	var kept quota.Amount
	for i := range parts {
		b, n := &parts[i].batches, 0
		for ; n < len(b.List) && !kept.Reaches(portion); n++ {
			kept.Add(amountOf(b.List[n : n+1]))
		}
		b.List, b.Bytes = b.List[:n], b.Bytes-int(amountOf(b.List[n:]).Bytes)
	}
}

func amountOf(batches []record.Batch) (sum quota.Amount) {
	for i := range batches {
		sum.Add(quota.Amount{Bytes: int64(len(batches[i].Payload)), Messages: int64(record.KafkaRecords(batches[i].Payload))})
	}
	return sum
}

// chargeRead charges for the batches that a partition is about to be sent.
func (s *session) chargeRead(t *catalog.Topic, partition int32, batches []record.Batch) {
	if len(batches) > 0 {
		s.charge(s.useOf(quota.Out, t, partition), amountOf(batches))
	}
}
