package managedlog

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"sluice/bookie/protocol"
	"sluice/gateway/record"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	// maxPayloadBytes leaves an entry room for its trailer.
	maxPayloadBytes = protocol.MaxEntryBytes - 1<<20
	// Batches that wait are packed into one entry, up to these.
	packBytes   = 128 << 10
	packBatches = 1024
	// Callers bound what they have in flight; these stop one that does not.
	maxQueuedBytes   = 1 << 30
	maxQueuedEntries = 1 << 16
	maxWaiters       = 4 * packBatches
)

// Appended says where a batch is stored.
type Appended struct {
	Base id.Offset
	// Duplicate says that the batch had been sent before; Base is where it went
	// then, or -1 for a named producer, of which that is not kept.
	Duplicate bool
	// LogTime is the time that the log gave its records, or 0. A duplicate has none.
	LogTime int64
}

// Append gives a batch the next offsets and stores it. It never blocks, and
// copies the payload, which Policy.LogTime rewrites first. If it returns an error, this call stored nothing. Otherwise
// done is called once, perhaps before Append returns, and must not block; its
// only error is ErrOutcomeUnknown. While bookies are down, that can take for ever.
func (l *Log) Append(b record.Batch, done func(Appended, error)) error {
	l.mu.Lock()
	confirmed, err := l.appendLocked(b, done)
	l.mu.Unlock()
	confirmed.call(nil)
	return err
}

func (l *Log) appendLocked(b record.Batch, done func(Appended, error)) (finished, error) {
	// A retry is never refused: that would call a batch unstored that may yet land.
	base, duplicate, misordered := l.producers.check(&b.Header)
	if duplicate && l.ctx.Err() == nil {
		w := waiter{done, Appended{Base: base, Duplicate: true}}
		if b.Producer.Name != "" {
			w.result.Base = -1
		}
		return l.await(base, w)
	}
	if err := cmp.Or(l.admit(metadata.WriteLocal, &b), l.restriction, misordered, l.admitted.check(&b.Header)); err != nil {
		return nil, err
	}
	if b.Base, b.AppendTime = l.next, time.Now().UnixMilli(); l.policy.LogTime {
		b.UseLogTime()
	}
	l.accept(b, done)
	return nil, nil
}

// AppendAt is Append for a topic that mirrors another. The batch keeps its base
// offset, which may leave a gap, and its sequence is noted but not judged.
func (l *Log) AppendAt(b record.Batch, done func(Appended, error)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.admit(metadata.WriteMirror, &b); err != nil {
		return err
	}
	if b.Base < l.next || b.End() < b.Base {
		return fmt.Errorf("%w: cannot append at %d to a log that ends at %d", ErrOutOfRange, b.Base, l.next)
	}
	if b.AppendTime == 0 {
		b.AppendTime = time.Now().UnixMilli()
	}
	l.accept(b, done)
	return nil
}

// AdvanceTo moves a mirror's end forward over offsets that hold no record.
func (l *Log) AdvanceTo(ctx context.Context, end id.Offset) error {
	result := make(chan error, 1)
	l.mu.Lock()
	err := l.admit(metadata.WriteMirror, nil)
	if err == nil && end < l.next {
		err = fmt.Errorf("%w: cannot advance to %d a log that ends at %d", ErrOutOfRange, end, l.next)
	}
	if err == nil {
		e := l.waitingEntry(0)
		e.end, l.next = end, end
		e.waiters = append(e.waiters, waiter{done: func(_ Appended, err error) { result <- err }})
		l.pump()
	}
	l.mu.Unlock()
	return outcome(ctx, result, err)
}

// Flush returns once all that was accepted before the call is confirmed.
func (l *Log) Flush(ctx context.Context) error {
	result := make(chan error, 1)
	l.mu.Lock()
	confirmed, err := l.await(l.next-1, waiter{done: func(_ Appended, err error) { result <- err }})
	l.mu.Unlock()
	confirmed.call(nil)
	return outcome(ctx, result, err)
}

