package admin

import (
	"cmp"
	"math"
	"net/url"
	"slices"
	"time"

	"sluice/metadata"
)

// clientPolicies are those that say what Pulsar's producers and consumers may do.
func clientPolicies() []policy {
	type stored = metadata.Policies
	return []policy{{
		namespace: "maxProducersPerTopic", topic: "maxProducers", field: "max_producers_per_topic",
		show: func(v view) any { return v.when(v.own.MaxProducers != nil, v.inForce.Clients.MaxProducers) },
		set:  func(p *stored, data []byte) error { return setNumber(&p.MaxProducers, data, 1) },
	}, {
		namespace: "maxConsumersPerTopic", topic: "maxConsumers", field: "max_consumers_per_topic",
		show: func(v view) any { return v.when(v.own.MaxConsumers != nil, v.inForce.Clients.MaxConsumers) },
		set:  func(p *stored, data []byte) error { return setNumber(&p.MaxConsumers, data, 1) },
	}, {
		namespace: "maxConsumersPerSubscription", topic: "maxConsumersPerSubscription", field: "max_consumers_per_subscription",
		show: func(v view) any {
			return v.when(v.own.MaxConsumersPerSubscription != nil, v.inForce.Clients.MaxConsumersPerSubscription)
		},
		set: func(p *stored, data []byte) error { return setNumber(&p.MaxConsumersPerSubscription, data, 1) },
	}, {
		namespace: "maxSubscriptionsPerTopic", topic: "maxSubscriptionsPerTopic", field: "max_subscriptions_per_topic",
		show: func(v view) any { return v.when(v.own.MaxSubscriptions != nil, v.inForce.Clients.MaxSubscriptions) },
		set:  func(p *stored, data []byte) error { return setNumber(&p.MaxSubscriptions, data, 1) },
	}, {
		namespace: "subscribeRate", topic: "subscribeRate", field: "clusterSubscribeRate", byCluster: true,
		show: showSubscribeRate, set: setSubscribeRate,
	}, {
		namespace: "subscriptionTypesEnabled", topic: "subscriptionTypesEnabled", field: "subscription_types_enabled", none: []string{},
		show: showTypes, set: setTypes,
	}, {
		namespace: "subscriptionExpirationTime", topic: "subscriptionExpirationTime", field: "subscription_expiration_time_minutes",
		show: func(v view) any {
			return v.when(v.own.SubscriptionExpiryMs != nil, roundUp(v.inForce.Clients.SubscriptionExpiry, time.Minute))
		},
		set: func(p *stored, data []byte) error {
			return setNumber(&p.SubscriptionExpiryMs, data, time.Minute.Milliseconds())
		},
		value: parameterOrBody("subscriptionExpirationTime"),
	}, {
		namespace: "delayedDelivery", topic: "delayedDelivery", field: "delayed_delivery_policies",
		show: showDelay, set: setDelay,
	}, {
		namespace: "encryptionRequired", field: "encryption_required", unset: "false", none: false,
		show: func(v view) any { return v.when(v.own.EncryptionRequired != nil, v.inForce.EncryptionRequired) },
		set: func(p *stored, data []byte) error {
			p.EncryptionRequired = nil
			return decode(data, &p.EncryptionRequired)
		},
	}, {
		namespace: "subscriptionAuthMode", field: "subscription_auth_mode", unset: `"None"`, none: "None",
		show: showAuthMode, set: setAuthMode,
	}, {
		namespace: "persistence", topic: "persistence", field: "persistence",
		show: showPersistence, set: setPersistence,
	}, {
		namespace: "inactiveTopicPolicies", topic: "inactiveTopicPolicies", field: "inactive_topic_policies",
		show: func(v view) any { return v.when(false, map[string]bool{"deleteWhileInactive": false}) },
		set:  keepInactiveTopics,
	}}
}

// parameterOrBody is for a value that may come in the query.
func parameterOrBody(name string) func(url.Values, []byte, bool) ([]byte, error) {
	return func(query url.Values, body []byte, remove bool) ([]byte, error) {
		if query.Has(name) && !remove {
			return []byte(query.Get(name)), nil
		}
		return body, nil
	}
}

