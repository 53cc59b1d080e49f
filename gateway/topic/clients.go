package topic

import (
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	"sluice/gateway/record"
	"sluice/gateway/subscription"
	"sluice/metadata"
)

// maxJoiners bounds the consumers that are counted in one period. Others are let in uncounted.
const maxJoiners = 10_000

// joins counts how often each consumer has subscribed in the present period.
type joins struct {
	mu    sync.Mutex
	began time.Time
	seed  maphash.Seed
	count map[uint64]int64
}

type joiner struct{ host, subscription, name string }

func (j *joins) allow(who joiner, rate metadata.SubscribeRate, now time.Time) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if now.Sub(j.began) >= time.Duration(rate.Seconds)*time.Second {
		j.began, j.seed, j.count = now, maphash.MakeSeed(), map[uint64]int64{}
	}
	key := maphash.Comparable(j.seed, who)
	n := j.count[key]
	if n > 0 || len(j.count) < maxJoiners {
		j.count[key]++
	}
	return n < rate.Count
}

// checkConsumer says why the topic's policy refuses a consumer, if it does.
func (p *Partition) checkConsumer(name string, c *subscription.ConsumerConfig) error {
	policy := &p.Topic().Policy.Clients
	if !allowsType(policy.Types, c.Type) {
		return fmt.Errorf("%w: the topic's policy does not allow the type %s", subscription.ErrInvalid, c.Type)
	}
	if rate := policy.SubscribeRate; rate.Count > 0 && !p.joins.allow(joiner{host(c.Address), name, c.Name}, rate, time.Now()) {
		return fmt.Errorf("%w: the topic's policy lets a consumer subscribe %d times in %d s", subscription.ErrLimit, rate.Count, rate.Seconds)
	}
	return nil
}

func allowsType(types metadata.SubscriptionTypes, t subscription.Type) bool {
	allowed := [...]bool{
		subscription.Exclusive: types.Exclusive, subscription.Shared: types.Shared,
		subscription.Failover: types.Failover, subscription.KeyShared: types.KeyShared,
	}
	return types == metadata.SubscriptionTypes{} || int(t) >= len(allowed) || allowed[t] // the set refuses one that is unknown
}

// checkBatch says why the topic's policy refuses a producer's batch, if it does.
func (p *Partition) checkBatch(b *record.Batch) error {
	policy := &p.Topic().Policy
	delay := policy.Clients.Delay
	limited := b.DeliverAt != 0 && delay.MaxDelayMs > 0 && !delay.Off
	if b.Format != record.Pulsar || !limited && !policy.EncryptionRequired {
		return nil
	}
	var m record.PulsarMessage
	switch err := m.Open(b.Payload); {
	case err != nil:
		return err
	case policy.EncryptionRequired && !m.Encrypted:
		return fmt.Errorf("%w: the topic takes only encrypted messages", record.ErrInvalid)
	case limited && b.DeliverAt-max(m.PublishTime, 0) > delay.MaxDelayMs:
		return fmt.Errorf("%w: it is delayed by %d ms, and the topic's policy allows %d", record.ErrInvalid, b.DeliverAt-m.PublishTime, delay.MaxDelayMs)
	}
	return nil
}
