package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"sluice/gateway/catalog"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	// askTimeout bounds a question to the source, or a round of them.
	askTimeout = 10 * time.Second
	// retryPause is the least time between two tries of what has failed.
	retryPause = 50 * time.Millisecond
	// parallel bounds the calls to etcd, or to the source, of one step.
	parallel = 32
	maxNotes = 1024
)

// link is a gateway's part in one namespace's migration.
type link struct {
	*Service
	ns        metadata.Namespace
	settings  source.Settings
	clusterID string
	source    *source.Cluster
	throttle  throttle
	groups    groupMemory
	jobs      jobs
	access    *semaphore.Weighted // held while rules and quotas are made to follow
	schemas   schemaMemory

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	layout  atomic.Pointer[source.Layout] // the last that the source gave
	reached atomic.Bool                   // when it was last asked
	stale   chan struct{}                 // asks for a new layout
	shifted signal                        // the layout, or the followers

	mu        sync.Mutex
	followers map[id.Log]*follower // by mu
	notes     map[string]string    // by mu; what is wrong now, by what it is about
}

func (s *Service) newLink(ns metadata.Namespace, m migration) (*link, error) {
	cluster, err := source.Dial(m.Source)
	if err != nil {
		return nil, err
	}
	l := &link{
		Service: s, ns: ns, settings: m.Source, clusterID: m.ClusterID, source: cluster,
		access: semaphore.NewWeighted(1), stale: make(chan struct{}, 1), followers: map[id.Log]*follower{}, notes: map[string]string{},
	}
	l.layout.Store(&source.Layout{})
	l.reached.Store(true)
	l.ctx, l.stop = context.WithCancel(s.ctx)
	for _, loop := range []func(){l.watchLayout, l.place, l.tend, l.followGroups, l.steward, l.keepAccess, l.keepSchemas, l.watchIDs} {
		l.running.Go(loop)
	}
	return l, nil
}

func (l *link) close() {
	l.stop()
	l.jobs.close()
	l.running.Wait()
	l.schemas.close()
	l.source.Close()
}

func (l *link) migration() migration {
	item, _ := l.migrations.Get(keyOf(l.ns, ""))
	return item.Value
}

// topic is a topic of a migration, as it was at one moment.
type topic struct {
	name string
	passage
	// here is nil if ours could not be made, or has been deleted.
	here *catalog.Topic
}

func (l *link) topicOf(name string, p passage) topic {
	return topic{name, p, l.catalog().ByID(p.Topic)}
}

// topic has no Phase if the migration has none of that name.
func (l *link) topic(name string) topic {
	item, _ := l.passages.Get(keyOf(l.ns, name))
	return l.topicOf(name, item.Value)
}

// topics lists, by name, those that chosen matches. Nil matches all.
func (l *link) topics(chosen selector) (topics []topic) {
	prefix := keyOf(l.ns, "")
	for _, item := range l.passages.List(prefix) {
		if name := strings.TrimPrefix(item.Key, prefix); chosen == nil || chosen.matches(name) {
			topics = append(topics, l.topicOf(name, item.Value))
		}
	}
	return topics
}

var errUnchanged = errors.New("nothing to change")

