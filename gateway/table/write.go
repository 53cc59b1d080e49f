package table

import (
	"context"
	"fmt"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/internal/id"
)

// Change is one step of a write.
type Change struct {
	op    op
	key   Key
	value []byte
}

// Put sets a key. The table keeps value, which must not change afterwards.
func Put(key Key, value []byte) Change { return Change{op: opPut, key: key, value: value} }

// Delete removes a key, if it is there.
func Delete(key Key) Change { return Change{op: opDelete, key: key} }

// DeletePrefix removes the keys that begin with prefix, including those of
// earlier writes that are still in flight.
func DeletePrefix(prefix Key) Change { return Change{op: opDeletePrefix, key: prefix} }

// Move gives a key's value to another key, if it is there when the write takes its turn.
func Move(from, to Key) Change { return Change{op: opMove, key: from, value: []byte(to)} }

// Write is a write that the log has taken.
type Write struct {
	payload payload
	cost    int
	growth  int

	// These are guarded by the table's mu until done is closed.
	confirmed bool
	offset    id.Offset
	err       error
	done      chan struct{}
}

// Wait returns nil once the write is durable and visible. Every error is a
// [managedlog.ErrOutcomeUnknown]: the write may have landed, or may yet.
func (w *Write) Wait(ctx context.Context) error {
	select {
	case <-w.done:
		return w.err
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", managedlog.ErrOutcomeUnknown, ctx.Err())
	}
}

// Submit starts an atomic write. It neither blocks nor calls back, so a caller
// may hold a lock to fix the order of its writes. The table keeps changes. An
// error means that nothing was stored.
func (t *Table) Submit(changes ...Change) (*Write, error) {
	return t.append(payload{kind: kindWrite, changes: changes})
}

// Write is Submit and then Wait.
func (t *Table) Write(ctx context.Context, changes ...Change) error {
	w, err := t.Submit(changes...)
	if err != nil {
		return err
	}
	return w.Wait(ctx)
}

func (t *Table) append(p payload) (*Write, error) {
	batch := record.Batch{
		Header:  record.Header{Format: record.Table, Count: 1, MaxTimestamp: -1},
		Payload: p.encode(),
	}
	w := &Write{payload: p, cost: len(batch.Payload) + overhead, done: make(chan struct{})}
	if err := t.checkShare(w); err != nil {
		return nil, err
	}

	t.order.Lock()
	defer t.order.Unlock()
	if err := t.admit(w); err != nil {
		return nil, err
	}
	err := t.log.Append(batch, func(a managedlog.Appended, err error) { t.settle(w, a.Base, err) })
	if err != nil {
		t.withdraw(w)
		return nil, err
	}
	return w, nil
}

// admit queues w if the limits allow it. They do not apply to a snapshot, which
// has one batch in flight at a time and is what keeps the log short.
func (t *Table) admit(w *Write) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err != nil {
		return t.err
	}
	if w.payload.kind == kindWrite {
		w.growth = t.state.growth(w.payload.changes)
		switch {
		case w.cost > t.limits.write:
			return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, w.cost, t.limits.write)
		case w.growth > 0 && t.state.size+t.reserved+w.growth > t.limits.size:
			return fmt.Errorf("%w: it holds %d bytes, and the limit is %d", ErrFull, t.state.size, t.limits.size)
		case t.inFlight+w.cost > t.limits.inFlight:
			return ErrBusy
		}
	}
	t.pending = append(t.pending, w)
	t.inFlight += w.cost
	t.reserved += w.growth
	return nil
}

// withdraw takes back the newest write, which the log refused.
func (t *Table) withdraw(w *Write) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err != nil {
		return
	}
	last := len(t.pending) - 1
	t.pending[last] = nil
	t.pending = t.pending[:last]
	t.inFlight -= w.cost
	t.reserved -= w.growth
}

// settle takes the log's answer for w. Answers overtake one another, so w is
// applied only when all before it have been.
func (t *Table) settle(w *Write, offset id.Offset, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.fail(err)
	}
	if t.err != nil {
		return
	}
	w.confirmed, w.offset = true, offset
	for len(t.pending) > 0 && t.pending[0].confirmed {
		next := t.pending[0]
		t.pending[0] = nil
		t.pending = t.pending[1:]
		t.inFlight -= next.cost
		t.reserved -= next.growth
		t.applied = next.offset + 1
		if next.payload.kind == kindWrite {
			t.state.apply(next.payload.changes)
			t.count(next.offset, next.cost)
		}
		close(next.done)
	}
	t.snapshotIfDue()
}

// fail ends the pending writes with unknown, and refuses all later ones.
func (t *Table) fail(unknown error) {
	t.err = managedlog.ErrClosed
	for _, w := range t.pending {
		w.err = unknown
		close(w.done)
	}
	t.pending = nil
}
