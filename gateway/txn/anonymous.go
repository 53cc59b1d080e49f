package txn

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"sluice/gateway/record"
	"sluice/gateway/table"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	// Lanes is how many coordinators anonymous transactions are spread over. It never changes.
	Lanes = 16
	// MaxAnonymousTimeout is the longest that an anonymous transaction may stay open.
	MaxAnonymousTimeout = 24 * time.Hour
)

// LaneTopic is the name whose partitions' slots are those of the lanes. No such topic is stored.
func LaneTopic() metadata.TopicName {
	return metadata.TopicName{Namespace: metadata.Namespace{Tenant: "pulsar", Name: "system"}, Name: "transaction_coordinator_assign"}
}

func (c *Coordinator) slotOfLane(lane uint64) id.Slot {
	return c.gateway.Slots().OfPartition(LaneTopic(), int32(lane%Lanes))
}

// Anonymous is the id of the transaction that has a serial number in a lane.
func Anonymous(lane, serial uint64) id.Txn {
	return id.Txn(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, lane), serial))
}

func laneOf(txn id.Txn) uint64 { return binary.BigEndian.Uint64(txn[:]) }

func anonymousKey(txn id.Txn) table.Key {
	return table.Transactions.With(anonymousPart, string(txn[:]))
}

// Begin opens an anonymous transaction in a lane that is coordinated here, and returns its serial number.
func (c *Coordinator) Begin(ctx context.Context, lane uint64, timeout time.Duration) (serial uint64, err error) {
	if lane >= Lanes {
		return 0, fmt.Errorf("%w: there are %d coordinators, and no number %d", ErrInvalid, Lanes, lane)
	}
	if err := checkTimeout(timeout, MaxAnonymousTimeout); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	unique, err := c.gateway.NewProducerID(ctx) // never 0, and never issued twice
	if err != nil {
		return 0, err
	}
	txn := Anonymous(lane, uint64(unique))
	slot, key := c.locate(Ref{Txn: txn})
	return uint64(unique), c.run(ctx, slot, key, func(s *shard, _ *entry, _ id.Producer) (*table.Write, error) {
		open := state{Phase: Open, Txn: txn, Timeout: timeout.Milliseconds(), Began: time.Now().UnixMilli(), Producer: nobody(), Last: nobody()}
		return s.store(&entry{key: key}, open, nil)
	})
}

// Decide stores the outcome of an anonymous transaction that is coordinated here, and
// waits for its participants to have it. After ErrConcurrent the outcome stands too.
func (c *Coordinator) Decide(ctx context.Context, txn id.Txn, outcome record.Outcome) error {
	var wait func(context.Context) error
	err := c.run(ctx, c.slotOfLane(laneOf(txn)), anonymousKey(txn), func(s *shard, e *entry, _ id.Producer) (w *table.Write, err error) {
		if e == nil {
			return nil, ErrNotFound
		}
		next, err := e.decided(outcome)
		if err == nil {
			w, err = s.store(e, next, nil)
		}
		wait = s.waiter(e)
		return w, err
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	return wait(ctx)
}
