package txn

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"sluice/gateway"
	"sluice/gateway/client"
	"sluice/gateway/managedlog"
	"sluice/gateway/table"
	"sluice/internal/budget"
	"sluice/internal/id"
)

const (
	// MaxTimeout is the longest that a transaction may stay open.
	MaxTimeout = 15 * time.Minute
	// NameExpiry is how long a transactional id is remembered after its last use.
	NameExpiry = 7 * 24 * time.Hour

	// storageTimeout bounds a request's waits, for its table and for the transaction before it.
	storageTimeout = 5 * time.Second
	// tendPause paces the rounds that load the tables of newly won slots.
	tendPause = 250 * time.Millisecond
)

// Config is what a Coordinator is made from.
type Config struct {
	Gateway *gateway.Gateway
	Peers   *client.Client
	// Logger and Metrics may be nil.
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Coordinator serves the transactions that hash to a gateway's slots, and tells
// that gateway's participants of all outcomes. It is safe for concurrent use.
//
// Beside this package's errors, its methods pass on those of the gateway's slots,
// tables and logs, and the client's ErrUnavailable. Every call may be repeated.
type Coordinator struct {
	gateway *gateway.Gateway
	peers   *client.Client
	logger  *slog.Logger
	metrics *metrics
	gate    gate
	bytes   budget.Shares // of all shards
	wake    chan struct{} // asks tend for a round

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex // guards shards, and orders additions to running before Close
	shards map[*table.Table]*shard
	// lastLoss is when a shard last closed. See coordinatedSince.
	lastLoss atomic.Pointer[time.Time]
}

// New starts a coordinator. It must be closed before its gateway and its peers.
func New(cfg Config) *Coordinator {
	c := &Coordinator{
		gateway: cfg.Gateway, peers: cfg.Peers, logger: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), metrics: newMetrics(cfg.Metrics),
		gate: gate{joining: map[Participant][]*ticket{}}, wake: make(chan struct{}, 1), shards: map[*table.Table]*shard{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.lastLoss.Store(new(time.Time))
	c.running.Go(c.tend)
	return c
}

// Close leaves what is unfinished to the slots' next owners.
func (c *Coordinator) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.running.Wait()
}

// shardOf returns a slot's shard, loaded.
func (c *Coordinator) shardOf(ctx context.Context, slot id.Slot) (*shard, error) {
	t, err := c.gateway.Table(ctx, slot)
	if err != nil {
		return nil, err
	}
	return c.shardOn(t)
}

func (c *Coordinator) shardOn(t *table.Table) (*shard, error) {
	c.mu.Lock()
	s := c.shards[t]
	if s == nil && c.ctx.Err() == nil {
		s = newShard(c, t)
		c.shards[t] = s
		c.running.Go(func() { c.retire(s) })
	}
	c.mu.Unlock()
	if s == nil {
		return nil, managedlog.ErrClosed
	}
	return s, s.load()
}

// retire closes a shard when its table closes.
func (c *Coordinator) retire(s *shard) {
	select {
	case <-s.table.Done():
	case <-c.ctx.Done():
	}
	c.lastLoss.Store(new(time.Now()))
	s.close()
	c.mu.Lock()
	delete(c.shards, s.table)
	c.mu.Unlock()
	c.nudge() // the slot may still be ours, with a table to load again
}

func (c *Coordinator) nudge() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// tend loads the transactions of newly won slots, which must end whether or not
// their clients come back.
func (c *Coordinator) tend() {
	for {
		changed := c.gateway.Slots().Changed()
		if _, err := c.allShards(c.ctx); err != nil && !errors.Is(err, errUnreadable) {
			c.logger.Debug("will try again to load transactions", "error", err)
			c.nudge()
		}
		select {
		case <-time.After(tendPause):
		case <-c.ctx.Done():
			return
		}
		select {
		case <-changed:
		case <-c.wake:
		case <-c.ctx.Done():
			return
		}
	}
}

// allShards loads every shard that has a transaction, as far as it can. One table
// that cannot be loaded holds up no other.
func (c *Coordinator) allShards(ctx context.Context) (shards []*shard, err error) {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	var mu sync.Mutex // guards shards
	err = c.gateway.EachTable(ctx, func(t *table.Table) error {
		for range t.Scan(table.Transactions) {
			s, err := c.shardOn(t)
			if err == nil {
				mu.Lock()
				shards = append(shards, s)
				mu.Unlock()
			}
			return err
		}
		return nil
	})
	return shards, err
}
