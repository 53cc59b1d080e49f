// Package export keeps topics as Iceberg tables of Parquet files.
//
// An export is a record in etcd. It runs on the gateway that owns its slot, in rounds: a
// round reads what the topic has gained, writes files, and commits. Between rounds the
// records wait in the log, held by a subscription, so an export keeps nothing in memory.
// Every gateway answers for every export, from the record.
//
// Invariants:
//  1. The one commit point is a write of the record, which names the versions of the table and
//     of its set-aside table together with the offsets that they reach.
//  2. That write lands only from the slot's owner, in the record's current run. A run ends at its first
//     failure, and only when the next has begun is anything that it wrote deleted.
//  3. A record is set aside only for what it is. Whatever may pass only delays.
//  4. The hold never passes what is committed, and an offset that is gone all the same is counted.
//  5. Memory and open files are bounded for the node: only so many rounds run at a time.
package export

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"sluice/gateway"
	"sluice/gateway/catalog"
	"sluice/gateway/client"
	"sluice/gateway/slot"
	"sluice/internal/id"
	"sluice/metadata"
	"sluice/offload/store"
)

// HoldName is that of the subscription by which an export keeps records in its topic.
const HoldName = "sluice-export"

const (
	// maxWorkers bounds the rounds of a node, of which there is one for every two cores.
	maxWorkers = 4
	// forgetPause is between attempts to delete the record of a deleted topic.
	forgetPause = 5 * time.Second
)

// Refusals: after one of these, nothing was changed.
var (
	ErrNotFound = errors.New("the topic is not exported")
	ErrInvalid  = errors.New("cannot export")
)

// ErrUnavailable says that an export has not done what was asked yet, and still may.
var ErrUnavailable = errors.New("the export is not there yet")

