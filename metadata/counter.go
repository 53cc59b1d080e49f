package metadata

import (
	"context"
	"fmt"
	"math"

	"sluice/internal/id"
)

const (
	idBlock = 1024
	// assignedNodeBase keeps assigned node ids clear of those that operators choose.
	assignedNodeBase = 1_000_000
)

// counter hands out the ids above floor and up to ceiling, from blocks reserved in etcd.
type counter struct {
	key                   string
	floor, ceiling, block uint64

	turn       chan struct{} // its one token owns what follows; unlike a mutex, the wait can end
	last, held uint64        // the last id handed out, and the last reserved
	seen       Revision      // of key when it held that
}

type counterRecord struct {
	Reserved uint64 `json:"reserved"`
}

func (s *Store) makeCounters() {
	newCounter := func(key string, floor, ceiling, block uint64) *counter {
		return &counter{key: key, floor: floor, ceiling: ceiling, block: block, turn: make(chan struct{}, 1)}
	}
	floor, ceiling := s.cluster.Generation.Base(), (s.cluster.Generation+1).Base()-1
	s.ledgers = newCounter(ledgerCounterKey, floor, ceiling, idBlock)
	s.producers = newCounter(producerCounterKey, floor+s.cluster.ID.FirstProducer(), ceiling, idBlock)
	s.nodes = newCounter(nodeCounterKey, assignedNodeBase, math.MaxInt32, 1)
}

// NewLedgerID returns an id that was never returned before.
func (s *Store) NewLedgerID(ctx context.Context) (id.Ledger, error) {
	n, err := s.ledgers.next(ctx, s)
	return id.Ledger(n), err
}

// NewProducerID returns an id that was never returned before.
func (s *Store) NewProducerID(ctx context.Context) (id.Producer, error) {
	n, err := s.producers.next(ctx, s)
	return id.Producer(n), err
}

// NewNodeID returns an id, above a million, for a gateway that was given none.
func (s *Store) NewNodeID(ctx context.Context) (id.Node, error) {
	n, err := s.nodes.next(ctx, s)
	return id.Node(n), err
}

func (c *counter) next(ctx context.Context, s *Store) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return 0, fmt.Errorf("reserve ids from %s: %w", c.key, context.Cause(ctx))
	}
	for c.last == c.held {
		if err := c.reserve(ctx, s); err != nil {
			return 0, fmt.Errorf("reserve ids from %s: %w", c.key, err)
		}
	}
	c.last++
	return c.last, nil
}

// reserve takes the next block or, if the counter has moved, learns where to.
// A block whose reply was lost looks like another node's, and goes unused.
func (c *counter) reserve(ctx context.Context, s *Store) error {
	from := max(c.held, c.floor)
	if from > c.ceiling-c.block {
		return fmt.Errorf("none is left above %d", from)
	}
	result, _, err := s.commit(ctx, Txn{
		If:   []Cond{s.sameCluster, {Key: c.key, Revision: c.seen}},
		Then: []Op{{Kind: OpPut, Key: c.key, Value: encode(counterRecord{from + c.block})}},
		Else: []Op{{Key: clusterKey}, {Key: c.key}},
	})
	switch {
	case err != nil:
		return err
	case result.Succeeded:
		c.last, c.held, c.seen = from, from+c.block, result.Revision
		return nil
	case s.replaced(result.Pairs[0]) || len(result.Pairs[1]) == 0:
		return ErrReplaced
	}
	stored, err := decode[counterRecord](result.Pairs[1][0])
	if err != nil {
		return err
	}
	from = max(from, stored.Reserved)
	c.last, c.held, c.seen = from, from, result.Pairs[1][0].Modified
	return nil
}
