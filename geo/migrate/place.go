package migrate

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/internal/id"
)

// place keeps a follower on each partition that is copied and owned here, and a feeder for each leader.
func (l *link) place() {
	feeders := map[int32]bool{} // they last as long as the link, and a cluster has few brokers
	for {
		changed, moved, shifted := l.changed.next(), l.cfg.Gateway.Slots().Changed(), l.shifted.next()
		l.placeFollowers()
		layout := l.layout.Load()
		for _, f := range l.allFollowers() {
			if broker := layout.Partition(f.topic, f.log.Partition).Leader.Broker; broker >= 0 && !feeders[broker] {
				feeders[broker] = true
				l.running.Go(func() { l.feed(broker) })
			}
		}
		sleep(l.ctx, retryPause/5, nil)
		select {
		case <-changed:
		case <-moved:
		case <-shifted:
		case <-time.After(l.cfg.Pace):
		case <-l.ctx.Done():
			return
		}
	}
}

func (l *link) placeFollowers() {
	slots, wanted, total := l.cfg.Gateway.Slots(), map[id.Log]topic{}, 0
	for _, t := range l.topics(nil) {
		if !t.running() || t.here == nil {
			continue
		}
		total += int(t.here.Partitions)
		for index := range t.here.Partitions {
			if claim, err := slots.Claim(slots.OfPartition(t.here.Name, index)); err == nil && claim.Serves() {
				wanted[id.Log{Topic: t.Topic, Partition: index}] = t
			}
		}
	}
	l.throttle.set(float64(l.migration().Rate) * float64(len(wanted)) / float64(max(total, 1)))
	l.mu.Lock()
	defer l.mu.Unlock()
	for log, f := range l.followers {
		if _, stays := wanted[log]; !stays {
			f.stop()
		}
	}
	for log, t := range wanted {
		if l.followers[log] == nil { // one that is ending goes first, so that a log has one writer
			f := newFollower(l, t, log)
			l.followers[log] = f
			l.running.Go(func() {
				f.run()
				l.mu.Lock()
				delete(l.followers, log)
				l.mu.Unlock()
				l.shifted.raise()
			})
		}
	}
}

func (l *link) follower(log id.Log) *follower {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.followers[log]
}

func (l *link) allFollowers() []*follower {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.followers))
}

// tend does for the followers what is on no path of a record.
func (l *link) tend() {
	for sleep(l.ctx, l.cfg.Pace/2, nil) {
		ctx, cancel := context.WithTimeout(l.ctx, askTimeout)
		var trims errgroup.Group
		trims.SetLimit(parallel)
		for _, f := range l.allFollowers() {
			if f.tick(time.Now()); f.untrimmed() {
				trims.Go(func() error { return f.trim(ctx) })
			}
		}
		l.note("trim", trims.Wait())
		cancel()
		l.jobs.expire(time.Now())
	}
}
