package gateway

import (
	"context"
	"slices"

	"sluice/gateway/catalog"
	"sluice/internal/id"
	"sluice/metadata"
)

// LocalBytes is what one copy of a partition takes on bookies. A log that is not
// loaded stays so, unless its last owner left a ledger open. It fails as Log does.
func (g *Gateway) LocalBytes(ctx context.Context, t *catalog.Topic, partition int32) (int64, error) {
	claim, err := g.slots.Claim(g.slots.OfPartition(t.Name, partition))
	if err != nil {
		return 0, err
	}
	name := id.Log{Topic: t.ID, Partition: partition}
	g.mu.RLock()
	h := g.logs[name]
	g.mu.RUnlock()
	if !h.serves(claim) {
		guard := metadata.Guard{Slot: claim.Slot, SlotRevision: claim.Revision, Topic: t.Name, TopicCreated: t.Created}
		stored, err := g.env.Logs.Load(ctx, guard, name)
		if err != nil || !slices.ContainsFunc(stored.Ledgers, func(l metadata.Ledger) bool { return !l.Sealed }) {
			return bytesOf(stored.Ledgers), err
		}
		if h, err = g.holdPartition(t, partition, true); err != nil {
			return 0, err
		}
	}
	if err := h.log.Ready(ctx); err != nil {
		return 0, err
	}
	return bytesOf(h.log.Ledgers()), nil
}

func bytesOf(ledgers []metadata.Ledger) (sum int64) {
	for i := range ledgers {
		sum += ledgers[i].Bytes
	}
	return sum
}