func showSubscribeRate(v view) any {
	rate := v.inForce.Clients.SubscribeRate
	return v.when(v.own.SubscribeRate != nil, map[string]int64{
		"subscribeThrottlingRatePerConsumer": cmp.Or(rate.Count, -1), "ratePeriodInSecond": cmp.Or(rate.Seconds, subscribePeriod),
	})
}

// subscribePeriod is Pulsar's default, in seconds.
const subscribePeriod = 30

func setSubscribeRate(p *metadata.Policies, data []byte) error {
	if p.SubscribeRate = nil; absent(data) {
		return nil
	}
	var count, seconds integer
	err := fields{"subscribeThrottlingRatePerConsumer": &count, "ratePeriodInSecond": &seconds}.decode(data)
	p.SubscribeRate = &metadata.SubscribeRate{Count: limitOf(count), Seconds: cmp.Or(int64(seconds), subscribePeriod)}
	return err
}

// limitOf reads one of Pulsar's limits, for which any number below 1 is none.
func limitOf(n integer) int64 { return max(int64(n), 0) }

func typesByName(t *metadata.SubscriptionTypes) map[string]*bool {
	return map[string]*bool{"Exclusive": &t.Exclusive, "Shared": &t.Shared, "Failover": &t.Failover, "Key_Shared": &t.KeyShared}
}

func showTypes(v view) any {
	names := []string{}
	for name, allowed := range typesByName(&v.inForce.Clients.Types) {
		if *allowed {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return v.when(v.own.SubscriptionTypes != nil, names)
}

func setTypes(p *metadata.Policies, data []byte) error {
	var names []string
	p.SubscriptionTypes = nil
	if err := decode(data, &names); err != nil || len(names) == 0 {
		return err
	}
	p.SubscriptionTypes = &metadata.SubscriptionTypes{}
	for _, name := range names {
		allowed := typesByName(p.SubscriptionTypes)[name]
		if allowed == nil {
			return invalid("a subscription's type is Exclusive, Shared, Failover or Key_Shared, not %.64q", name)
		}
		*allowed = true
	}
	return nil
}

// showDelay gives the longest delay by both its names: the Java client's, and the Go client's.
func showDelay(v view) any {
	d := v.inForce.Clients.Delay
	return v.when(v.own.DelayedDelivery != nil, map[string]any{
		"active": !d.Off, "tickTime": d.TickMs, "maxDeliveryDelayInMillis": d.MaxDelayMs, "maxDelayInMillis": d.MaxDelayMs,
	})
}

func setDelay(p *metadata.Policies, data []byte) error {
	if p.DelayedDelivery = nil; absent(data) {
		return nil
	}
	var active *bool
	var tick float64
	var java, golang integer
	err := fields{"active": &active, "tickTime": &tick, "maxDeliveryDelayInMillis": &java, "maxDelayInMillis": &golang}.decode(data)
	switch {
	case err != nil:
		return err
	case active == nil:
		return invalid("the policy needs active; false has delayed messages delivered at once")
	case tick < 0 || tick > math.MaxInt32:
		return invalid("tickTime is %v and must be from 0 to %d", tick, math.MaxInt32)
	}
	p.DelayedDelivery = &metadata.DelayedDelivery{Off: !*active, TickMs: int64(math.Ceil(tick)), MaxDelayMs: int64(cmp.Or(java, golang))}
	return nil
}

func showAuthMode(v view) any {
	if prefixed := v.own.PrefixedSubscriptions; prefixed != nil && *prefixed {
		return "Prefix"
	}
	return nil
}

func setAuthMode(p *metadata.Policies, data []byte) error {
	mode := "None"
	err := decode(data, &mode)
	if p.PrefixedSubscriptions = nil; mode == "Prefix" {
		p.PrefixedSubscriptions = new(true)
	} else if mode != "None" {
		return invalid("the mode is None or Prefix, not %.64q", mode)
	}
	return err
}

// keepInactiveTopics accepts the one policy that holds, which setup scripts often state.
func keepInactiveTopics(_ *metadata.Policies, data []byte) error {
	var deletes bool
	err := fields{"deleteWhileInactive": &deletes, "inactiveTopicDeleteMode": new(string), "maxInactiveDurationSeconds": new(integer)}.decode(data)
	if err == nil && deletes {
		return invalid("Sluice never deletes a topic for being inactive, so deleteWhileInactive must be false")
	}
	return err
}
