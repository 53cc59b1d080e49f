package topic

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/gateway/subscription"
	"sluice/gateway/table"
	"sluice/metadata"
)

// maxProducers bounds a partition's producers, with those that wait.
const maxProducers = 10_000

// AddProducer lets a producer in, or has it wait, as its access asks. It fails with
// ErrNameInUse, ErrBusy, ErrFenced, ErrBacklogHold, ErrBacklogRefuse or the log's
// ErrWriteMode, and with subscription.ErrNotFound if the initial subscription may not be made.
func (p *Partition) AddProducer(ctx context.Context, cfg ProducerConfig) (*Producer, error) {
	switch {
	case len(cfg.Name) > record.MaxProducerName:
		return nil, fmt.Errorf("%w: a producer's name of %d bytes, of at most %d", managedlog.ErrTooLarge, len(cfg.Name), record.MaxProducerName)
	case cfg.Access > ExclusiveWithFencing:
		return nil, fmt.Errorf("%w: it asks for %v, which is unknown", ErrFenced, cfg.Access)
	case cfg.Name == "":
		cfg.Name, cfg.UserNamed = "sluice-"+rand.Text(), false
	}
	if err := p.arrive(); err != nil {
		return nil, err
	}
	defer p.arrived()
	if err := p.prepare(ctx, cfg.InitialSubscription); err != nil {
		return nil, p.explain(err)
	}

	now := time.Now()
	producer := &Producer{partition: p, cfg: cfg, since: now, meter: newMeter(now)}
	p.mu.Lock()
	out, write, err := p.admit(producer)
	p.mu.Unlock()
	out.tell()
	if err == nil && (write != nil || len(out) > 0) {
		err = p.settle(ctx, write)
	}
	if err == nil {
		err = p.settleMark(ctx, cfg)
	}
	if err != nil {
		producer.Close()
		return nil, p.explain(err)
	}
	return producer, nil
}

// prepare does the I/O that comes before a producer is judged.
func (p *Partition) prepare(ctx context.Context, initial string) error {
	if p.memory != nil {
		return nil
	}
	policy := p.Topic().Policy
	if hasQuota(policy) {
		if err := p.inTurn(ctx, func() error { return p.applyQuotas(ctx) }); err != nil {
			return err
		}
	}
	if initial == "" {
		return nil
	}
	if s := p.set.Get(initial); s != nil {
		return save(ctx, []*subscription.Subscription{s}) // another may be making it
	}
	if !policy.AutoCreateSubscriptions {
		return fmt.Errorf("%w: %q, and the topic's policy forbids making it", subscription.ErrNotFound, initial)
	}
	if err := p.set.Create(ctx, subscription.Spec{Name: initial, Durable: true}); !errors.Is(err, subscription.ErrExists) {
		return err
	}
	return nil
}

// settle waits for what must come before a new producer's first send: the last
// sends of those that it put out, and the write of its epoch, if there is one.
func (p *Partition) settle(ctx context.Context, epoch *table.Write) error {
	p.awaitSends()
	if epoch == nil {
		return nil
	}
	return epoch.Wait(ctx)
}

// settleMark makes LastSequence true for a producer that will count on from it: no
// send of its name is still in flight, and no later owner has stored one. A producer
// that connects again keeps its own count, and so need not wait for etcd.
func (p *Partition) settleMark(ctx context.Context, cfg ProducerConfig) error {
	log := p.cfg.Log
	if log == nil || !cfg.UserNamed || cfg.Epoch > 0 || !p.Topic().Policy.Deduplicate {
		return nil
	}
	if err := log.Flush(ctx); err != nil {
		return err
	}
	return log.Confirm(ctx)
}

// admit gives a producer its place. A refusal changes nothing. The caller holds mu.
func (p *Partition) admit(n *Producer) (out evicted, epoch *table.Write, err error) {
	if err := cmp.Or(p.Err(), p.checkMode(), p.overQuota); err != nil {
		return nil, nil, err
	}
	// A producer is not kept out by its own stale connection.
	holder, others := p.producers[n.cfg.Name], len(p.producers)
	if n.succeeds(holder) {
		others--
	} else {
		holder = nil
	}
	queued, limit := slices.IndexFunc(p.waiting, n.succeeds), p.Topic().Policy.Clients.MaxProducers

	switch access := n.cfg.Access; {
	case access != ExclusiveWithFencing && queued < 0 && others+len(p.waiting) >= maxProducers:
		return nil, nil, fmt.Errorf("%w: it has %d", ErrBusy, maxProducers)
	case access != ExclusiveWithFencing && queued < 0 && limit > 0 && others+len(p.waiting) >= limit:
		return nil, nil, fmt.Errorf("%w: its policy allows %d on a partition", ErrBusy, limit)
	case access == Shared:
		out, err = p.share(n, holder)
		return out, nil, err
	case access == Exclusive && p.exclusive != nil && others > 0:
		return nil, nil, fmt.Errorf("%w: %q has exclusive access", ErrFenced, p.exclusive.cfg.Name)
	case access == Exclusive && others > 0:
		return nil, nil, fmt.Errorf("%w: it asks for exclusive access, and there are shared producers", ErrFenced)
	case access == WaitForExclusive && others > 0:
		if _, err := p.nextEpoch(n); err != nil {
			return nil, nil, err
		}
		n.waiting.Store(true)
		if queued < 0 {
			p.waiting = append(p.waiting, n)
			return nil, nil, nil
		}
		out, p.waiting[queued] = out.with(p.waiting[queued], ErrReplaced), n
		return out, nil, nil
	}

	if epoch, err = p.raiseEpoch(n); err != nil {
		return nil, nil, err
	}
	if holder != nil {
		out = out.with(holder, ErrReplaced)
		delete(p.producers, n.cfg.Name)
	}
	if n.cfg.Access == ExclusiveWithFencing {
		out = p.evictAll(out, fmt.Errorf("%w: %q has taken exclusive access", ErrFenced, n.cfg.Name))
	}
	p.producers[n.cfg.Name], p.exclusive = n, n
	return out, epoch, nil
}

