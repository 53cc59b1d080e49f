package metadata

import (
	"context"
	"errors"
	"fmt"
)

// ExportShelf has a record for each topic that is, or was, kept as a table.
const ExportShelf ShelfName = "exports"

// ErrDeposed says that nothing was written, because the slot has a later epoch or the topic is gone.
var ErrDeposed = errors.New("the slot has another owner, or the topic was deleted")

// EditOwned is Edit for the owner of a slot: it writes only while the guard holds. It
// cannot delete. After any error but ErrDeposed or edit's own, the write may yet land.
func (s *Shelf[T]) EditOwned(ctx context.Context, g Guard, key string, edit func(*T) (T, error)) error {
	for {
		if err := s.Sync(ctx); err != nil {
			return err
		}
		var before *T
		old, exists := s.Get(key)
		if exists {
			before = &old.Value
		}
		after, err := edit(before)
		if err != nil {
			return err
		}
		_, err = s.store.replaceWith(ctx, s.name.items()+key, old.Modified, old.Writes, func(writes []uint64) any {
			return Item[T]{Value: after, Writes: writes}
		}, nil, g.conds()...)
		if !errors.Is(err, ErrChanged) {
			return s.shown(ctx, err)
		}
		switch err := NewLogs(s.store.KV()).Check(ctx, g); {
		case errors.Is(err, ErrLogLost):
			return ErrDeposed
		case err != nil:
			return fmt.Errorf("a change to the %s was not made: %w", s.name, err)
		}
	}
}
