// Package roster is a proxy's view of the gateways, and its only way to reach one.
//
// Invariants:
//  1. Only the peer address of a registered gateway is ever dialled.
//  2. A connection to a gateway is closed when that registration ends, which is
//     also how a gateway that hangs is left.
package roster

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"sluice/gateway/slot"
	"sluice/internal/id"
	"sluice/metadata"
)

// Config is what a Roster needs.
type Config struct {
	Store *metadata.Store
	// Open connects to the hop's service on a peer port.
	Open    func(ctx context.Context, addr string) (net.Conn, error)
	Logger  *slog.Logger
	Metrics prometheus.Registerer // may be nil
}

// Roster follows the gateways, the slots and the topics' names.
type Roster struct {
	cfg                Config
	ownership, catalog *metadata.View
	state              atomic.Pointer[State]
	connections        prometheus.Gauge
	failures           prometheus.Counter

	mu    sync.RWMutex
	names map[id.Topic]metadata.TopicName
	ids   map[metadata.TopicName]id.Topic
}

// State is the gateways and their slots at one moment. It is never modified.
type State struct {
	Gateways []*Gateway // in order of node
	owners   []*Gateway // by slot; nil where none is alive
	epochs   uint64     // their sum, which every move raises
	changed  chan struct{}
}

// Open loads the roster.
func Open(ctx context.Context, cfg Config) (_ *Roster, err error) {
	r := &Roster{cfg: cfg, names: map[id.Topic]metadata.TopicName{}, ids: map[metadata.TopicName]id.Topic{}}
	r.state.Store(&State{changed: make(chan struct{})})
	metrics := promauto.With(cfg.Metrics)
	r.connections = metrics.NewGauge(prometheus.GaugeOpts{Name: "sluice_proxy_gateway_connections", Help: "Open connections to gateways."})
	r.failures = metrics.NewCounter(prometheus.CounterOpts{
		Name: "sluice_proxy_gateway_failures_total", Help: "Connections to gateways that could not be made, or were refused.",
	})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "sluice_proxy_gateways", Help: "Registered gateways."},
		func() float64 { return float64(len(r.State().Gateways)) })

	if r.ownership, err = cfg.Store.WatchOwnership(ctx, r.applyOwnership); err != nil {
		return nil, err
	}
	if r.catalog, err = cfg.Store.WatchCatalog(ctx, r.applyCatalog); err != nil {
		r.ownership.Close()
		return nil, err
	}
	return r, nil
}

// Close stops following changes.
func (r *Roster) Close() {
	r.ownership.Close()
	r.catalog.Close()
}

func (r *Roster) applyOwnership(o metadata.Ownership) {
	old, next := r.State(), &State{owners: make([]*Gateway, len(o.Slots)), changed: make(chan struct{})}
	gone, live := map[metadata.Session]*Gateway{}, map[metadata.Session]*Gateway{}
	for _, g := range old.Gateways {
		gone[g.session] = g
	}
	for _, record := range o.Gateways {
		g := gone[record.Session]
		if delete(gone, record.Session); g == nil {
			g = newGateway(r, record)
		}
		live[record.Session], next.Gateways = g, append(next.Gateways, g)
	}
	for i, record := range o.Slots {
		next.owners[i], next.epochs = live[record.Session], next.epochs+uint64(record.Epoch)
	}
	r.state.Store(next)
	close(old.changed)
	for g := range maps.Values(gone) {
		g.deregister()
	}
}

func (r *Roster) applyCatalog(changes []metadata.CatalogChange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range changes {
		switch {
		case c.Topic != nil:
			delete(r.names, r.ids[c.Topic.Name])
			r.names[c.Topic.ID], r.ids[c.Topic.Name] = c.Topic.Name, c.Topic.ID
		case c.DeletedTopic != nil:
			delete(r.names, r.ids[*c.DeletedTopic])
			delete(r.ids, *c.DeletedTopic)
		}
	}
}

// Topic returns the name of the topic with an id.
func (r *Roster) Topic(topic id.Topic) (metadata.TopicName, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	name, ok := r.names[topic]
	return name, ok
}

// SyncTopics returns once Topic knows all that were made before the call.
func (r *Roster) SyncTopics(ctx context.Context) error { return r.catalog.Sync(ctx) }

// Sync returns once State has all that happened before the call.
func (r *Roster) Sync(ctx context.Context) error { return r.ownership.Sync(ctx) }

// Ready says why clients cannot be served. It asks nothing of etcd, without which
// gateways still append and read.
func (r *Roster) Ready() error {
	if len(r.State().Gateways) == 0 {
		return errNoGateway
	}
	return nil
}

var errNoGateway = errors.New("no gateway is registered")

// State is the latest that is known.
func (r *Roster) State() *State { return r.state.Load() }

// Slot is that of a partition, or with partition 0 of a group or transactional id.
func (r *Roster) Slot(ns metadata.Namespace, name string, partition int32) id.Slot {
	return slot.Of(len(r.State().owners), ns, name, partition)
}

// Owner returns the gateway that has a slot, or nil if none does.
func (s *State) Owner(slot id.Slot) *Gateway { return s.owners[slot] }

// Gateway returns the gateway with a node id, or nil.
func (s *State) Gateway(node id.Node) *Gateway {
	for _, g := range s.Gateways {
		if g.Node == node {
			return g
		}
	}
	return nil
}

// Changed is closed when a later State takes this one's place.
func (s *State) Changed() <-chan struct{} { return s.changed }

// SteadySince reports whether every slot has had one live owner since an earlier State.
func (s *State) SteadySince(earlier *State) bool {
	for _, g := range s.owners {
		if g == nil {
			return false
		}
	}
	return s.epochs == earlier.epochs
}
