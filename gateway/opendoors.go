package gateway

import (
	"context"
	"slices"

	"sluice/internal/id"
)

// watchOpenDoors warns when this gateway makes clients log in and another does not.
// That is so for a while in every cluster that takes up authentication.
func (g *Gateway) watchOpenDoors(ctx context.Context) {
	var warned []id.Node
	for g.auth.Enforced() {
		changed := g.slots.Changed()
		var open []id.Node
		for _, other := range g.slots.Gateways() {
			if !other.Auth {
				open = append(open, other.Node)
			}
		}
		if len(open) > 0 && !slices.Equal(open, warned) {
			g.cfg.Logger.Warn("some gateways run without --auth, so whoever reaches them may do anything to the cluster", "nodes", open)
		}
		warned = open
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
