package txn

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/gateway/record"
	"sluice/gateway/table"
	"sluice/internal/id"
	"sluice/metadata"
)

// Description is how the last transaction of a name stands.
type Description struct {
	Name     Name
	Producer Producer
	Phase    Phase
	Outcome  record.Outcome // from Ending on
	Timeout  time.Duration
	Began    time.Time // zero in the phase Empty
	// Logs are those that it writes to, until it has ended. List leaves them out.
	Logs []id.Log
}

func (e *entry) describe(name Name) Description {
	d := Description{Name: name, Producer: e.Producer, Phase: e.Phase, Outcome: e.Outcome, Timeout: time.Duration(e.Timeout) * time.Millisecond}
	if e.Phase != Empty && e.Began != 0 {
		d.Began = time.UnixMilli(e.Began)
	}
	return d
}

// Describe returns what is known of a name that is coordinated here, or ErrNotFound.
func (c *Coordinator) Describe(ctx context.Context, name Name) (d Description, err error) {
	slot, key := c.locate(Ref{Name: name})
	err = c.run(ctx, slot, key, func(_ *shard, e *entry, _ id.Producer) (*table.Write, error) {
		if e == nil {
			return nil, ErrNotFound
		}
		d = e.describe(name)
		for p := range e.participants {
			if p.kind == logKind {
				d.Logs = append(d.Logs, p.log)
			}
		}
		return nil, nil
	})
	return d, err
}

// List returns, in order, the names of a namespace that are coordinated here.
func (c *Coordinator) List(ctx context.Context, namespace metadata.Namespace) (list []Description, err error) {
	shards, err := c.allShards(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	var confirms errgroup.Group // all at once, so that they share a read
	for _, s := range shards {
		_ = s.locked(func() error { // a shard that has closed fails its Confirm
			for key, e := range s.entries {
				if name, ok := nameOf(key); ok && name.Namespace == namespace {
					list = append(list, e.describe(name))
				}
			}
			return nil
		})
		confirms.Go(func() error { return s.table.Confirm(ctx) })
	}
	slices.SortFunc(list, func(a, b Description) int { return cmp.Compare(a.Name.ID, b.Name.ID) })
	return list, confirms.Wait()
}