func outcome(ctx context.Context, result <-chan error, refusal error) error {
	if refusal != nil {
		return refusal
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Restrict has Append refuse all but duplicates with err, until it is given nil.
func (l *Log) Restrict(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.restriction = err
}

// LastSequence returns a named producer's confirmed mark, or -1 if it has none.
func (l *Log) LastSequence(name string) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.producers[producerKey{name: name}]; p != nil && name != "" && p.confirmed.len > 0 {
		return p.confirmed.batches[0].sequence
	}
	return -1
}

// admit says why a write, of a batch if b is not nil, cannot be taken now.
func (l *Log) admit(mode metadata.WriteMode, b *record.Batch) error {
	switch err := l.serving(); {
	case err != nil:
		return err
	case l.policy.Mode != mode && (mode != metadata.WriteMirror || l.policy.Mode != metadata.WriteForward):
		return ModeError(l.policy.Mode)
	case b != nil && len(b.Payload) > maxPayloadBytes:
		return fmt.Errorf("%w: %d bytes, of at most %d", ErrTooLarge, len(b.Payload), maxPayloadBytes)
	case b != nil && len(b.Producer.Name) > record.MaxProducerName:
		return fmt.Errorf("%w: a producer's name of %d bytes, of at most %d", ErrTooLarge, len(b.Producer.Name), record.MaxProducerName)
	case b != nil && l.policy.EncryptedOnly && b.Format == record.Kafka && b.Marker == 0:
		return fmt.Errorf("%w: the topic takes only messages that a Pulsar producer has encrypted", record.ErrInvalid)
	case b != nil && b.Count < 1:
		return fmt.Errorf("%w: a batch of %d offsets", ErrOutOfRange, b.Count)
	}
	return l.room()
}

// serving says why the log takes no more writes, if it does not.
func (l *Log) serving() error {
	if l.ctx.Err() != nil {
		return l.closedError()
	}
	return l.refusal
}

// room says why a write could go nowhere now, if it could not.
func (l *Log) room() error {
	switch {
	case l.queued >= maxQueuedBytes || len(l.queue) >= maxQueuedEntries:
		return ErrBusy
	case l.open == nil:
		_, err := l.env.Ledgers.Place(l.quorum(), 0, l.need())
		return err
	}
	return nil
}

// ModeError is the ErrWriteMode of a write that a mode does not take.
func ModeError(mode metadata.WriteMode) error {
	switch mode {
	case metadata.WriteLocal:
		return fmt.Errorf("%w: it is written here, and copies no other", ErrWriteMode)
	case metadata.WriteTerminated:
		return ErrTerminated
	case metadata.WriteForward:
		return fmt.Errorf("%w: it is being migrated, and its writes go to the Kafka cluster that is its source. "+
			"That can take neither Pulsar's messages nor transactions that are run here; send them once the topic is promoted", ErrWriteMode)
	case metadata.WriteFenced:
		return fmt.Errorf("%w: it is fenced, as after the rollback of its migration; write to the source", ErrWriteMode)
	default:
		return fmt.Errorf("%w: it is %q", ErrWriteMode, mode)
	}
}

// Mode is the write mode that the log has been given.
func (l *Log) Mode() metadata.WriteMode {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.policy.Mode
}

func (l *Log) accept(b record.Batch, done func(Appended, error)) {
	l.producers.accept(&b.Header)
	l.admitted.accept(&b.Header)
	e := l.waitingEntry(len(b.Payload) + len(b.Producer.Name))
	if b.Format == record.Pulsar || b.Format == record.Thinned {
		b.Epoch = l.cfg.Epoch
	}
	record.Stamp(b.Format, e.add(b), b.Base, l.cfg.Epoch)
	result := Appended{Base: b.Base}
	if ms, ok := b.LogTime(); ok {
		result.LogTime = ms
	}
	e.waiters = append(e.waiters, waiter{done, result})
	l.next = b.End()
	l.queued += len(b.Payload)
	l.meter.count(&l.meter.written, len(b.Payload))
	l.pump()
}

// waitingEntry returns an entry at the queue's end that is not sent yet and has room.
func (l *Log) waitingEntry(room int) *entry {
	if n := len(l.queue); n > l.inFlight() {
		if e := l.queue[n-1]; e.size+room <= packBytes && len(e.waiters) < packBatches {
			return e
		}
	}
	e := newEntry(l.next, room)
	l.queue = append(l.queue, e)
	return e
}

// await has w answered as soon as an accepted offset is confirmed.
func (l *Log) await(offset id.Offset, w waiter) (finished, error) {
	if offset < l.end {
		return finished{w}, nil
	}
	for _, e := range l.queue {
		if offset < e.end && len(e.waiters) < maxWaiters {
			e.waiters = append(e.waiters, w)
			return nil, nil
		}
	}
	// ErrBusy would say that the batch is not stored, and its original may yet be.
	return nil, ErrOutcomeUnknown
}
