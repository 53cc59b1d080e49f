package metadata

import (
	"context"
	"fmt"
)

// GroupName names a group of consumers. Name may hold any bytes.
type GroupName struct {
	Namespace Namespace
	Name      string
}

// GroupSettings is what has been set on a group, which need not exist. A build
// that knows no such records leaves them behind when it deletes a namespace, so
// one that was last written before its namespace was made does not count.
type GroupSettings struct {
	Name   GroupName         `json:"-"`      // the key has it
	Values map[string]string `json:"values"` // by Kafka's names

	// The rest is set by the store, as a Topic's is.
	Writes   []uint64 `json:"writes,omitempty"`
	Modified Revision `json:"-"`
}

// PutGroupSettings stores g if its record is still at g.Modified, which is 0 for a
// new one, and owner still exists. Otherwise it returns ErrChanged. Settings
// without values are deleted.
func (s *Store) PutGroupSettings(ctx context.Context, owner NamespaceRecord, g GroupSettings) error {
	var err error
	if key := groupKey(g.Name); len(g.Values) == 0 {
		err = s.deleteAt(ctx, key, g.Modified)
	} else {
		_, err = s.replace(ctx, key, g.Modified, g.Writes, func(writes []uint64) any {
			g.Writes = writes
			return g
		}, Cond{Key: namespaceKey(owner.Name), Revision: owner.Created, Created: true})
	}
	return describe("the settings of group", g.Name.Name, err)
}

// deleteAt deletes a key of the catalog, or of a shelf, that is still at modified, or is gone already.
func (s *Store) deleteAt(ctx context.Context, key string, modified Revision) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, _, err := s.commit(ctx, Txn{
		If:   []Cond{{Key: key, Revision: modified}},
		Then: []Op{{Kind: OpDelete, Key: key}, markFor(key)},
		Else: []Op{{Key: key}},
	})
	switch {
	case err != nil:
		return fmt.Errorf("may or may not have been deleted: %w", err)
	case !result.Succeeded && len(result.Pairs[0]) > 0:
		return ErrChanged
	}
	return nil
}

func decodeGroupSettings(p Pair, path string) (g GroupSettings, err error) {
	if !p.deleted() {
		g, err = decode[GroupSettings](p)
		g.Modified = p.Modified
	}
	name := splitName(path, false)
	g.Name = GroupName{Namespace: name.Namespace, Name: name.Name}
	return g, err
}
