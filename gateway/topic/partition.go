// Package topic is one partition as subscribers and named producers use it: who
// may write, where a position lies, and the policies that act on subscriptions.
// It speaks no client's protocol.
//
// The slot's table has a key for each partition that has had an exclusive producer:
//
//	key    | "e" | topic id | partition u32 |
//	value  | version u8 | topic epoch u64 |
//
// Invariants:
//  1. A Partition ends with its log or its table, and then closes every producer
//     and consumer with the reason. An idle one has no goroutine and no timer.
//  2. An exclusive producer is alone. It learns its epoch only once that is
//     durable, and after the last send of those before it is in the log's queue.
//  3. A producer that was refused a send, or closed, stores nothing more.
//  4. Subscribers are told that a topic has ended only once its end is final.
//  5. No marker, and no record of an aborted or open transaction, is shown as a message.
package topic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"sluice/gateway/catalog"
	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/gateway/subscription"
	"sluice/gateway/table"
	"sluice/internal/id"
	"sluice/metadata"
)

// closingTime bounds the wait for a closing partition's last writes and cursors.
const closingTime = 3 * time.Second

// Why a producer or a consumer is closed or refused.
var (
	ErrMoved         = errors.New("the partition was unloaded or has moved; look it up again")
	ErrDeleted       = errors.New("the topic was deleted")
	ErrFenced        = errors.New("the producer is shut out of the topic")
	ErrReplaced      = errors.New("the producer has connected again")
	ErrNameInUse     = errors.New("a producer of that name is already connected")
	ErrBusy          = errors.New("the topic cannot take another producer")
	ErrBacklogHold   = errors.New("the backlog quota is exceeded; writes are held until consumers catch up")
	ErrBacklogRefuse = errors.New("the backlog quota is exceeded; writes are refused until consumers catch up")
)

// Refusals of a look at, or a change to, what is stored.
var (
	ErrNoMessage = errors.New("no such message")
	ErrVolatile  = errors.New("a non-persistent topic stores nothing")
)

// Owner is the hold on the slot: for a persistent topic, by way of its table.
type Owner interface {
	// Context ends with the hold.
	Context() context.Context
	// Confirm checks with etcd that the slot is still held.
	Confirm(context.Context) error
}

// Config is what a partition is made from.
type Config struct {
	Catalog *catalog.Catalog
	Topic   *catalog.Topic
	Index   int32
	Node    id.Node
	Owner   Owner
	// A persistent topic has Log and Table, both loaded; any other has Memory.
	Log    *managedlog.Log
	Table  *table.Table
	Memory *Memory
	Meter  subscription.Meter // may be nil
	// Used is called when a producer or a consumer arrives, and Closed once the
	// partition will write no more to the table. Neither may block.
	Used, Closed func()
	Logger       *slog.Logger
}

// log is what a [managedlog.Log] and a memoryLog have in common.
type log interface {
	subscription.Log
	Append(record.Batch, func(managedlog.Appended, error)) error
	Flush(context.Context) error
	Restrict(error)
	BytesFrom(id.Offset) int64
	Outline() []metadata.Ledger
}

// Partition is a loaded partition. At most one may be open for a log.
type Partition struct {
	cfg    Config
	id     id.Log
	log    log
	shown  subscription.Log // the log, less what no transaction has committed
	memory *memoryLog       // the log, if the topic is not persistent
	set    *subscription.Set
	loaded time.Time
	topic  atomic.Pointer[catalog.Topic] // replaced under mu
	meters meters
	joins  joins

	ctx    context.Context
	cancel context.CancelCauseFunc
	saving context.Context // outlasts ctx, for as long as closing may take
	giveUp context.CancelFunc
	tasks  sync.WaitGroup
	ended  chan struct{} // closed once the topic is terminated and its last record is stored
	gone   chan struct{} // closed once shut has finished

	sending sync.RWMutex // read-locked by each send, so that those under way can be waited for
	setting sync.Mutex   // orders changes to the subscriptions' policy; taken before mu

	turn      chan struct{} // held to apply TTL and quotas; guards the next three
	expiredAt time.Time
	oldest    record.Header      // of the batch last found at the lowest floor
	onRecord  map[id.Offset]bool // the floors that were last found not to be in a gap

	mu        sync.Mutex // guards the rest
	producers map[string]*Producer
	exclusive *Producer   // the only one of producers, or nil
	waiting   []*Producer // in order; empty if producers is
	epoch     *uint64     // replaced, never modified
	overQuota error
	ending    bool
	arriving  int // calls that may yet add a producer or a consumer
}

