package quota

import (
	"math"
	"sync"
	"time"

	"sluice/internal/id"
	"sluice/metadata"
)

// intake measures what partitions take in, for those whose rate out is relative to that.
type intake struct {
	mu        sync.Mutex
	began     time.Time // this second
	now, last map[id.Log]Amount
}

// turn begins the second that it now is. The caller holds mu.
func (i *intake) turn() {
	seconds := time.Since(i.began) / time.Second
	switch {
	case seconds == 1:
		i.began, i.last, i.now = i.began.Add(time.Second), i.now, map[id.Log]Amount{}
	case seconds > 1:
		i.began, i.last, i.now = time.Now(), nil, map[id.Log]Amount{}
	}
}

func (i *intake) note(u *Use, used Amount) {
	if t := u.Topic; u.Direction != In || t == nil || !t.Policy.Rates.Out.Relative && !t.Policy.Rates.Subscription.Relative {
		return
	}
	log := id.Log{Topic: u.Topic.ID, Partition: u.Partition}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.turn()
	used.Add(i.now[log])
	i.now[log] = used
}

// raise adds to a relative rate what came in during this second or, if that was more, the last.
func (i *intake) raise(rate metadata.Rate, u *Use) metadata.Rate {
	if !rate.Relative {
		return rate
	}
	log := id.Log{Topic: u.Topic.ID, Partition: u.Partition}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.turn()
	add := func(limit *int64, now, last int64) {
		if *limit > 0 {
			*limit += min(max(now, last)*max(rate.Seconds, 1), math.MaxInt64-*limit)
		}
	}
	add(&rate.Bytes, i.now[log].Bytes, i.last[log].Bytes)
	add(&rate.Messages, i.now[log].Messages, i.last[log].Messages)
	return rate
}
