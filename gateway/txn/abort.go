package txn

import (
	"context"
	"crypto/rand"
	"encoding/binary"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/gateway/table"
	"sluice/internal/id"
)

// namedBit is set in the first four bytes of a named transaction's id, which are otherwise its slot.
const namedBit = 1 << 31

func newNamedID(slot id.Slot) (txn id.Txn) {
	binary.BigEndian.PutUint32(txn[:], namedBit|uint32(slot))
	_, _ = rand.Read(txn[4:]) // never fails
	return txn
}

func (c *Coordinator) slotOf(txn id.Txn) id.Slot {
	if first := binary.BigEndian.Uint32(txn[:]); first&namedBit != 0 {
		return id.Slot(first &^ namedBit % uint32(c.gateway.Slots().Count()))
	}
	return c.slotOfLane(laneOf(txn))
}

// Abort is an operator's end to a transaction that is open in a log. It is aborted
// everywhere, as if it had timed out, unless it is already committed: that is ErrState.
// If its coordinator does not know it, as after a restore, only this log is told.
func (c *Coordinator) Abort(ctx context.Context, log *managedlog.Log, txn id.Txn) error {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	marker, err := forward(ctx, c, c.slotOf(txn), methodAbort, txn, c.abort)
	if err != nil {
		return err
	}
	return log.EndTxn(ctx, marker)
}

func (c *Coordinator) abort(ctx context.Context, txn id.Txn) (marker record.Marker, err error) {
	err = c.run(ctx, c.slotOf(txn), "", func(s *shard, _ *entry, spare id.Producer) (*table.Write, error) {
		marker = record.Marker{Txn: txn, Outcome: record.Abort, CoordinatorEpoch: s.table.Epoch()}
		for _, e := range s.entries {
			if e.Txn != txn || e.Phase == Empty {
				continue
			}
			next, err := e.forsaken(spare)
			if err != nil {
				return nil, err
			}
			marker.ProducerEpoch = next.MarkerEpoch
			return s.store(e, next, nil)
		}
		return nil, nil
	})
	return marker, err
}
