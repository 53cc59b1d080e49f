package gateway

import (
	"context"
	"maps"
	"sync"
	"time"

	"sluice/gateway/catalog"
	"sluice/internal/id"
)

// storageInterval is how often what is stored is counted against its quotas.
const storageInterval = 500 * time.Millisecond

// sizes has what each partition of this gateway held when it was last visited. Every
// log of a slot is visited once that is won, and a log is visited as it unloads.
type sizes struct {
	mu    sync.Mutex
	bytes map[id.Topic]map[int32]int64
}

func (s *sizes) note(name id.Log, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if bytes == 0 {
		delete(s.bytes[name.Topic], name.Partition)
		return
	}
	if s.bytes[name.Topic] == nil {
		s.bytes[name.Topic] = map[int32]int64{}
	}
	s.bytes[name.Topic][name.Partition] = bytes
}

// followStorage keeps the quotas told of what is stored.
func (g *Gateway) followStorage(ctx context.Context) {
	tick := time.NewTicker(storageInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			g.countStorage()
		case <-ctx.Done():
			return
		}
	}
}

func (g *Gateway) countStorage() {
	if !g.catalog.LimitsStorage() {
		return
	}
	limited := func(t *catalog.Topic) bool {
		if t == nil {
			return false
		}
		q := g.catalog.QuotasOf(t.Name.Namespace)
		return max(q.Tenant.StorageBytes, q.Namespace.StorageBytes, t.Quota().StorageBytes) > 0
	}
	g.mu.RLock()
	logs := maps.Clone(g.logs)
	g.mu.RUnlock()
	loaded, cancel := context.WithCancel(context.Background())
	cancel() // so that one that is loading is not waited for
	for name, h := range logs {
		if !name.IsTable() && limited(g.catalog.ByID(name.Topic)) && h.log.Ready(loaded) == nil {
			g.sizes.note(name, h.log.Usage().Bytes)
		}
	}

	stored := map[*catalog.Topic]int64{}
	g.sizes.mu.Lock()
	for topic, partitions := range g.sizes.bytes {
		t := g.catalog.ByID(topic)
		if !limited(t) {
			continue
		}
		for partition, bytes := range partitions {
			if _, err := g.slots.Claim(g.slots.OfPartition(t.Name, partition)); err == nil {
				stored[t] += bytes
			} else {
				delete(partitions, partition)
			}
		}
	}
	g.sizes.mu.Unlock()
	g.quotas.Stored(stored)
}

func (s *sizes) forget(topic id.Topic) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.bytes, topic)
}