// Open loads a partition without I/O. The caller then calls Refresh, at once and
// after each change to the topic.
func Open(cfg Config) (_ *Partition, err error) {
	now := time.Now()
	p := &Partition{
		cfg: cfg, id: id.Log{Topic: cfg.Topic.ID, Partition: cfg.Index}, log: cfg.Log, shown: cfg.Log.Committed(), loaded: now,
		ended: make(chan struct{}), gone: make(chan struct{}), turn: make(chan struct{}, 1),
		meters: meters{in: newMeter(now), out: newMeter(now), looked: now}, producers: map[string]*Producer{},
	}
	p.topic.Store(cfg.Topic)
	if cfg.Log == nil {
		p.memory = &memoryLog{node: cfg.Memory}
		p.log, p.shown = p.memory, p.memory
	} else if p.epoch, err = loadEpoch(cfg.Table, p.id); err != nil {
		return nil, err
	}
	p.set, err = subscription.Open(subscription.Config{
		ID: p.id, Log: p.log, Committed: p.shown, Table: cfg.Table, Partitioned: !cfg.Topic.Unpartitioned,
		Clean: p.clean, Meter: cfg.Meter, Policy: p.subscriptionPolicy(), Logger: cfg.Logger,
	})
	if err != nil {
		return nil, err
	}
	_, p.meters.end = p.log.Bounds()
	p.written() // what is there already is not counted

	p.saving, p.giveUp = context.WithCancel(context.Background())
	p.ctx, p.cancel = context.WithCancelCause(cfg.Owner.Context())
	unlink := func() bool { return true }
	if cfg.Log != nil {
		unlink = context.AfterFunc(cfg.Log.Context(), func() { p.cancel(ErrMoved) })
	}
	context.AfterFunc(p.ctx, func() {
		defer close(p.gone)
		unlink()
		p.shut()
	})
	return p, nil
}

// Topic is the topic as it now is, or as it last was.
func (p *Partition) Topic() *catalog.Topic { return p.topic.Load() }

// Index is the partition's number in its topic.
func (p *Partition) Index() int32 { return p.cfg.Index }

// Done is closed when the partition stops serving.
func (p *Partition) Done() <-chan struct{} { return p.ctx.Done() }

// Subscriptions is the partition's subscriptions.
func (p *Partition) Subscriptions() *subscription.Set { return p.set }

// Err is nil while the partition serves, and then ErrDeleted or ErrMoved.
func (p *Partition) Err() error {
	switch {
	case p.ctx.Err() == nil && (p.cfg.Log == nil || p.cfg.Log.Context().Err() == nil):
		return nil
	case p.cfg.Catalog.ByID(p.id.Topic) == nil:
		return ErrDeleted
	}
	return ErrMoved
}

// Confirm returns nil if the partition had no other owner when it was called. A
// reply that asserts what is latest, or absent, waits for it.
func (p *Partition) Confirm(ctx context.Context) error {
	err := p.cfg.Owner.Confirm(ctx)
	return cmp.Or(p.Err(), err)
}

// Subscribe adds a consumer, and makes its subscription if need be and allowed.
func (p *Partition) Subscribe(ctx context.Context, spec subscription.Spec, consumer subscription.ConsumerConfig) (*subscription.Consumer, error) {
	if err := p.arrive(); err != nil {
		return nil, err
	}
	defer p.arrived()
	if err := p.checkConsumer(spec.Name, &consumer); err != nil {
		return nil, err
	}
	if p.memory != nil {
		if consumer.Compacted {
			return nil, fmt.Errorf("%w: a non-persistent topic cannot be read compacted", subscription.ErrInvalid)
		}
		spec.Durable, spec.Start = false, subscription.Latest
	}
	c, err := p.set.Subscribe(ctx, spec, !spec.Durable || p.Topic().Policy.AutoCreateSubscriptions, consumer)
	if errors.Is(err, subscription.ErrNotFound) {
		err = cmp.Or(p.Confirm(ctx), err)
	}
	return c, p.explain(err)
}

// explain adds to an error that the partition has closed, if it has.
func (p *Partition) explain(err error) error {
	if err == nil {
		return nil
	}
	if reason := p.Err(); reason != nil && !errors.Is(err, reason) {
		return fmt.Errorf("%w: %w", reason, err)
	}
	return err
}

// arrive keeps the partition from being retired until arrived.
func (p *Partition) arrive() error {
	p.cfg.Used()
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.Err(); err != nil {
		return err
	}
	p.arriving++
	return nil
}

func (p *Partition) arrived() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.arriving--
}

// Idle reports whether the partition has no producer, consumer or unsaved acknowledgement.
func (p *Partition) Idle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.idle()
}

func (p *Partition) idle() bool { return p.arriving == 0 && len(p.producers) == 0 && p.set.Idle() }

// Retire starts to close the partition if it is idle, and reports whether it was.
func (p *Partition) Retire() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.idle() {
		return false
	}
	p.cancel(ErrMoved)
	return true
}

// Close closes the producers and consumers with ErrMoved, and saves what it can
// of the cursors before ctx ends.
func (p *Partition) Close(ctx context.Context) {
	p.cancel(ErrMoved)
	defer context.AfterFunc(ctx, p.giveUp)()
	<-p.gone
}

// shut lets go of all that the partition holds, once its context has ended.
func (p *Partition) shut() {
	defer p.giveUp()
	ctx, cancel := context.WithTimeout(p.saving, closingTime)
	defer cancel()
	reason := p.Err()
	if errors.Is(reason, ErrDeleted) {
		cancel() // there is nothing to save
	}
	p.dismiss(ctx, reason)
	p.set.Close(ctx, reason)
	p.tasks.Wait()

	p.mu.Lock()
	p.log.Restrict(nil) // the log may outlive the table, and then nobody would lift it
	p.mu.Unlock()
	if p.memory != nil {
		p.memory.trim(subscription.Latest)
	}
	p.cfg.Closed()
}

// spawn runs f in a goroutine that closing waits for, unless the partition is
// closed. The caller holds mu, which shut takes before it waits.
func (p *Partition) spawn(f func()) {
	if p.ctx.Err() == nil {
		p.tasks.Go(f)
	}
}

func closed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
