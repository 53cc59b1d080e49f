package group

import (
	"context"
	"errors"
	"slices"
	"time"

	"sluice/gateway/offsets"
	"sluice/gateway/table"
	"sluice/internal/id"
)

const (
	// DefaultRetention is Kafka's offsets.retention.minutes.
	DefaultRetention = 7 * 24 * time.Hour
	// expiryBatch keeps each write of a sweep below a table's limit, however long the group's name.
	expiryBatch = 128
)

// Retention is how long an idle group's commits are kept, and how often that is
// checked. Both are negative if they are kept for ever.
func (c *Coordinator) Retention() (retention, interval time.Duration) {
	if c.retention < 0 {
		return -1, -1
	}
	return c.retention, min(c.retention/10, 10*time.Minute)
}

// sweep expires commits and empty groups, until Close.
func (c *Coordinator) sweep() {
	_, interval := c.Retention()
	for {
		select {
		case <-time.After(interval):
		case <-c.ctx.Done():
			return
		}
		tables, err := c.gateway.Tables(c.ctx)
		for _, t := range tables {
			// A shard that cannot load has said so.
			if s, loadErr := c.shardOn(t); loadErr == nil {
				err = errors.Join(err, s.sweep(c.ctx))
			}
		}
		if err == nil || c.ctx.Err() != nil {
			continue
		}
		if _, due := c.sweepFailures.add(time.Now()); due {
			c.logger.Warn("cannot expire committed offsets; will try again", "error", err)
		}
	}
}

// ripeness says which of a group's commits have expired.
type ripeness struct {
	now    time.Time
	cutoff time.Time // a retention ago
	began  time.Time // when expiry began in the slot
}

// expired is for a group that has been empty since emptied, or else is zero.
func (r ripeness) expired(c *offsets.Commit, emptied time.Time) bool {
	if !c.Expires.IsZero() {
		return !c.Expires.After(r.now)
	}
	return !c.Time.After(r.cutoff) && !emptied.After(r.cutoff) && !r.began.After(r.cutoff)
}

// idleness says whether a group's commits can expire at all now, and if it is
// empty, since when. That is zero for one that never had a member.
func idleness(m machine) (mortal bool, emptied time.Time) {
	switch m := m.(type) {
	case *classic:
		if m.state == Empty {
			return len(m.invited) == 0, m.emptied
		}
		return m.state == Stable && m.protocolType == consumerProtocolType, time.Time{}
	case *consumer:
		if len(m.members) == 0 {
			return true, m.emptied
		}
		return true, time.Time{}
	default:
		return false, time.Time{}
	}
}

func (s *shard) sweep(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var names []offsets.Group
	err := s.locked(func(time.Time) error {
		s.fresh = map[offsets.Group]map[id.Log]bool{}
		for name := range s.groups {
			names = append(names, name)
		}
		return nil
	})
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.fresh = nil
	}()
	if err != nil || len(names) == 0 {
		return nil // a slot that is lost is the next owner's to sweep
	}

	r := ripeness{now: time.Now()}
	r.cutoff = r.now.Add(-s.coordinator.retention)
	if r.began, err = s.offsets.ExpiryBegan(); err == nil && r.began.IsZero() {
		r.began, err = s.opened, s.offsets.BeginExpiry(ctx, s.opened)
	}
	if err != nil {
		return err
	}
	aging, err := s.offsets.Survey(ctx, func(c *offsets.Commit) bool { return r.expired(c, time.Time{}) })
	if err != nil {
		return err
	}
	var last *table.Write
	for _, name := range names {
		err := s.locked(func(time.Time) error {
			w, err := s.sweepGroup(name, aging[name], r)
			if w != nil {
				last = w
			}
			return err
		})
		if errors.Is(err, table.ErrBusy) && last != nil {
			err = last.Wait(ctx) // the next sweep comes back to this group
		}
		if errors.Is(err, ErrNotCoordinator) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// sweepGroup returns the last write that it submitted, if any.
func (s *shard) sweepGroup(name offsets.Group, aging offsets.Aging, r ripeness) (w *table.Write, err error) {
	g := s.groups[name]
	if g == nil {
		return nil, nil
	}
	mortal, emptied := idleness(g.machine)
	if !mortal {
		return nil, nil
	}
	subscribed, err := g.subscribed()
	if err != nil {
		return nil, err
	}
	var logs []id.Log
	for i := range aging.Old {
		c := &aging.Old[i]
		t := s.coordinator.gateway.Catalog().ByID(c.Log.Topic)
		// A topic that this gateway has yet to hear of may be subscribed to. One that is deleted is Prune's.
		if t != nil && r.expired(c, emptied) && !s.fresh[name][c.Log] && !subscribed(t.Name.Name) {
			logs = append(logs, c.Log)
		}
	}

	spent := len(logs) == len(aging.Old) && !aging.HasMore && s.fresh[name] == nil && g.summary().State == Empty
	inherited := g.storedAs != "" && !emptied.After(r.began) && r.began.After(r.cutoff)
	switch {
	case spent && !inherited:
		w, err = s.remove(g)
	case len(logs) == 0:
		return nil, nil
	default:
		for batch := range slices.Chunk(logs, expiryBatch) {
			if w, err = s.offsets.Delete(name, batch); err != nil {
				break
			}
		}
	}
	if err == nil && len(logs) > 0 {
		s.coordinator.logger.Info("expired a group's committed offsets", "namespace", name.Namespace, "group", name.Name, "partitions", len(logs))
	}
	return w, err
}

// noteFresh keeps a sweep that is under way from removing commits that it has not seen.
func (s *shard) noteFresh(name offsets.Group, commits []offsets.Commit) {
	if s.fresh == nil {
		return
	}
	if s.fresh[name] == nil {
		s.fresh[name] = map[id.Log]bool{}
	}
	for i := range commits {
		s.fresh[name][commits[i].Log] = true
	}
}
