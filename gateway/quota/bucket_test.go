package quota

import (
	"testing"
	"time"

	"sluice/metadata"
)

func TestBucketHoldsOnePeriodAndGoesIntoDebt(t *testing.T) {
	const ms = time.Millisecond
	var b bucket
	now, rate := time.Now(), metadata.Rate{Bytes: 1000, Messages: 10}
	for i, step := range []struct {
		after time.Duration
		rate  metadata.Rate
		used  Amount
		wait  time.Duration
	}{
		{0, rate, Amount{1000, 1}, 0},
		{0, rate, Amount{500, 1}, 500 * ms},
		{200 * ms, rate, Amount{}, 300 * ms},
		{0, rate, Amount{0, 30}, 2000 * ms},
		{0, metadata.Rate{Bytes: 1000, Messages: 20}, Amount{}, 500 * ms}, // raised
		{0, metadata.Rate{Bytes: 10_000}, Amount{}, 0},
		{time.Hour, rate, Amount{1100, 0}, 100 * ms}, // idleness saves no more than a period
		{time.Hour, metadata.Rate{Messages: 10, Seconds: 60}, Amount{1 << 60, 11}, 6000 * ms},
		{0, metadata.Rate{Bytes: 1}, Amount{1 << 62, 0}, longestWait},
	} {
		now = now.Add(step.after)
		if wait := b.take(now, step.rate, step.used).Round(ms); wait != step.wait {
			t.Errorf("step %d: the wait is %v, want %v", i, wait, step.wait)
		}
	}
}
