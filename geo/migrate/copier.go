package migrate

import (
	"context"
	"encoding/binary"
	"fmt"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
)

// copier decides what of a source's answers goes into a log. It does no I/O once it has resumed.
type copier struct {
	// end is the log's, with what it has accepted, and from is the next offset to ask for.
	// from is the greater only before the first batch, if the source begins above zero.
	end, from id.Offset
	// last is the batch that ends at end, if one does.
	last    record.Header
	lastSum uint32
	// checked is the leader that was seen to have that batch. A new one may have lost it.
	checked *source.Leader
	txns    map[id.Producer]managedlog.OpenTxn
	// unmarked is the source's end, if that has just been stable with a transaction open here.
	unmarked id.Offset
}

func (c *copier) resume(ctx context.Context, out *managedlog.Log) error {
	if err := out.Ready(ctx); err != nil {
		return err
	}
	if err := out.Flush(ctx); err != nil {
		return err
	}
	start, end := out.Bounds()
	*c = copier{end: end, from: end, txns: map[id.Producer]managedlog.OpenTxn{}}
	for _, open := range out.OpenTxns() {
		c.txns[open.Producer.ID] = open
	}
	if start == end {
		return nil
	}
	tail, err := out.Read(ctx, end-1, 1)
	defer tail.Release()
	if err == nil && len(tail.List) > 0 && tail.List[0].Format == record.Kafka {
		c.last, c.lastSum = tail.List[0].Header, record.KafkaChecksum(tail.List[0].Payload)
	}
	return err
}

// unchecked reports whether a leader must first show that it has the last batch.
func (c *copier) unchecked(leader source.Leader) bool {
	return c.last.Count > 0 && (c.checked == nil || *c.checked != leader)
}

// offset is where to fetch from.
func (c *copier) offset(leader source.Leader) id.Offset {
	if c.unchecked(leader) {
		return c.end - 1
	}
	return c.from
}

// check holds a leader's first batch from offset against the last that was copied.
// Compaction, on either side, may have thinned that or taken it.
func (c *copier) check(first record.Batch, compacted bool) error {
	sameRange := first.Base == c.last.Base && first.Count == c.last.Count
	switch {
	case sameRange && record.KafkaChecksum(first.Payload) == c.lastSum:
		return nil
	case !compacted, first.Base < c.end && first.End() > c.end:
	case !sameRange || !first.Producer.Idempotent || !c.last.Producer.Idempotent || first.Producer == c.last.Producer:
		return nil
	}
	return fmt.Errorf("the source has truncated its log: it has other records at offset %d than were copied", c.end-1)
}

// prepare readies the next batch for the log.
func (c *copier) prepare(b *record.Batch) error {
	if b.Base < c.end {
		return fmt.Errorf("the source has truncated its log: it has a batch from offset %d to %d, and the copy ends within it", b.Base, b.End()-1)
	}
	open, inTxn := c.txns[b.Producer.ID]
	switch control := record.IsControl(b.Payload); {
	case !b.Producer.Idempotent && b.Marker != 0: // it ends nothing, and is still no record
		b.Txn, b.TxnStart = copiedTxn(0, b.Base), b.Base
	case !b.Producer.Idempotent:
	case inTxn && b.Marker == 0 && (control || !record.IsTransactional(b.Payload)):
		return lostMarker(open.First)
	case control && b.Marker == 0: // compaction has emptied it
		b.Producer = record.Producer{}
	case !inTxn && record.KafkaRecords(b.Payload) == 0: // likewise, so it need not wait for a marker
	case record.IsTransactional(b.Payload):
		if !inTxn {
			open = managedlog.OpenTxn{ID: copiedTxn(b.Producer.ID, b.Base), First: b.Base}
		}
		if b.Txn = open.ID; b.Marker != 0 {
			b.TxnStart = open.First
		}
	}
	return nil
}

// advance notes that the log has accepted a prepared batch.
func (c *copier) advance(b *record.Batch) {
	switch _, open := c.txns[b.Producer.ID]; {
	case !b.Producer.Idempotent:
	case b.Marker != 0:
		delete(c.txns, b.Producer.ID)
	case b.Txn != (id.Txn{}) && !open:
		c.txns[b.Producer.ID] = managedlog.OpenTxn{ID: b.Txn, First: b.Base}
	}
	c.end, c.from, c.last, c.lastSum = b.End(), b.End(), b.Header, record.KafkaChecksum(b.Payload)
}

// checkMarked fails if the copy has all that the source has, and a transaction is open only
// here. A broker reads its two ends one after the other, so it must say so twice.
func (c *copier) checkMarked(got *source.Fetched) error {
	seen := c.unmarked
	if c.unmarked = 0; len(c.txns) == 0 || c.end != got.End || got.Stable != got.End || got.Start == got.End {
		return nil
	}
	if c.unmarked = got.End; seen != got.End {
		return nil
	}
	first := got.End
	for _, open := range c.txns {
		first = min(first, open.First)
	}
	return lostMarker(first)
}

func lostMarker(first id.Offset) error {
	return fmt.Errorf("the source's compaction has removed the marker of the transaction at offset %d before it was copied", first)
}

// copiedTxn names a transaction by its producer and where it began in a partition. No
// coordinator here makes an id that begins with a byte of ones.
func copiedTxn(producer id.Producer, first id.Offset) (txn id.Txn) {
	binary.BigEndian.PutUint64(txn[:], uint64(producer)|0xff<<56)
	binary.BigEndian.PutUint64(txn[8:], uint64(first))
	return txn
}
