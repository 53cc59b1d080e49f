package quota

import (
	"time"

	"sluice/metadata"
)

// longestWait keeps a debt's time within what a Duration, and Kafka's milliseconds, hold.
const longestWait = 24 * time.Hour

// Amount is so much traffic.
type Amount struct {
	Bytes    int64 `json:"bytes,omitempty"`
	Messages int64 `json:"messages,omitempty"`
}

// Add adds b to a.
func (a *Amount) Add(b Amount) { a.Bytes, a.Messages = a.Bytes+b.Bytes, a.Messages+b.Messages }

// Reaches reports whether a is as much as limit in either way. Zero is no limit.
func (a Amount) Reaches(limit Amount) bool {
	return limit.Bytes > 0 && a.Bytes >= limit.Bytes || limit.Messages > 0 && a.Messages >= limit.Messages
}

// Least returns the tighter of two limits in each way.
func (a Amount) Least(b Amount) Amount {
	least := func(x, y int64) int64 {
		if x == 0 || y == 0 {
			return max(x, y)
		}
		return min(x, y)
	}
	return Amount{least(a.Bytes, b.Bytes), least(a.Messages, b.Messages)}
}

type bucketKey struct {
	scope
	direction Direction
}

// bucket keeps what has been used and not yet earned back, so that it starts full
// and a change of rate applies to the debt at once.
type bucket struct {
	rate            metadata.Rate
	bytes, messages float64
	at              time.Time
	untold          Amount // taken here since the other gateways were last told
}

func periodOf(r metadata.Rate) float64 { return float64(max(r.Seconds, 1)) }

func limits(r metadata.Rate) bool { return r.Bytes > 0 || r.Messages > 0 }

// take brings the bucket up to now, takes from it, and returns how long it is in debt.
func (b *bucket) take(now time.Time, rate metadata.Rate, used Amount) time.Duration {
	periods := max(now.Sub(b.at).Seconds(), 0) / periodOf(rate)
	b.rate, b.at = rate, now
	owed := func(level *float64, limit, used int64) float64 {
		if limit <= 0 {
			*level = 0
			return 0
		}
		*level = max(*level-periods*float64(limit), 0) + float64(used)
		return (*level/float64(limit) - 1) * periodOf(rate)
	}
	seconds := max(owed(&b.bytes, rate.Bytes, used.Bytes), owed(&b.messages, rate.Messages, used.Messages), 0)
	return time.Duration(min(seconds, longestWait.Seconds()) * float64(time.Second))
}

// full reports whether forgetting the bucket would change nothing.
func (b *bucket) full(now time.Time) bool {
	b.take(now, b.rate, Amount{})
	return b.bytes == 0 && b.messages == 0 && b.untold == Amount{}
}
