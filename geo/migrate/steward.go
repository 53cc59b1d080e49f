package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/gateway/catalog"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	// stewardKey hashes to the steward's slot. No group can have the name.
	stewardKey = "\x00migration"
	// slowRounds is how many of the steward's rounds pass between looks at what seldom changes.
	slowRounds = 5
	// missingTime is for how long the source must lack a topic: a broker that has just started knows none.
	missingTime  = 10
	roundTimeout = time.Minute
)

// steward runs the namespace's chores while this gateway owns their slot. Each is safe
// to do twice at once, so a steward that has been deposed does no harm.
func (l *link) steward() {
	slots := l.cfg.Gateway.Slots()
	missing := map[id.Topic]time.Time{}
	l.running.Go(l.mend)
	for round := 0; sleep(l.ctx, l.cfg.Pace, nil); round++ {
		if _, err := slots.Claim(slots.OfKey(l.ns, stewardKey)); err != nil {
			l.forget("steward/", nil)
			continue
		}
		ctx, cancel := context.WithTimeout(l.ctx, roundTimeout)
		if l.reached.Load() {
			l.note("steward/lost", l.haltLost(ctx, missing))
			l.note("steward/topics", l.followTopics(ctx, l.layout.Load()))
			if round%slowRounds == 0 {
				l.note("steward/configs", l.followConfigs(ctx, l.topics(nil)))
				l.note("steward/strays", l.countStrays(ctx))
			}
		}
		cancel()
	}
}

// each runs a step for some topics at once, and returns the first error.
func each[T any](topics []T, step func(T) error) error {
	var all errgroup.Group
	all.SetLimit(parallel)
	for _, t := range topics {
		all.Go(func() error { return step(t) })
	}
	return all.Wait()
}

// haltLost stops the copy of the topics that the source has deleted. missing has since when it has lacked each.
func (l *link) haltLost(ctx context.Context, missing map[id.Topic]time.Time) (err error) {
	layout, since := l.layout.Load(), maps.Clone(missing)
	clear(missing)
	for _, t := range l.topics(nil) {
		there, found := layout.Topics[t.name]
		if !t.running() || layout.Topics == nil || found && there.ID == t.Source {
			continue
		}
		missing[t.Topic] = cmp.Or(since[t.Topic], time.Now())
		switch {
		case time.Since(missing[t.Topic]) < missingTime*l.cfg.Pace:
		case found:
			err = cmp.Or(err, l.halt(ctx, t, "the source has deleted the topic and made it again; delete it here too, and the new one is copied"))
		default:
			err = cmp.Or(err, l.halt(ctx, t, "the source has deleted the topic, or no longer lets the migration's login see it; its records are still here"))
		}
	}
	return err
}

// followTopics makes the source's new topics, and its new partitions.
func (l *link) followTopics(ctx context.Context, layout *source.Layout) error {
	chosen, err := newSelector(l.migration().Patterns...)
	if err != nil {
		return err
	}
	var fresh []string
	var grown []topic
	for name, there := range layout.Topics {
		switch t := l.topic(name); {
		case t.Phase == "" && chosen.matches(name), t.Phase.copies() && t.here == nil:
			fresh = append(fresh, name)
		case t.running() && there.ID == t.Source && len(there.Leaders) > int(t.here.Partitions):
			grown = append(grown, t)
		}
	}
	err = each(grown, func(t topic) error { return l.grow(ctx, t, int32(len(layout.Topics[t.name].Leaders))) })
	if len(fresh) == 0 {
		return err
	}
	configs, unread := l.configsOf(ctx, l.source, l.ns, fresh)
	return cmp.Or(err, unread, each(slices.Collect(maps.Keys(configs)), func(name string) error {
		return l.adopt(ctx, name, layout.Topics[name], configs[name].configs)
	}))
}