// edit changes the record of a topic, unless it is by now another topic's.
func (l *link) edit(ctx context.Context, t topic, edit func(*passage) error) error {
	err := l.passages.Edit(ctx, keyOf(l.ns, t.name), func(old *passage) (*passage, error) {
		if old == nil || old.Topic != t.Topic {
			return nil, fmt.Errorf("%w: topic %s has been deleted", ErrConflict, t.name)
		}
		p := *old
		return &p, edit(&p)
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

// halt stops a topic's copy, on every gateway, until an operator acts.
func (l *link) halt(ctx context.Context, t topic, problem string) error {
	return l.edit(ctx, t, func(p *passage) error {
		if !p.running() {
			return errUnchanged
		}
		l.cfg.Logger.Error("the copy of a topic has stopped", "namespace", l.ns, "topic", t.name, "problem", problem)
		p.Phase, p.Problem, p.Hold, p.Ends = following, problem, 0, nil
		return nil
	})
}

func (t topic) unsettled() bool {
	return t.here != nil && t.here.Mode != t.Phase.mode() && t.here.Mode != metadata.WriteTerminated
}

// settleModes passes over the topics that seem settled, since a namespace's updates take turns.
func (l *link) settleModes(ctx context.Context, topics []topic) error {
	return each(topics, func(t topic) error {
		if !t.unsettled() {
			return nil
		}
		return l.settleMode(ctx, t.name)
	})
}

// settleMode gives a topic the write mode of its phase. It reads the phase after the
// topic, so that of two who race the one with the later phase writes last.
func (l *link) settleMode(ctx context.Context, name string) error {
	_, err := l.catalog().UpdateCopy(ctx, metadata.TopicName{Namespace: l.ns, Name: name}, func(here *catalog.Topic) error {
		if err := l.passages.Sync(ctx); err != nil {
			return err
		}
		t := l.topic(name)
		if t.here = here; t.Topic != here.ID || !t.unsettled() {
			return errUnchanged
		}
		here.Mode = t.Phase.mode()
		return nil
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

// note keeps what is wrong about something for the status, and logs it once. Nil clears it.
func (l *link) note(about string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch _, known := l.notes[about]; {
	case err == nil:
		delete(l.notes, about)
	case l.ctx.Err() == nil && (known || len(l.notes) < maxNotes):
		if l.notes[about] = err.Error(); !known {
			l.cfg.Logger.Warn("a migration has trouble", "namespace", l.ns, "error", err)
		}
	}
}

// forget clears the notes whose subjects begin so, but for those that are kept.
func (l *link) forget(prefix string, keep func(rest string) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.notes, func(about, _ string) bool {
		rest, found := strings.CutPrefix(about, prefix)
		return found && (keep == nil || !keep(rest))
	})
}

func (l *link) allNotes() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Values(l.notes))
}

// askLayout returns the source's topics as they are now: the named ones, or all.
func (l *link) askLayout(ctx context.Context, topics ...string) (*source.Layout, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	layout, err := l.source.Layout(ctx, topics...)
	if err == nil && layout.ClusterID != l.clusterID {
		return nil, fmt.Errorf("the source was Kafka cluster %s, and cluster %s now answers in its place", l.clusterID, layout.ClusterID)
	}
	return layout, err
}

func (l *link) watchLayout() {
	for {
		began := time.Now()
		layout, err := l.askLayout(l.ctx)
		l.reached.Store(err == nil)
		if l.note("layout", err); err == nil {
			l.layout.Store(layout)
			l.shifted.raise()
		}
		// A large cluster's layout is not asked for much of the time.
		least := min(max(4*time.Since(began), retryPause), l.cfg.Pace)
		if !sleep(l.ctx, least, nil) || !sleep(l.ctx, l.cfg.Pace, l.stale) {
			return
		}
	}
}

func (l *link) doubtLayout() {
	select {
	case l.stale <- struct{}{}:
	default:
	}
}

// partitionsOf lists all of some topics' at the source, as many as each has here.
func partitionsOf(layout *source.Layout, topics []topic) (all []source.Partition) {
	for _, t := range topics {
		for index := range t.here.Partitions {
			p := layout.Partition(t.name, index)
			p.TopicID = t.Source
			all = append(all, p)
		}
	}
	return all
}

// bounds asks the source for a bound of each partition of some topics, and tries again while leaders move.
func (l *link) bounds(ctx context.Context, bound source.Bound, topics []topic) (map[string][]id.Offset, error) {
	var offsets []id.Offset
	err := l.persist(ctx, func(ctx context.Context) (err error) {
		offsets, err = l.source.Offsets(ctx, bound, partitionsOf(l.layout.Load(), topics))
		return err
	})
	if err != nil {
		return nil, err
	}
	byTopic := make(map[string][]id.Offset, len(topics))
	for _, t := range topics {
		byTopic[t.name], offsets = offsets[:t.here.Partitions:t.here.Partitions], offsets[t.here.Partitions:]
	}
	return byTopic, nil
}

// persist repeats a question to the source, each time with a fresher layout, for a while.
func (l *link) persist(ctx context.Context, ask func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var last error
	for pause := retryPause; ; pause = min(2*pause, time.Second) {
		err := ask(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if l.doubtLayout(); !sleep(ctx, pause, nil) {
			return fmt.Errorf("%w: %w", ErrSource, last)
		}
	}
}
