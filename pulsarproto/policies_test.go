package pulsarproto

import (
	"testing"

	"sluice/metadata"
	"sluice/pulsarproto/wire"
)

func TestLimitsOnClientsAreRefusedWithPulsarsCodes(t *testing.T) {
	r := newRig(t, metadata.Policies{
		MaxProducers: new(int64(1)), MaxConsumersPerSubscription: new(int64(1)), MaxSubscriptions: new(int64(1)),
		SubscriptionTypes: &metadata.SubscriptionTypes{Shared: true},
	})
	p := r.producing(javaClient)
	p.refused(&wire.Producer{Topic: orders, ProducerID: 1}, wire.ProducerBusy, "allows 1")
	p.refused(subscriptionOf(failover), wire.NotAllowedError, "type Failover")
	ask[wire.Success](p, subscriptionOf(shared))
	second := subscriptionOf(shared)
	second.ConsumerID = 1
	p.refused(second, wire.ConsumerBusy, "no more consumers")
	second.Subscription = "other"
	p.refused(second, wire.NotAllowedError, "allows 1")
}
