package catalog

import (
	"fmt"
	"math"
	"time"

	"sluice/metadata"
)

// Clients is what a topic allows Pulsar's producers and consumers, on each
// partition by itself. Zero is no limit.
type Clients struct {
	MaxProducers, MaxConsumers, MaxConsumersPerSubscription, MaxSubscriptions int

	SubscribeRate metadata.SubscribeRate
	Types         metadata.SubscriptionTypes
	// SubscriptionExpiry is how long a durable subscription may have no consumer before it is deleted.
	SubscriptionExpiry time.Duration
	Delay              metadata.DelayedDelivery
}

func (c Clients) with(o metadata.Policies) Clients {
	setInt(&c.MaxProducers, o.MaxProducers)
	setInt(&c.MaxConsumers, o.MaxConsumers)
	setInt(&c.MaxConsumersPerSubscription, o.MaxConsumersPerSubscription)
	setInt(&c.MaxSubscriptions, o.MaxSubscriptions)
	set(&c.SubscribeRate, o.SubscribeRate)
	set(&c.Types, o.SubscriptionTypes)
	setDuration(&c.SubscriptionExpiry, o.SubscriptionExpiryMs, 0)
	set(&c.Delay, o.DelayedDelivery)
	return c
}

func checkClients(o metadata.Policies) error {
	if r := o.SubscribeRate; r != nil && (r.Count < 0 || r.Count > math.MaxInt32 || r.Seconds < 1 || r.Seconds > maxRateSeconds) {
		return fmt.Errorf("%w: a consumer may subscribe 0 to %d times in 1 to %d seconds, not %d times in %d",
			ErrInvalidPolicy, math.MaxInt32, maxRateSeconds, r.Count, r.Seconds)
	}
	if d := o.DelayedDelivery; d != nil && (d.MaxDelayMs < 0 || d.TickMs < 0) {
		return fmt.Errorf("%w: neither the longest delay nor its tick can be negative", ErrInvalidPolicy)
	}
	return nil
}
