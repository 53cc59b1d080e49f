package gateway_test

import (
	"slices"
	"testing"

	"sluice/gateway/catalog"
	"sluice/metadata"
)

func TestTopicsOwnQuorumStartsWithItsNextWrites(t *testing.T) {
	r := newReplicated(t, 4, nil)
	usual, own := r.g.Quorum(), metadata.Quorum{Ensemble: 4, Write: 4, Ack: 4}
	last := func(want metadata.Quorum) func() bool {
		return func() bool {
			end := r.put(1) + 1
			return slices.ContainsFunc(r.records(), func(l metadata.Ledger) bool {
				return !l.Log.IsTable() && !l.Sealed && l.FirstOffset < end && l.Quorum == want && len(l.Members) == want.Ensemble
			})
		}
	}
	r.eventually("the cluster's quorum", last(usual))
	r.update(func(t *catalog.Topic) { t.Overrides.Persistence = &metadata.Persistence{Quorum: own} })
	r.eventually("the topic's quorum", last(own))
	r.update(func(t *catalog.Topic) { t.Overrides.Persistence = nil })
	r.eventually("the cluster's quorum again", last(usual))
}
