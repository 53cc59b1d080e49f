package migrate

import (
	"sync"
	"time"
)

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