// Config is what a Service is made from.
type Config struct {
	Store   *metadata.Store
	Gateway *gateway.Gateway
	Client  *client.Client
	// URL is the store in which tables are by default. If it is empty, each must be given one.
	URL string
	// UploadGrace is how late an abandoned upload may still reach a store. Zero is five minutes.
	UploadGrace time.Duration
	// Keep is how long a snapshot, and what it names, outlasts the next one. Zero is an hour.
	Keep time.Duration
	// OpenStore is store.Open, unless a test has another.
	OpenStore func(url string) (store.Store, error)

	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Service runs the exports of one gateway's slots, and answers for all.
type Service struct {
	cfg     Config
	shelf   *metadata.Shelf[state]
	stores  stores
	metrics metrics
	turns   chan struct{} // has a place for each round

	review chan struct{} // asks for the runners to be matched with the records
	stop   context.CancelFunc
	tasks  sync.WaitGroup

	mu      sync.Mutex
	changed chan struct{}      // by mu; closed, and replaced, when a record changes
	runners map[string]*runner // by mu; by the record's key
}

// Open starts a service, which must be closed before its gateway.
func Open(ctx context.Context, cfg Config) (_ *Service, err error) {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.UploadGrace, cfg.Keep = cmp.Or(cfg.UploadGrace, 5*time.Minute), cmp.Or(cfg.Keep, time.Hour)
	if cfg.OpenStore == nil {
		cfg.OpenStore = store.Open
	}
	s := &Service{
		cfg: cfg, stores: stores{open: cfg.OpenStore, byURL: map[string]*sharedStore{}},
		turns:  make(chan struct{}, min(max(runtime.GOMAXPROCS(0)/2, 1), maxWorkers)),
		review: make(chan struct{}, 1), changed: make(chan struct{}), runners: map[string]*runner{},
	}
	if s.shelf, err = metadata.OpenShelf(ctx, cfg.Store, metadata.ExportShelf, s.recordsChanged); err != nil {
		return nil, err
	}
	s.metrics = newMetrics(cfg.Metrics, s)
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	unsubscribe := cfg.Gateway.Catalog().Subscribe(func(before, after *catalog.Topic) {
		if before != nil && (after == nil || after.ID != before.ID) {
			wake(s.review)
		}
	})
	s.stop = func() { unsubscribe(); stop() }
	s.tasks.Go(func() { s.follow(running) })
	return s, nil
}

// Close stops the exports that run here. Their next owners go on from their last commits.
func (s *Service) Close() {
	s.stop()
	s.tasks.Wait()
	s.shelf.Close()
}

// recordsChanged passes over the changes that runners make, which are nearly all.
func (s *Service) recordsChanged(removed, added []metadata.Item[state]) {
	s.mu.Lock()
	close(s.changed)
	s.changed = make(chan struct{})
	s.mu.Unlock()
	if len(removed) != 1 || len(added) != 1 || removed[0].Key != added[0].Key || removed[0].Value.Asked != added[0].Value.Asked {
		wake(s.review)
	}
}

func (s *Service) follow(ctx context.Context) {
	for {
		moved := s.cfg.Gateway.Slots().Changed()
		var again <-chan time.Time
		if !s.match(ctx) {
			again = time.After(forgetPause)
		}
		select {
		case <-moved:
		case <-s.review:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

// match gives each export of this gateway's slots a runner, and reports whether nothing is left to do.
func (s *Service) match(ctx context.Context) (complete bool) {
	g := s.cfg.Gateway
	wanted := map[string]bool{}
	var strays []id.Topic
	for _, item := range s.shelf.List("") {
		e := &item.Value
		claim, err := g.Slots().Claim(s.slotOf(e.Name))
		if err != nil || e.check() != nil {
			continue
		}
		if g.Catalog().ByID(e.Topic) == nil {
			strays = append(strays, e.Topic)
		} else if e.Enabled || e.Held {
			wanted[item.Key] = true
			s.ensure(ctx, claim, e)
		}
	}
	s.mu.Lock()
	for key, r := range s.runners {
		if !wanted[key] {
			r.cancel()
			delete(s.runners, key)
		}
	}
	s.mu.Unlock()
	for _, topic := range strays {
		if s.forget(ctx, topic) != nil {
			return false
		}
	}
	return true
}

func (s *Service) slotOf(name metadata.TopicName) id.Slot {
	return s.cfg.Gateway.Slots().OfKey(name.Namespace, HoldName+"/"+name.Name)
}

// ensure replaces a runner that was started for something else, and wakes one that was asked for more.
func (s *Service) ensure(ctx context.Context, claim *slot.Claim, e *state) {
	s.mu.Lock()
	defer s.mu.Unlock()
	duty := duty{claim, e.Topic, e.UUID, e.Enabled}
	old := s.runners[keyOf(e.Topic)]
	if old != nil && old.duty == duty {
		if old.woken != e.Asked {
			old.woken = e.Asked
			wake(old.wake)
		}
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	r := &runner{Service: s, duty: duty, cancel: cancel, woken: e.Asked, wake: make(chan struct{}, 1), done: make(chan struct{})}
	s.runners[keyOf(e.Topic)] = r
	if old != nil {
		old.cancel()
	}
	s.tasks.Go(func() {
		defer close(r.done)
		defer context.AfterFunc(claim.Context(), cancel)()
		if old != nil {
			<-old.done
		}
		r.run(ctx)
	})
}

// forget deletes the record of a topic that is not in the catalog, unless that only lags. Its table stays.
func (s *Service) forget(ctx context.Context, topic id.Topic) error {
	topics := s.cfg.Gateway.Catalog()
	if err := topics.Sync(ctx); err != nil {
		return err
	}
	if topics.ByID(topic) != nil {
		wake(s.review)
		return nil
	}
	var last *state
	err := s.shelf.Edit(ctx, keyOf(topic), func(e *state) (*state, error) {
		last = e
		return nil, nil //nolint:nilnil // which deletes it
	})
	if err == nil && last != nil {
		s.tasks.Go(func() { s.leave(ctx, last) })
	}
	return err
}

func wake(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
