package gateway

import (
	"maps"
	"slices"

	"sluice/internal/id"
)

// LoadedPartitions lists the partitions that are in memory here, for either protocol.
func (g *Gateway) LoadedPartitions() []id.Log {
	loaded := map[id.Log]bool{}
	g.mu.RLock()
	for name := range g.logs {
		if !name.IsTable() {
			loaded[name] = true
		}
	}
	g.mu.RUnlock()
	g.seatsMu.Lock()
	for name := range g.seats {
		loaded[name] = true
	}
	g.seatsMu.Unlock()
	return slices.Collect(maps.Keys(loaded))
}
