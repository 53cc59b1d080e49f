package migrate

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"sluice/geo/migrate/source"
)

const (
	fetchBytes, partitionBytes = 16 << 20, 4 << 20
	// leastFetchBytes is what a throttled fetch asks for at least.
	leastFetchBytes = 16 << 10
	// fetchWait is also how long a new follower may wait for its first turn.
	fetchWait = 250 * time.Millisecond
	// maxPendingBytes keeps one slow log from taking all the room.
	maxPendingBytes = 24 << 20
	fetchTimeout    = 30 * time.Second
	// maxAlone bounds the fetches of one partition that follow a round.
	maxAlone = 4
	// If more than manyPartitions have had nothing for idleTime, they are asked for only
	// once in idleTurn. Otherwise each record of a busy one would cost a request that names them all.
	manyPartitions     = 128
	idleTime, idleTurn = 2 * time.Second, 100 * time.Millisecond
)

// feeder copies the partitions that one broker leads.
type feeder struct {
	*link
	broker int32
	// resting are the followers whose last fetch failed, and when to try again.
	resting map[*follower]rest
	// busy are those that have lately had something to copy, and when.
	busy map[*follower]time.Time
	// idleUntil is when the others are next asked for.
	idleUntil time.Time
}

type rest struct {
	until time.Time
	pause time.Duration
}

func (l *link) feed(broker int32) {
	d := feeder{link: l, broker: broker, resting: map[*follower]rest{}, busy: map[*follower]time.Time{}}
	for l.ctx.Err() == nil {
		shifted := l.shifted.next()
		followers, fetch := d.plan(time.Now())
		if len(followers) == 0 {
			sleep(l.ctx, fetch.Wait, shifted)
			continue
		}
		if d.round(followers, fetch); len(followers) > len(d.busy)+manyPartitions {
			d.idleUntil = time.Now().Add(idleTurn)
		}
	}
}

// candidates are the followers that a fetch may be for, and how long it may wait.
func (d *feeder) candidates(now time.Time) ([]*follower, time.Duration) {
	maps.DeleteFunc(d.resting, func(f *follower, _ rest) bool { return f.ctx.Err() != nil })
	maps.DeleteFunc(d.busy, func(_ *follower, last time.Time) bool { return now.Sub(last) > idleTime })
	if len(d.busy) > 0 && now.Before(d.idleUntil) {
		return slices.Collect(maps.Keys(d.busy)), d.idleUntil.Sub(now)
	}
	return d.allFollowers(), fetchWait
}

// plan takes the pens of the followers that are to be fetched for now.
func (d *feeder) plan(now time.Time) (chosen []*follower, fetch source.Fetch) {
	all, longest := d.candidates(now)
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] }) // a broker fills its answer in order
	layout := d.layout.Load()
	allowance, wait := d.throttle.allowance(now)
	fetch = source.Fetch{MaxBytes: fetchBytes, PartitionBytes: partitionBytes, Wait: longest}
	for _, f := range all {
		p := layout.Partition(f.topic, f.log.Partition)
		if p.Leader.Broker != d.broker || p.TopicID != f.sourceID || f.ctx.Err() != nil {
			continue
		}
		f.mu.Lock()
		loaded, full, known, caughtUp := f.out != nil, f.pending > maxPendingBytes, f.state.Known, f.state.CaughtUp
		f.mu.Unlock()
		switch {
		case !loaded:
		case known && !caughtUp && wait > 0:
			fetch.Wait = min(fetch.Wait, wait)
		case now.Before(d.resting[f].until):
			fetch.Wait = min(fetch.Wait, d.resting[f].until.Sub(now))
		case full || !f.pen.TryLock():
			fetch.Wait = min(fetch.Wait, retryPause/5)
		default:
			chosen, fetch.Partitions, fetch.From = append(chosen, f), append(fetch.Partitions, p), append(fetch.From, f.copier.offset(p.Leader))
			if !caughtUp {
				fetch.MaxBytes = min(fetch.MaxBytes, allowance)
			}
		}
	}
	fetch.Wait = max(fetch.Wait, time.Millisecond)
	return chosen, fetch
}

func (d *feeder) round(followers []*follower, fetch source.Fetch) {
	fetched, room, alone := d.fetch(fetch), fetch.MaxBytes, 0
	for _, got := range fetched {
		room -= len(got.Records)
	}
	for i, f := range followers {
		p, got := fetch.Partitions[i], &fetched[i]
		err := d.deliver(f, p, got, false)
		if errors.Is(err, errHollow) && room > fetch.MaxBytes/2 && alone < maxAlone {
			one := fetch
			one.Partitions, one.From, one.Wait = fetch.Partitions[i:i+1], fetch.From[i:i+1], retryPause
			got, alone = &d.fetch(one)[0], alone+1
			err = d.deliver(f, p, got, true)
		}
		f.pen.Unlock()
		trouble := ""
		if err == nil || errors.Is(err, errHollow) {
			delete(d.resting, f)
		} else {
			pause := min(max(2*d.resting[f].pause, retryPause/2), d.cfg.Pace)
			d.resting[f] = rest{time.Now().Add(pause), pause}
			if !got.Skipped() && !errors.Is(err, errStopping) {
				trouble = err.Error()
				d.doubtLayout()
			}
		}
		f.mu.Lock()
		f.state.Trouble = trouble
		f.mu.Unlock()
	}
}

func (d *feeder) fetch(fetch source.Fetch) []source.Fetched {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithTimeout(d.ctx, fetchTimeout)
	defer cancel()
	watching.Go(func() { d.abandonIfDeposed(ctx, cancel, fetch.Partitions) })
	return d.source.Fetch(ctx, fetch)
}

func (d *feeder) deliver(f *follower, p source.Partition, got *source.Fetched, alone bool) error {
	f.mu.Lock()
	caughtUp := f.state.CaughtUp
	f.mu.Unlock()
	if !caughtUp {
		d.throttle.spend(len(got.Records))
	}
	if len(got.Records) > 0 || got.End > f.copier.end {
		d.busy[f] = time.Now()
	}
	return f.take(p, got, alone)
}

// abandonIfDeposed ends a fetch from a broker that hangs, once another leads in its place.
func (d *feeder) abandonIfDeposed(ctx context.Context, abandon func(), partitions []source.Partition) {
	for sleep(ctx, 2*fetchWait, nil) {
		layout := d.layout.Load()
		if !slices.ContainsFunc(partitions, func(p source.Partition) bool { return layout.Partition(p.Topic, p.Index).Leader.Broker == d.broker }) {
			abandon()
		}
	}
}
