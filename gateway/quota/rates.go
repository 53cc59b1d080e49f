package quota

import (
	"context"
	"time"

	"sluice/gateway/catalog"
	"sluice/metadata"
)

const (
	// portions is in how many turns a second's traffic is read, so that readers take turns and debts stay short.
	portions = 4
	// slack is a wait that is too short to sleep for. The debt stays, so nothing is gained by it.
	slack = 2 * time.Millisecond
	// maxClientBuckets is for each namespace. Clients beyond it share one.
	maxClientBuckets = 10_000
)

// Use is where traffic goes. It is held to every rate that is on what it names.
type Use struct {
	Direction Direction
	Namespace metadata.Namespace
	// Topic is in Namespace. It is nil while it is not known, and so then is the rest of the path.
	Topic        *catalog.Topic
	Partition    int32
	Subscription string
	// Client is nil but for Kafka's.
	Client *Client
}

// limit is a rate on a scope.
type limit struct {
	scope
	rate metadata.Rate
}

// limitsOn appends the rates that a use is held to.
func (q *Quotas) limitsOn(u *Use, found []limit) []limit {
	d, quotas := u.Direction, q.catalog.QuotasOf(u.Namespace)
	if rate := d.of(quotas.Tenant.In, quotas.Tenant.Out); limits(rate) {
		found = append(found, limit{tenantScope(u.Namespace.Tenant), rate})
	}
	if rate := d.of(quotas.Namespace.In, quotas.Namespace.Out); limits(rate) {
		found = append(found, limit{namespaceScope(u.Namespace), rate})
	}
	if quotas.ResourceGroup != "" {
		if rate := q.groupRate(quotas.ResourceGroup, d); limits(rate) {
			found = append(found, limit{scope{Level: ofGroup, Name: quotas.ResourceGroup}, rate})
		}
	}
	if u.Client != nil {
		found = q.index.limitsOn(u.Namespace, *u.Client, d, found)
	}
	t := u.Topic
	if t == nil {
		return found
	}
	if own := t.Overrides.Quota; own != nil && limits(d.of(own.In, own.Out)) {
		found = append(found, limit{topicScope(t), d.of(own.In, own.Out)})
	}
	if rate := d.of(t.Policy.Rates.In, t.Policy.Rates.Out); limits(rate) {
		found = append(found, limit{scope{Level: ofPartition, Topic: t.ID, partition: u.Partition}, q.intake.raise(rate, u)})
	}
	if rate := t.Policy.Rates.Subscription; u.Subscription != "" && limits(rate) {
		found = append(found, limit{scope{Level: ofSubscription, Topic: t.ID, partition: u.Partition, Name: u.Subscription}, q.intake.raise(rate, u)})
	}
	return found
}

// Charge counts traffic that has passed, and returns how long the next must wait.
func (q *Quotas) Charge(u Use, used Amount) (wait time.Duration) {
	q.intake.note(&u, used)
	var room [4]limit
	found := q.limitsOn(&u, room[:0])
	if len(found) == 0 {
		return 0
	}
	now := time.Now()
	q.mu.Lock()
	for _, l := range found {
		b := q.bucketLocked(bucketKey{l.scope, u.Direction}, used != Amount{})
		if b == nil {
			continue
		}
		if wait = max(wait, b.take(now, l.rate, used)); l.Level <= ofGroup {
			b.untold.Add(used)
		}
	}
	q.mu.Unlock()
	if wait > 0 && used != (Amount{}) {
		q.delayed.WithLabelValues(u.Direction.String()).Inc()
	}
	return wait
}

// Wait returns how long traffic must wait. Having waited that long, it has its turn even
// if others have made a new debt, or the quickest would starve the rest.
func (q *Quotas) Wait(u Use) time.Duration { return q.Charge(u, Amount{}) }

// Portion is about how much a reader should take in one turn. Zero is no limit.
func (q *Quotas) Portion(u Use) (portion Amount) {
	var room [4]limit
	for _, l := range q.limitsOn(&u, room[:0]) {
		turns := portions * max(l.rate.Seconds, 1)
		share := func(n int64) int64 { return n/turns + min(n%turns, 1) }
		portion = portion.Least(Amount{share(l.rate.Bytes), share(l.rate.Messages)})
	}
	return portion
}

// bucketLocked returns nil for one that is full, unless it is wanted.
func (q *Quotas) bucketLocked(key bucketKey, wanted bool) *bucket {
	b := q.buckets[key]
	if b == nil && key.Level == ofClient && q.clientBuckets[key.Namespace] >= maxClientBuckets {
		key.client = Entity{}
		b = q.buckets[key]
	}
	if b == nil && wanted {
		b = new(bucket)
		if q.buckets[key] = b; key.Level == ofClient {
			q.clientBuckets[key.Namespace]++
		}
	}
	return b
}

func (q *Quotas) forgetBucketLocked(key bucketKey) {
	if delete(q.buckets, key); key.Level == ofClient {
		if q.clientBuckets[key.Namespace]--; q.clientBuckets[key.Namespace] == 0 {
			delete(q.clientBuckets, key.Namespace)
		}
	}
}

// Holds reports whether Await would wait.
func (q *Quotas) Holds(u Use) bool { return q.Wait(u) > slack }

// Await returns when it is the turn of some traffic, which a raised quota brings forward.
func (q *Quotas) Await(ctx context.Context, u Use) error {
	wait := q.Wait(u)
	for turn := time.Now().Add(wait); wait > slack; wait = min(time.Until(turn), q.Wait(u)) {
		select {
		case <-time.After(min(wait, time.Second)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
