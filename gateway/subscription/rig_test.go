package subscription_test

import (
	"context"
	"slices"
	"sort"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	. "sluice/gateway/subscription" //nolint:revive // the package under test, from outside to break an import cycle
	"sluice/gateway/table"
	"sluice/internal/buffers"
	"sluice/internal/id"
	"sluice/internal/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// memoryLog holds batches whose payload is a key's hash, a chunked message's id and its last flag.
type memoryLog struct {
	mu         sync.Mutex
	start, end id.Offset
	batches    []record.Batch
	watchers   map[chan<- struct{}]bool
	failure    error
	reads      int
	oneAtATime bool // a read returns one batch
}

func (l *memoryLog) Bounds() (start, end id.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.start, l.end
}

func (l *memoryLog) Read(_ context.Context, from id.Offset, _ int) (managedlog.Batches, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reads++
	if from < l.start || from > l.end {
		return managedlog.Batches{}, managedlog.ErrOutOfRange
	}
	rest := l.batches[sort.Search(len(l.batches), func(i int) bool { return l.batches[i].End() > from }):]
	if l.oneAtATime {
		rest = rest[:min(len(rest), 1)]
	}
	return managedlog.Batches{List: rest[:min(len(rest), 7)], Start: l.start, End: l.end}, l.failure
}

func (l *memoryLog) Watch(ch chan<- struct{})   { l.change(func() { l.watchers[ch] = true }) }
func (l *memoryLog) Unwatch(ch chan<- struct{}) { l.change(func() { delete(l.watchers, ch) }) }

func (l *memoryLog) change(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
	for ch := range l.watchers {
		select {
		case ch <- struct{}{}:
		default:
		}
	}
}

type message struct {
	count       int32 // 0 is 1
	divisible   bool
	key, chunks byte
	lastChunk   byte
	delay       time.Duration
}

func (l *memoryLog) add(messages ...message) {
	l.change(func() {
		for _, m := range messages {
			h := record.Header{Format: record.Pulsar, Base: l.end, Count: max(m.count, 1), AppendTime: time.Now().UnixMilli()}
			if m.divisible {
				h.Format = record.Kafka
			}
			if m.delay > 0 {
				h.DeliverAt = time.Now().Add(m.delay).UnixMilli()
			}
			l.batches, l.end = append(l.batches, record.Batch{Header: h, Payload: []byte{m.key, m.chunks, m.lastChunk}}), h.End()
		}
	})
}

func plain(n int) []message { return make([]message, n) }

type view struct{}

func (view) Split(_ id.Log, b record.Batch, _ time.Time, dst []record.Message) ([]record.Message, *buffers.Buffer, error) {
	m := record.Message{
		Offset: b.Base, Count: b.Count, Data: b.Payload,
		Hash: uint16(b.Payload[0]) << 8, Chunks: uint64(b.Payload[1]), LastChunk: b.Payload[2] == 1,
	}
	if !b.Format.Indivisible() {
		m.Count = 1
	}
	for ; m.Offset < b.End(); m.Offset += id.Offset(m.Count) {
		dst = append(dst, m)
	}
	return dst, nil, nil
}

// client is a consumer and what it was told.
type client struct {
	*Consumer
	rig *rig

	mu       sync.Mutex
	got      []Delivery
	epoch    uint64
	stalled  bool
	unsent   []*Deliveries
	activity []bool
	ended    int
	reason   error
}

func (c *client) with(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *client) Active(active bool)  { c.with(func() { c.activity = append(c.activity, active) }) }
func (c *client) Ended()              { c.with(func() { c.ended++ }) }
func (c *client) Closed(reason error) { c.with(func() { c.reason = reason }) }

func (c *client) Deliver(d *Deliveries) {
	c.with(func() {
		if c.got, c.epoch = append(c.got, d.List...), d.Epoch; c.stalled {
			c.unsent = append(c.unsent, d)
		} else {
			d.Release()
		}
	})
}

// take returns what has come since the last call, once n have or nothing more will.
func (c *client) take(n int) (got []Delivery) {
	c.rig.settle(func() (enough bool) {
		c.with(func() { enough = len(c.got) >= n })
		return enough
	})
	c.with(func() { got, c.got = c.got, nil })
	return got
}

func (c *client) gets(want ...id.Offset) []Delivery {
	c.rig.Helper()
	got := c.take(len(want))
	if !slices.EqualFunc(got, want, func(d Delivery, o id.Offset) bool { return d.Offset == o }) {
		c.rig.Fatalf("got %v, want offsets %v", got, want)
	}
	return got
}

func (c *client) acks(offsets ...id.Offset) {
	c.rig.Helper()
	var acks []Ack
	for _, o := range offsets {
		acks = append(acks, Ack{Offset: o})
	}
	c.rig.ok(c.Ack(acks, false, nil))
}

type rig struct {
	*testing.T
	log     *memoryLog
	set     *Set
	durable bool
	storage storage // if it is durable
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) settle(done func() bool) {
	r.Helper()
	if !r.durable {
		synctest.Wait()
		return
	}
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatal("timed out")
		}
	}
}

func (r *rig) open(cfg Config) {
	r.Helper()
	if r.log == nil {
		r.log = &memoryLog{watchers: map[chan<- struct{}]bool{}}
	}
	cfg.Log = r.log
	set, err := Open(cfg)
	r.ok(err)
	r.set = set
	r.Cleanup(func() { set.Close(context.Background(), ErrClosed) })
}

func (r *rig) try(cfg ConsumerConfig) (c *client, err error) {
	c = &client{rig: r}
	cfg.View, cfg.Sink = view{}, c
	c.Consumer, err = r.set.Subscribe(r.Context(), Spec{Name: "sub", Durable: r.durable}, true, cfg)
	return c, err
}

func (r *rig) join(cfg ConsumerConfig, permits uint32) *client {
	r.Helper()
	c, err := r.try(cfg)
	r.ok(err)
	c.Flow(permits)
	return c
}

// storage is a real table, and a partition of a real topic: the gateway prunes
// the subscriptions of any other.
type storage struct {
	*table.Table
	partition id.Log
	disk      *vfs.Mem
}

func newStorage(t *testing.T) storage {
	t.Helper()
	topic := gatewaytest.NewTopic(t, catalog.Spec{})
	slotTable, err := topic.Gateway.Table(t.Context(), 0)
	topic.OK(err)
	return storage{slotTable, id.Log{Topic: topic.Record().ID}, topic.Cluster.Disk}
}

// inBubbles runs each case on a fake clock. Its subscription is not durable, so
// the table, which lives outside the bubble, is only read.
func inBubbles(t *testing.T, cases map[string]func(*rig)) {
	t.Parallel()
	slotTable := newStorage(t).Table
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := &rig{T: t}
				r.open(Config{Table: slotTable, Partitioned: true, ID: id.Log{Partition: 1}})
				run(r)
			})
		})
	}
}