// share admits a shared producer, in place of holder if that is not nil.
func (p *Partition) share(n, holder *Producer) (out evicted, err error) {
	switch {
	case p.exclusive != nil:
		return nil, fmt.Errorf("%w: %q has exclusive access", ErrBusy, p.exclusive.cfg.Name)
	case holder != nil:
		out = out.with(holder, ErrReplaced)
	case len(p.waiting) > 0:
		return nil, fmt.Errorf("%w: %q is waiting for exclusive access", ErrBusy, p.waiting[0].cfg.Name)
	case p.producers[n.cfg.Name] != nil:
		return nil, fmt.Errorf("%w: %q", ErrNameInUse, n.cfg.Name)
	}
	p.producers[n.cfg.Name], n.epoch = n, p.epoch
	return out, nil
}

func (p *Partition) checkMode() error {
	if mode := p.Topic().Mode; mode != metadata.WriteLocal {
		return managedlog.ModeError(mode)
	}
	return nil
}

// nextEpoch is the epoch that an exclusive producer would have. One that
// reconnects keeps its own, unless another has had the partition meanwhile.
func (p *Partition) nextEpoch(n *Producer) (uint64, error) {
	switch had := n.cfg.TopicEpoch; {
	case had != nil && *had > math.MaxInt64:
		return 0, fmt.Errorf("%w: its topic epoch %d is out of range", ErrFenced, *had)
	case had != nil && p.epoch != nil && *had < *p.epoch:
		return 0, fmt.Errorf("%w: the topic's epoch has moved from %d to %d", ErrFenced, *had, *p.epoch)
	case had != nil:
		return *had, nil
	case p.epoch != nil:
		return *p.epoch + 1, nil
	}
	return 0, nil
}

// raiseEpoch gives an exclusive producer its epoch and starts to store it. The caller holds mu.
func (p *Partition) raiseEpoch(n *Producer) (write *table.Write, err error) {
	epoch, err := p.nextEpoch(n)
	if err == nil && p.cfg.Table != nil {
		write, err = p.cfg.Table.Submit(putEpoch(p.id, epoch))
	}
	if err == nil {
		p.epoch, n.epoch = &epoch, &epoch
	}
	return write, err
}

// with stops a producer's sends, and adds it to those that are to be told.
func (e evicted) with(producer *Producer, reason error) evicted {
	return append(e, eviction{producer, producer.refuse(reason)})
}

// evictAll empties the partition of producers. The caller holds mu.
func (p *Partition) evictAll(out evicted, reason error) evicted {
	for _, producer := range p.producers {
		out = out.with(producer, reason)
	}
	for _, producer := range p.waiting {
		out = out.with(producer, reason)
	}
	clear(p.producers)
	p.exclusive, p.waiting = nil, nil
	return out
}

// remove takes a producer out, lets in the next that waits, and reports whether it was there.
func (p *Partition) remove(producer *Producer, reason error) (present bool) {
	_ = producer.refuse(reason)
	var out evicted
	p.mu.Lock()
	if present = p.producers[producer.cfg.Name] == producer; present {
		delete(p.producers, producer.cfg.Name)
		p.exclusive = nil
	} else if i := slices.Index(p.waiting, producer); i >= 0 {
		p.waiting, present = slices.Delete(p.waiting, i, i+1), true
	}
	for len(p.producers) == 0 && len(p.waiting) > 0 && p.ctx.Err() == nil {
		next := p.waiting[0]
		p.waiting = slices.Delete(p.waiting, 0, 1)
		write, err := p.raiseEpoch(next)
		if err != nil {
			out = out.with(next, err)
			continue
		}
		p.producers[next.cfg.Name], p.exclusive = next, next
		p.spawn(func() { p.promote(next, write) })
	}
	if len(out) > 0 {
		p.tasks.Go(out.tell) // the caller may hold a lock that Closed takes
	}
	p.mu.Unlock()
	return present
}

// promote tells a producer that its turn has come, once its epoch is durable.
func (p *Partition) promote(producer *Producer, epoch *table.Write) {
	if err := p.settle(p.ctx, epoch); err != nil {
		if reason := cmp.Or(p.Err(), ErrMoved); p.remove(producer, reason) {
			evicted{{producer, reason}}.tell()
		}
		return
	}
	p.mu.Lock()
	ready := p.exclusive == producer
	producer.waiting.Store(!ready)
	p.mu.Unlock()
	if ready && producer.cfg.Ready != nil {
		producer.cfg.Ready()
	}
}
