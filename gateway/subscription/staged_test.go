package subscription_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	. "sluice/gateway/subscription" //nolint:revive // see rig_test.go
	"sluice/gateway/table"
	"sluice/internal/id"
)

func (c *client) stage(txn id.Txn, acks ...Ack) error {
	saved := make(chan error, 1)
	c.rig.ok(c.Subscription().Admit(txn))
	if err := c.Stage(c.rig.Context(), TxnAcks{Txn: txn, Acks: acks}, func(err error) { saved <- err }); err != nil {
		return err
	}
	return <-saved
}

func (r *rig) storedStagedPages() (n int) {
	for range r.storage.Scan(table.StagedAcks) {
		n++
	}
	return n
}

// Each round stages at random, crashes, and tells some outcomes, each twice.
func TestStagedAcksFollowTheirOutcomesAcrossCrashes(t *testing.T) {
	r, takeOver := durableRig(t)
	const n = 60
	r.log.add(plain(n)...)
	rng, owner, acked := rand.New(rand.NewPCG(1, 2)), map[id.Offset]id.Txn{}, map[id.Offset]bool{}
	var open []id.Txn
	for round := range byte(12) {
		var free []id.Offset
		for offset := range id.Offset(n) {
			if _, staged := owner[offset]; !staged && !acked[offset] {
				free = append(free, offset)
			}
		}
		c := r.join(shared, n)
		c.gets(free...)
		open = append(open, id.Txn{1, round}, id.Txn{2, round})
		for range 8 {
			txn, offset := open[rng.IntN(len(open))], id.Offset(rng.IntN(n))
			_, staged := owner[offset]
			if err := c.stage(txn, Ack{Offset: offset}); staged || acked[offset] {
				r.expect(errors.Is(err, ErrConflict), "offset %d: %v", offset, err)
			} else {
				r.ok(err)
				owner[offset] = txn
			}
		}
		takeOver()
		open = slices.DeleteFunc(open, func(txn id.Txn) bool {
			if round < 11 && rng.IntN(2) == 0 {
				return false
			}
			r.ok(r.set.EndTxn(t.Context(), "sub", txn, txn[0] == 1))
			r.ok(r.set.EndTxn(t.Context(), "sub", txn, txn[0] == 1))
			for offset, its := range owner {
				if its == txn {
					delete(owner, offset)
					acked[offset] = txn[0] == 1
				}
			}
			return true
		})
		takeOver()
	}
	r.expect(r.storedStagedPages() == 0, "staged acks are left in the table")
}

func TestStagedAcksAreBoundedAndPruned(t *testing.T) {
	r, _ := durableRig(t)
	const n = 1<<17 + 1
	r.log.add(message{count: 2 * n, divisible: true})
	c, txn := r.join(shared, 0), id.Txn{1}
	var acks []Ack
	for i := range id.Offset(n) {
		acks = append(acks, Ack{Offset: 2 * i})
	}
	r.expect(errors.Is(c.stage(txn, acks...), ErrLimit), "too many runs were staged")
	r.expect(errors.Is(c.Stage(t.Context(), TxnAcks{Txn: id.Txn{2}, Acks: acks[:1]}, nil), ErrNotAdmitted), "a stranger staged an ack")
	r.ok(c.stage(txn, acks[0]))
	r.expect(r.storedStagedPages() == 1, "the ack is not in the table")
	r.ok(Prune(t.Context(), r.storage.Table, func(id.Topic) bool { return false }))
	r.expect(r.storedStagedPages() == 0, "a deleted topic's staged acks are kept")
}

func TestOutcomeIsNotTakenByAClosedSet(t *testing.T) {
	r, _ := durableRig(t)
	r.log.add(plain(1)...)
	r.ok(r.join(shared, 0).stage(id.Txn{1}, Ack{}))
	r.ok(r.set.EndTxn(t.Context(), "absent", id.Txn{1}, true))
	r.set.Close(t.Context(), ErrClosed)
	r.expect(errors.Is(r.set.EndTxn(t.Context(), "sub", id.Txn{1}, true), ErrClosed), "it claimed to have committed")
}
