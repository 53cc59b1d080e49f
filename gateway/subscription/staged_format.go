package subscription

import (
	"encoding/binary"
	"fmt"

	"sluice/gateway/table"
	"sluice/internal/id"
)

func (s *Subscription) stagedKey() table.Key {
	return partitionKey(table.StagedAcks, s.set.cfg.ID).With(s.name)
}

// stagedEdits appends what the table lacks of the staged acks. What ended goes first, so
// that no two stored transactions have one offset.
func (s *Subscription) stagedEdits(edits []edit) []edit {
	g := &s.staged
	for _, txn := range g.ended {
		key := s.stagedKey().With(string(txn[:]))
		edits = append(edits, edit{table.DeletePrefix(key), len(key), func() { g.ended = g.ended[1:] }})
	}
	for txn := range g.changed {
		edits = g.byTxn[txn].edits(edits, s.stagedKey().With(string(txn[:])))
	}
	return edits
}

// openStaged loads the staged acks of the subscriptions that are loaded.
func (set *Set) openStaged() error {
	if set.cfg.Table == nil {
		return nil
	}
	for key, value := range set.cfg.Table.Scan(partitionKey(table.StagedAcks, set.cfg.ID)) {
		if err := set.loadStaged(key.Parts(), value); err != nil {
			return fmt.Errorf("staged acks %q of log %s: %w", key, set.cfg.ID, err)
		}
	}
	for _, s := range set.byName {
		for txn, staged := range s.staged.byTxn {
			clear(staged.dirty)
			for r := range staged.states.all {
				s.staged.owners.set(r.from, r.to, txn)
			}
		}
	}
	return nil
}

// loadStaged takes in one page of a transaction's acks.
func (set *Set) loadStaged(parts []string, value []byte) error {
	if len(parts) != 5 || len(parts[3]) != len(id.Txn{}) || len(parts[4]) != 8 {
		return errMalformed
	}
	s := set.byName[parts[2]]
	if s == nil {
		return nil // a build that knows no transactions deleted it; the next of its name clears this
	}
	return s.staged.admit(id.Txn([]byte(parts[3]))).loadPage(page(binary.BigEndian.Uint64([]byte(parts[4]))), value)
}
