package offsets

import (
	"context"
	"fmt"
	"slices"

	"sluice/gateway/table"
	"sluice/internal/id"
)

// A staged commit waits for its transaction. Its key is that of the commit, in
// another space and with the transaction's id at the end.

func (g Group) stagedKey() table.Key {
	return table.StagedOffsets.With(g.Namespace.Tenant, g.Namespace.Name, g.Name)
}

// decodeStaged also returns the key that the value has once it is committed.
func decodeStaged(key table.Key, value []byte) (committed table.Key, g Group, c Commit, txn id.Txn, err error) {
	parts := key.Parts()
	if len(parts) != 6 || len(parts[5]) != len(txn) {
		return "", g, c, txn, fmt.Errorf("staged offset %q is malformed", key)
	}
	committed = table.Offsets.With(parts[:5]...)
	g, c, err = decode(committed, value)
	return committed, g, c, id.Txn([]byte(parts[5])), err
}

// Stage is Commit for commits that count only if EndTxn commits their transaction,
// and no plain commit to their partition has come in between.
func (s *Store) Stage(g Group, txn id.Txn, commits []Commit) (*table.Write, error) {
	prefix := g.stagedKey()
	if err := checkKeys(prefix, len(commits)); err != nil {
		return nil, err
	}
	changes := make([]table.Change, len(commits))
	for i := range commits {
		c := &commits[i]
		if err := c.Validate(); err != nil {
			return nil, err
		}
		changes[i] = table.Put(commitKey(prefix, c.Log).With(string(txn[:])), encode(c))
	}
	return s.table.Submit(changes...)
}

// superseding adds to a plain commit's changes the removal of what is staged for its partitions.
func (s *Store) superseding(changes []table.Change, g Group, commits []Commit) []table.Change {
	prefix := g.stagedKey()
	for range s.table.Scan(prefix) {
		for i := range commits {
			changes = append(changes, table.DeletePrefix(commitKey(prefix, commits[i].Log)))
		}
		break
	}
	return changes
}

// EndTxn durably commits, or drops, what a transaction has staged. What another
// write supersedes or deletes first stays so.
func (s *Store) EndTxn(ctx context.Context, g Group, txn id.Txn, commit bool) error {
	if err := s.table.Flush(ctx); err != nil {
		return err
	}
	var changes []table.Change
	for key, value := range s.table.Scan(g.stagedKey()) {
		switch committed, _, _, of, err := decodeStaged(key, value); {
		case err != nil:
			return err
		case of == txn && commit:
			changes = append(changes, table.Move(key, committed))
		case of == txn:
			changes = append(changes, table.Delete(key))
		}
	}
	if len(changes) == 0 {
		return s.table.Confirm(ctx) // a later owner may have them
	}
	// The transaction may have staged more, over many writes, than one can move.
	for batch := range slices.Chunk(changes, table.MaxWriteBytes/(2*len(g.stagedKey())+256)) {
		if err := s.table.Write(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}

// Staged returns the partitions for which an open transaction has staged a commit.
// A Fetch that follows it has the last word on all others.
func (s *Store) Staged(ctx context.Context, g Group) (map[id.Log]bool, error) {
	if err := s.table.Flush(ctx); err != nil {
		return nil, err
	}
	logs := map[id.Log]bool{}
	for key, value := range s.table.Scan(g.stagedKey()) {
		_, _, c, _, err := decodeStaged(key, value)
		if err != nil {
			return nil, err
		}
		logs[c.Log] = true
	}
	return logs, nil
}

// DeleteStaged is DeleteGroup for what the group has staged.
func DeleteStaged(g Group) table.Change { return table.DeletePrefix(g.stagedKey()) }