// adopt makes a topic's copy, or records why it cannot. One that is waiting for a record is taken up.
func (l *link) adopt(ctx context.Context, name string, there source.Topic, configs map[string]string) error {
	var policies metadata.Policies
	l.frontend.Configure(l.ns, &policies, changes(nil, configs))
	full, next := metadata.TopicName{Namespace: l.ns, Name: name}, passage{Source: there.ID, Phase: following, Configs: configs}
	here, err := l.catalog().Get(full), error(nil)
	if here == nil {
		if here, err = l.catalog().CreateCopy(ctx, full, int32(len(there.Leaders)), policies); errors.Is(err, catalog.ErrExists) {
			here, err = l.catalog().Get(full), nil
		}
	}
	switch {
	case slices.ContainsFunc([]error{catalog.ErrInvalidName, catalog.ErrInvalidPartitions, catalog.ErrInvalidPolicy, catalog.ErrLimit, catalog.ErrQuota},
		func(kind error) bool { return errors.Is(err, kind) }):
		next.Problem = "it cannot be made here: " + err.Error()
	case err != nil || here == nil:
		return err
	case here.Mode != metadata.WriteForward:
		next.Problem = "a topic of that name was here before its copy began, and what clients write to it does not reach the source; " +
			"stop them, save its records with `sluice consume`, and delete it here, and the source's is copied"
	default:
		next.Topic = here.ID
	}
	if known := l.topic(name); known.Topic == next.Topic && known.Problem == next.Problem {
		return nil
	}
	err = l.passages.Edit(ctx, keyOf(l.ns, name), func(old *passage) (*passage, error) {
		if err := errors.Join(l.catalog().Sync(ctx), l.migrations.Sync(ctx)); err != nil {
			return nil, err
		}
		if l.migration().StartedMs == 0 || old != nil && (!old.Phase.copies() || l.catalog().ByID(old.Topic) != nil) {
			return nil, errUnchanged
		}
		return &next, nil
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

func (l *link) grow(ctx context.Context, t topic, partitions int32) error {
	had := partitions
	grown, err := l.catalog().UpdateCopy(ctx, t.here.Name, func(here *catalog.Topic) error {
		if here.ID != t.Topic || here.Mode != metadata.WriteForward || here.Partitions >= partitions {
			return errUnchanged
		}
		had, here.Partitions = here.Partitions, partitions
		return nil
	})
	switch {
	case errors.Is(err, errUnchanged):
	case err != nil:
		return fmt.Errorf("topic %s has %d partitions at the source: %w", t.name, partitions, err)
	default:
		l.cfg.Gateway.Grown(ctx, grown, had)
	}
	return nil
}

// followConfigs applies what the source has changed since it was last asked.
func (l *link) followConfigs(ctx context.Context, topics []topic) error {
	topics = slices.DeleteFunc(slices.Clone(topics), func(t topic) bool { return !t.running() || t.here == nil })
	configs, unread := l.configsOf(ctx, l.source, l.ns, namesOf(topics))
	return cmp.Or(unread, each(topics, func(t topic) error {
		now, read := configs[t.name]
		if !read || maps.Equal(now.configs, t.Configs) {
			return nil
		}
		_, err := l.catalog().Update(ctx, t.here.Name, func(here *catalog.Topic) error {
			if here.ID != t.Topic || here.Mode != metadata.WriteForward {
				return errUnchanged
			}
			l.frontend.Configure(l.ns, &here.Overrides, changes(t.Configs, now.configs))
			return nil
		})
		if err != nil && !errors.Is(err, errUnchanged) {
			return fmt.Errorf("the configs of topic %s: %w", t.name, err)
		}
		return l.edit(ctx, t, func(p *passage) error { p.Configs = now.configs; return nil })
	}))
}

func namesOf(topics []topic) []string {
	names := make([]string, len(topics))
	for i, t := range topics {
		names[i] = t.name
	}
	return names
}

// countStrays looks for what the source has taken for topics since their promotion.
func (l *link) countStrays(ctx context.Context) error {
	layout := l.layout.Load()
	topics := slices.DeleteFunc(l.topics(nil), func(t topic) bool {
		there, found := layout.Topics[t.name]
		return t.Phase != promoted || !found || there.ID != t.Source
	})
	var partitions []source.Partition
	for _, t := range topics {
		for index := range layout.Topics[t.name].Leaders {
			if p := layout.Partition(t.name, int32(index)); p.Leader.Broker >= 0 {
				partitions = append(partitions, p)
			}
		}
	}
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	ends, err := l.source.Offsets(asking, source.End, partitions)
	if err != nil {
		return err
	}
	strays := map[string]int64{}
	for i, p := range partitions {
		strays[p.Topic] += int64(max(ends[i]-offsetAt(l.topic(p.Topic).Ends, p.Index), 0))
	}
	return each(topics, func(t topic) error {
		if strays[t.name] <= t.Strays {
			return nil
		}
		return l.edit(ctx, t, func(p *passage) error {
			if p.Phase != promoted || !slices.Equal(p.Ends, t.Ends) {
				return errUnchanged
			}
			p.Strays = strays[t.name]
			l.cfg.Logger.Error("a producer still writes a promoted topic at the source, and its records are not here",
				"namespace", l.ns, "topic", t.name, "offsets", p.Strays)
			return nil
		})
	})
}
