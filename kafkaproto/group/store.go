package group

import (
	"context"
	"fmt"
	"time"

	"sluice/gateway/offsets"
	"sluice/gateway/table"
)

// storeRetry is how soon parts that the table refused are offered again.
const storeRetry = time.Second

func (s *shard) restore(now time.Time) error {
	loaded := map[offsets.Group]*group{}
	for t, k := range kinds() {
		stored := map[offsets.Group][]part{}
		for key, value := range s.table.Scan(k.space) {
			name, partName, ok := nameOf(key)
			if !ok {
				return fmt.Errorf("group key %q is malformed", key)
			}
			stored[name] = append(stored[name], part{partName, value})
		}
		for name, parts := range stored {
			m, err := k.restore(now, parts)
			if err != nil {
				return fmt.Errorf("%s group %q: %w", t, name.Name, err)
			}
			if other := loaded[name]; other != nil {
				return fmt.Errorf("group %q is stored both as a %s and as a %s group", name.Name, t, other.storedAs)
			}
			if m, ok := m.(*consumer); ok {
				m.resume(now, SettingsOf(s.coordinator.gateway.Catalog(), name))
			}
			loaded[name] = &group{machine: m, name: name, storedAs: t}
		}
	}
	committers, err := s.offsets.Groups()
	if err != nil {
		return err
	}
	for _, name := range committers {
		if loaded[name] == nil {
			loaded[name] = &group{machine: newClassic(), name: name}
		}
		loaded[name].hasCommits = true
	}
	for _, g := range loaded {
		s.settle(now, g)
	}
	return nil
}

// become gives the group's name and commits to a machine of another kind. What
// is stored of the old one goes with the first write of the new.
func (g *group) become(m machine) {
	g.machine, g.replaced, g.unstored, g.refused = m, true, nil, nil
}

// submit writes changes of the group.
func (s *shard) submit(g *group, changes ...table.Change) error {
	if g.replaced && g.storedAs != "" {
		changes = append([]table.Change{table.DeletePrefix(keyOf(g.storedAs, g.name))}, changes...)
	}
	w, err := s.table.Submit(changes...)
	if err != nil {
		s.coordinator.logStoreFailure(g.name, err)
		return err
	}
	g.storedAs, g.replaced, g.write = g.summary().Type, false, w
	return nil
}

// storeParts submits parts, with any that were refused before.
func (s *shard) storeParts(g *group, parts []part) {
	if len(parts) == 0 && g.unstored == nil {
		return
	}
	if g.unstored == nil {
		g.unstored = make(map[string][]byte, len(parts))
	}
	for _, p := range parts {
		g.unstored[p.name] = p.value
	}
	prefix := keyOf(g.summary().Type, g.name)
	changes := make([]table.Change, 0, len(g.unstored))
	for name, value := range g.unstored {
		key := prefix
		if name != "" {
			key = prefix.With(name)
		}
		if value == nil {
			changes = append(changes, table.Delete(key))
		} else {
			changes = append(changes, table.Put(key, value))
		}
	}
	if g.refused = s.submit(g, changes...); g.refused == nil {
		g.unstored = nil
	}
}

// storeRecord submits a classic group's record, and later tells it the outcome.
func (s *shard) storeRecord(g *group, m *classic, out effects) error {
	if err := s.submit(g, table.Put(keyOf(Classic, g.name), out.record)); err != nil {
		return err
	}
	w := g.write
	g.write = nil // the machine says who waits for it
	s.stores.Go(func() {
		ctx, cancel := context.WithTimeout(s.coordinator.ctx, storageTimeout)
		defer cancel()
		err := w.Wait(ctx)
		if err != nil {
			s.coordinator.logStoreFailure(g.name, err)
		}
		s.resume(g, func(now time.Time) { m.stored(now, out.revision, err) })
	})
	return nil
}

// durably runs step under mu and settles the group. It returns step's outcome
// only once all of the group's parts are durable, so that no member is told what
// the next coordinator would not know.
//
// If create is set and there is no such group, step is given an unused classic
// one. It is how members join, which they cannot while the table refuses the
// group's parts: that bounds how many wait.
func (s *shard) durably(ctx context.Context, name offsets.Group, create bool, step func(now time.Time, g *group) error) error {
	var w *table.Write
	var outcome error
	settled := func(now time.Time, g *group) error {
		if create && g.refused != nil {
			return g.refused
		}
		outcome = step(now, g)
		s.settle(now, g)
		w = g.write
		return g.refused
	}
	var err error
	if create {
		err = s.withGroupOrNew(name, settled)
	} else {
		err = s.withGroup(ctx, name, settled)
	}
	if err == nil && w != nil {
		err = w.Wait(ctx)
	}
	if err != nil {
		return err
	}
	return outcome
}

// remove submits the removal of a group and its commits, and forgets it.
func (s *shard) remove(g *group) (*table.Write, error) {
	changes := []table.Change{offsets.DeleteGroup(g.name), offsets.DeleteStaged(g.name)}
	if g.storedAs != "" {
		changes = append(changes, table.DeletePrefix(keyOf(g.storedAs, g.name)))
	}
	w, err := s.table.Submit(changes...)
	if err == nil {
		s.forget(g)
	}
	return w, err
}
