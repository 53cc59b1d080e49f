package topic

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
)

// Access is whom a producer will share a partition with. The numbers are Pulsar's.
type Access uint8

// The kinds of access.
const (
	Shared               Access = iota // with other shared producers
	Exclusive                          // with none, or it is refused
	WaitForExclusive                   // with none; it waits for its turn
	ExclusiveWithFencing               // with none; the others are closed
)

func (a Access) String() string {
	if names := [...]string{"Shared", "Exclusive", "WaitForExclusive", "ExclusiveWithFencing"}; int(a) < len(names) {
		return names[a]
	}
	return fmt.Sprintf("Access(%d)", uint8(a))
}

// ProducerConfig describes a producer that wants to write.
type ProducerConfig struct {
	// Name is made, unique in the cluster, if it is empty. UserNamed says that the
	// application chose it, and so that another may have chosen it too.
	Name      string
	UserNamed bool
	// Epoch counts the producer's attempts to connect.
	Epoch  uint64
	Access Access
	// TopicEpoch is the one that an exclusive producer was given before it reconnected.
	TopicEpoch      *uint64
	Address, Client string
	Metadata        map[string]string
	// InitialSubscription, if set, is made at the start of the log unless it exists.
	InitialSubscription string
	// Ready says that a waiting producer's turn has come, and Closed that the
	// partition has closed the producer. Each is called at most once, with no lock
	// held, perhaps before AddProducer returns, and must not block. They may be nil.
	Ready  func()
	Closed func(reason error)
}

// Producer is a named writer of a partition.
type Producer struct {
	partition *Partition
	cfg       ProducerConfig
	since     time.Time

	waiting         atomic.Bool
	refusal         atomic.Pointer[error] // the first, which answers every later send
	messages, bytes atomic.Int64

	epoch *uint64 // these are guarded by the partition's mu
	meter meter
}

// Name is the producer's name.
func (p *Producer) Name() string { return p.cfg.Name }

// Waiting reports whether the producer's turn has yet to come.
func (p *Producer) Waiting() bool { return p.waiting.Load() }

// TopicEpoch is the partition's epoch when the producer was let in, if it had one.
func (p *Producer) TopicEpoch() (uint64, bool) {
	p.partition.mu.Lock()
	defer p.partition.mu.Unlock()
	if p.epoch == nil || p.Waiting() {
		return 0, false
	}
	return *p.epoch, true
}

// LastSequence is the highest that is stored under the producer's name, or -1
// if there is none or the topic does not deduplicate.
func (p *Producer) LastSequence() int64 {
	if log := p.partition.cfg.Log; log != nil && p.partition.Topic().Policy.Deduplicate {
		return log.LastSequence(p.cfg.Name)
	}
	return -1
}

// Send is [managedlog.Log.Append]. After one refusal that is not the batch's own fault, or once
// the producer is closed, it refuses all, so that nothing is stored behind a send that failed.
// done must not call Send or AddProducer.
func (p *Producer) Send(b record.Batch, done func(managedlog.Appended, error)) error {
	partition := p.partition
	partition.sending.RLock()
	defer partition.sending.RUnlock()
	if refusal := p.refusal.Load(); refusal != nil {
		return *refusal
	}
	if p.Waiting() {
		return p.refuse(fmt.Errorf("%w: %q sent before its turn", ErrBusy, p.cfg.Name))
	}
	if err := partition.checkBatch(&b); err != nil {
		return err
	}
	if err := partition.log.Append(b, done); errors.Is(err, managedlog.ErrTxnNotOpen) {
		return err // it is the batch that is wrong, and it will not come again
	} else if err != nil {
		return p.refuse(partition.explain(err))
	}
	p.messages.Add(int64(b.Count))
	p.bytes.Add(int64(len(b.Payload)))
	if partition.memory != nil {
		partition.dropSent()
	}
	return nil
}

func (p *Producer) refuse(err error) error {
	p.refusal.CompareAndSwap(nil, &err)
	return err
}

// Close gives up the producer's name and its place. It does not block.
func (p *Producer) Close() { p.partition.remove(p, managedlog.ErrClosed) }

// succeeds reports whether p is old, connecting again. A name that was made here
// proves it. One that a user chose must also come from the same host, or two
// applications that share it would evict each other for ever.
func (p *Producer) succeeds(old *Producer) bool {
	if old == nil || p.cfg.Name != old.cfg.Name || p.cfg.Epoch <= old.cfg.Epoch {
		return false
	}
	return !p.cfg.UserNamed && !old.cfg.UserNamed || host(p.cfg.Address) == host(old.cfg.Address)
}

func host(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return address
}

// stats is called with the partition's mu held.
func (p *Producer) stats() ProducerStats {
	return ProducerStats{
		Name: p.cfg.Name, Address: p.cfg.Address, Client: p.cfg.Client, Metadata: p.cfg.Metadata, Access: p.cfg.Access,
		Waiting: p.Waiting(), Since: p.since, In: p.meter.read(time.Now(), p.messages.Load(), p.bytes.Load()),
	}
}

// evicted is producers that have lost their place and are yet to be told.
type evicted []eviction

type eviction struct {
	producer *Producer
	reason   error
}

func (e evicted) tell() {
	for _, one := range e {
		if closed := one.producer.cfg.Closed; closed != nil {
			closed(one.reason)
		}
	}
}

// dismiss closes every producer. It first waits for their writes, so that they
// get their receipts and do not send those again.
func (p *Partition) dismiss(ctx context.Context, reason error) {
	p.mu.Lock()
	out := p.evictAll(nil, reason)
	p.mu.Unlock()
	if len(out) > 0 {
		p.awaitSends()
		_ = p.log.Flush(ctx) // each write has an answer of its own
		out.tell()
	}
}

// awaitSends returns once the sends that had passed their checks are in the log's queue.
func (p *Partition) awaitSends() {
	p.sending.Lock()
	defer p.sending.Unlock()
}
