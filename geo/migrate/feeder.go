package migrate

import (
	"context"
	"errors"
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
)

// feeder copies the partitions that one broker leads.
type feeder struct {
	*link
	broker int32
	// resting are the followers whose last fetch failed, and when to try again.
	resting map[*follower]rest
}

type rest struct {
	until time.Time
	pause time.Duration
}

func (l *link) feed(broker int32) {
	d := feeder{link: l, broker: broker, resting: map[*follower]rest{}}
	for l.ctx.Err() == nil {
		shifted := l.shifted.next()
		followers, fetch := d.plan(time.Now())
		if len(followers) == 0 {
			sleep(l.ctx, fetch.Wait, shifted)
			continue
		}
		d.round(followers, fetch)
	}
}

// plan takes the pens of the followers that are to be fetched for now.
func (d *feeder) plan(now time.Time) (chosen []*follower, fetch source.Fetch) {
	layout, all := d.layout.Load(), d.allFollowers()
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] }) // a broker fills its answer in order
	allowance, wait := d.throttle.allowance(now)
	fetch = source.Fetch{MaxBytes: fetchBytes, PartitionBytes: partitionBytes, Wait: fetchWait}
	for f := range d.resting {
		if f.ctx.Err() != nil {
			delete(d.resting, f)
		}
	}
	for _, f := range all {
		p := layout.Partition(f.topic, f.log.Partition)
		if p.Leader.Broker != d.broker || p.TopicID != f.sourceID || f.ctx.Err() != nil {
			continue
		}
		f.mu.Lock()
		loaded, full, replaying := f.out != nil, f.pending > maxPendingBytes, f.state.Known && !f.state.CaughtUp
		f.mu.Unlock()
		switch {
		case !loaded:
		case replaying && wait > 0:
			fetch.Wait = min(fetch.Wait, wait)
		case now.Before(d.resting[f].until):
			fetch.Wait = min(fetch.Wait, d.resting[f].until.Sub(now))
		case full || !f.pen.TryLock():
			fetch.Wait = min(fetch.Wait, retryPause/5)
		default:
			chosen, fetch.Partitions, fetch.From = append(chosen, f), append(fetch.Partitions, p), append(fetch.From, f.copier.offset(p.Leader))
			if !f.progress().CaughtUp {
				fetch.MaxBytes = min(fetch.MaxBytes, allowance)
			}
		}
	}
	fetch.Wait = max(fetch.Wait, time.Millisecond)
	return chosen, fetch
}

func (d *feeder) round(followers []*follower, fetch source.Fetch) {
	ctx, cancel := context.WithTimeout(d.ctx, fetchTimeout)
	defer cancel()
	var watching sync.WaitGroup
	watching.Go(func() { d.abandonIfDeposed(ctx, cancel, fetch.Partitions) })
	fetched := d.source.Fetch(ctx, fetch)
	cancel()
	watching.Wait()

	alone := !slices.ContainsFunc(fetched, func(got source.Fetched) bool { return len(got.Records) > 0 })
	for i, f := range followers {
		if !f.progress().CaughtUp {
			d.throttle.spend(len(fetched[i].Records))
		}
		err := f.take(fetch.Partitions[i], &fetched[i], alone)
		f.pen.Unlock()
		trouble := ""
		if err == nil {
			delete(d.resting, f)
		} else {
			pause := min(max(2*d.resting[f].pause, retryPause/2), d.cfg.Pace)
			d.resting[f] = rest{time.Now().Add(pause), pause}
			if !fetched[i].Skipped() && !errors.Is(err, errStopping) {
				trouble = err.Error()
				d.doubtLayout()
			}
		}
		f.mu.Lock()
		f.state.Trouble = trouble
		f.mu.Unlock()
	}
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

// throttle is a gateway's share of the rate of replay. It is spent after the fact.
type throttle struct {
	mu      sync.Mutex
	rate    float64 // zero is no bound
	balance float64
	at      time.Time
}

// throttleSpan is how much of the rate one fetch may take.
const throttleSpan = 250 * time.Millisecond

func (t *throttle) set(rate float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rate = rate; rate == 0 {
		t.balance = 0
	}
}

// allowance is how much to ask for, or else how long to wait.
func (t *throttle) allowance(now time.Time) (bytes int, wait time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rate == 0 {
		return fetchBytes, 0
	}
	most := t.rate * throttleSpan.Seconds()
	t.balance, t.at = min(t.balance+t.rate*now.Sub(t.at).Seconds(), most), now
	if t.balance < 0 {
		wait = time.Duration(min(-t.balance/t.rate, 1) * float64(time.Second))
	}
	return int(min(max(most, leastFetchBytes), fetchBytes)), wait
}

func (t *throttle) spend(bytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rate > 0 {
		t.balance -= float64(bytes)
	}
}
