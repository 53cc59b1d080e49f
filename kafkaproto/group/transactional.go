package group

import (
	"context"
	"time"

	"sluice/gateway/offsets"
	"sluice/gateway/table"
	"sluice/internal/id"
)

// Stage is Commit within a transaction. join must call admit, at most once, while
// that transaction is sure to be open and to tell the group its outcome.
func (c *Coordinator) Stage(
	ctx context.Context, name offsets.Group, who Identity, generation int32, commits []offsets.Commit,
	join func(ctx context.Context, admit func(id.Txn) error) error,
) error {
	return c.serve(ctx, name, func(ctx context.Context, s *shard) error {
		var w *table.Write
		err := join(ctx, func(txn id.Txn) error {
			return s.withGroupOrNew(name, func(now time.Time, g *group) (err error) {
				if generation >= 0 && s.groups[name] == nil {
					return ErrIllegalGeneration
				}
				if err = s.admitCommits(now, g, Committer{Identity: who, Generation: generation, Transactional: true}, commits); err != nil {
					return err
				}
				if w, err = s.offsets.Stage(name, txn, commits); err == nil && !g.hasCommits {
					g.hasCommits = true
					s.settle(now, g)
				}
				return err
			})
		})
		if err != nil {
			return err
		}
		return w.Wait(ctx)
	})
}
