package managedlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/gateway/record"
	"sluice/internal/id"
)

const (
	// maxOpenTxns bounds the transactions that are open in one log.
	maxOpenTxns = 1 << 14
	// A ledger is rolled once it has rollAborts aborted transactions, since each
	// checkpoint lists them all.
	rollAborts = 1 << 13
	// MaxAborts is the most that a rewrite may put in one ledger.
	MaxAborts = 1 << 16
)

// Refusals of a transaction's batch, or of a plain one in its midst.
var (
	ErrTxnNotOpen = errors.New("the transaction is not open in this partition")
	ErrTxnOpen    = errors.New("the producer has a transaction open in this partition")
)

// OpenTxn is a transaction that has a batch in a log, and no marker.
type OpenTxn struct {
	ID    id.Txn
	First id.Offset
	// Producer is idempotent if the transaction is a Kafka producer's. It has no sequence.
	Producer record.Producer
}

func opening(h *record.Header) OpenTxn {
	return OpenTxn{ID: h.Txn, First: h.Base, Producer: identity(h.Producer)}
}

func identity(p record.Producer) record.Producer {
	if !p.Idempotent {
		return record.Producer{}
	}
	return record.Producer{Idempotent: true, ID: p.ID, Epoch: p.Epoch}
}

// abort is where an aborted transaction began, and where its marker is.
type abort struct{ first, marker id.Offset }

// outcomes is what a ledger's confirmed entries say of transactions.
type outcomes struct {
	// open is those with no marker yet, of earlier ledgers too, in order of their first offsets.
	open []OpenTxn
	// aborted is those whose marker is in this ledger.
	aborted map[id.Txn]abort
}

func (o *outcomes) find(txn id.Txn) int {
	for i := len(o.open) - 1; i >= 0; i-- { // a batch is most often of a young one
		if o.open[i].ID == txn {
			return i
		}
	}
	return -1
}

func (o *outcomes) add(h *record.Header) {
	if h.Txn == (id.Txn{}) {
		return
	}
	switch i := o.find(h.Txn); {
	case h.Marker == 0 && i < 0:
		o.open = append(o.open, opening(h))
	case h.Marker != 0 && i >= 0:
		o.open = slices.Delete(o.open, i, i+1)
	}
	if h.Marker == record.Abort {
		o.noteAbort(h)
	}
}

func (o *outcomes) noteAbort(marker *record.Header) {
	if o.aborted == nil {
		o.aborted = map[id.Txn]abort{}
	}
	o.aborted[marker.Txn] = abort{first: marker.TxnStart, marker: marker.Base}
}

// admitted is the transactions whose batches a log takes: those that are open as
// of the last batch accepted, and those that were admitted and have none yet.
type admitted struct {
	byID       map[id.Txn]OpenTxn // First is negative until there is a batch
	byProducer map[id.Producer]id.Txn
}

func (a *admitted) put(t OpenTxn) {
	if a.byID == nil {
		a.byID, a.byProducer = map[id.Txn]OpenTxn{}, map[id.Producer]id.Txn{}
	}
	if a.byID[t.ID] = t; t.Producer.Idempotent {
		a.byProducer[t.Producer.ID] = t.ID
	}
}

func (a *admitted) remove(txn id.Txn) {
	if p := a.byID[txn].Producer; p.Idempotent && a.byProducer[p.ID] == txn {
		delete(a.byProducer, p.ID)
	}
	delete(a.byID, txn)
}

func (a *admitted) of(p record.Producer) (t OpenTxn, ok bool) {
	txn, ok := a.byProducer[p.ID]
	return a.byID[txn], ok && p.Idempotent
}

// check says why a batch may not come next.
func (a *admitted) check(h *record.Header) error {
	if h.Txn == (id.Txn{}) {
		if t, ok := a.of(h.Producer); ok && t.First >= 0 {
			return fmt.Errorf("%w, and sent a batch outside it", ErrTxnOpen)
		}
		return nil
	}
	if t, ok := a.byID[h.Txn]; !ok || t.Producer != identity(h.Producer) || h.Marker != 0 {
		return ErrTxnNotOpen
	}
	return nil
}

func (a *admitted) accept(h *record.Header) {
	switch t, ok := a.byID[h.Txn]; {
	case h.Txn == (id.Txn{}):
	case h.Marker != 0:
		a.remove(h.Txn)
	case !ok || t.First < 0:
		a.put(opening(h))
	}
}

// Admit lets a transaction's batches be appended until EndTxn is called for it, or
// the log closes. The caller must know that the former will happen, and has not yet.
func (l *Log) Admit(txn id.Txn, producer record.Producer) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, ok := l.admitted.byID[txn]; ok {
		return nil
	}
	switch earlier, ok := l.admitted.of(producer); {
	case l.ctx.Err() != nil:
		return l.closedError()
	case ok && earlier.First >= 0: // a Kafka consumer would take one marker for both
		return fmt.Errorf("%w: an earlier transaction of producer %d has no marker yet", ErrBusy, producer.ID)
	case ok:
		l.admitted.remove(earlier.ID)
	case len(l.admitted.byID) >= maxOpenTxns:
		return fmt.Errorf("%w: %d transactions are open in the partition", ErrBusy, maxOpenTxns)
	}
	l.admitted.put(OpenTxn{ID: txn, First: -1, Producer: identity(producer)})
	return nil
}

// Admits reports whether a transaction is admitted.
func (l *Log) Admits(txn id.Txn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, ok := l.admitted.byID[txn]
	return ok
}

// TxnOf returns the transaction that is admitted for a Kafka producer, at its epoch.
func (l *Log) TxnOf(producer record.Producer) (id.Txn, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t, ok := l.admitted.of(producer)
	return t.ID, ok && t.Producer.Epoch == producer.Epoch
}

// EndTxn returns once a transaction is durably not open. It appends the marker
// only if it was, and does so whatever the write mode or restriction.
func (l *Log) EndTxn(ctx context.Context, m record.Marker) error {
	result := make(chan error, 1)
	l.mu.Lock()
	t, ok := l.admitted.byID[m.Txn]
	if !ok || t.First < 0 {
		l.admitted.remove(m.Txn)
		l.mu.Unlock()
		// Its marker may be in flight, or a later owner may have its batches.
		return cmp.Or(l.Flush(ctx), l.Confirm(ctx))
	}
	err := cmp.Or(l.serving(), l.room())
	if err == nil {
		b := m.Batch(t.Producer, t.First, time.Now().UnixMilli())
		b.Base = l.next
		l.accept(b, func(_ Appended, err error) { result <- err })
	}
	l.mu.Unlock()
	return outcome(ctx, result, err)
}

// OpenTxns lists the transactions that hold back the stable offset, oldest first.
func (l *Log) OpenTxns() []OpenTxn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.txns.open)
}

// Stable returns the last stable offset: every transaction with a batch before it has ended.
func (l *Log) Stable() id.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stable()
}

func (l *Log) stable() id.Offset {
	if open := l.txns.open; len(open) > 0 {
		return max(open[0].First, l.meta.Start)
	}
	return l.end
}
