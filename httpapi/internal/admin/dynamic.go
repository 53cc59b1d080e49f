package admin

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"sluice/gateway/catalog"
	"sluice/metadata"
)

func dynamicRoutes() []route {
	type r = request
	const path = adminPath + "/brokers/configuration"
	return []route{
		local("GET", path, monitor, (*r).listSettings),
		fresh("GET", path+"/values", monitor, (*r).getDynamicSettings),
		fresh("GET", path+"/runtime", monitor, (*r).getSettingsInForce),
		fresh("POST", path+"/{name}/{value}", superuser, (*r).changeSetting),
		fresh("DELETE", path+"/{name}", superuser, (*r).changeSetting),
	}
}

// setting is one of Pulsar's dynamic settings of a broker: here, a policy on the whole cluster.
type setting struct {
	// show gives the value in force, and whether the cluster's policies set it.
	show func(*metadata.Policies, *catalog.Policy) (value string, set bool)
	// set takes an empty value to unset it.
	set func(p *metadata.Policies, value string) error
}

func settings() map[string]setting {
	type (
		stored = metadata.Policies
		policy = catalog.Policy
	)
	all := map[string]setting{
		"allowAutoTopicCreation": {
			show: func(o *stored, p *policy) (string, bool) {
				return strconv.FormatBool(p.AutoCreate.Allowed), o.AutoCreate != nil
			},
			set: func(o *stored, value string) error {
				allowed, err := parseSwitch(value)
				if o.AutoCreate = nil; allowed != nil {
					o.AutoCreate = &metadata.AutoCreate{Allowed: *allowed}
				}
				return err
			},
		},
		"allowAutoSubscriptionCreation": switchSetting(func(o *stored, p *policy) (**bool, bool) {
			return &o.AutoCreateSubscriptions, p.AutoCreateSubscriptions
		}),
		"brokerDeduplicationEnabled": switchSetting(func(o *stored, p *policy) (**bool, bool) { return &o.Deduplicate, p.Deduplicate }),

		"maxProducersPerTopic":     numberSetting(1, func(o *stored, p *policy) (**int64, int) { return &o.MaxProducers, p.Clients.MaxProducers }),
		"maxConsumersPerTopic":     numberSetting(1, func(o *stored, p *policy) (**int64, int) { return &o.MaxConsumers, p.Clients.MaxConsumers }),
		"maxSubscriptionsPerTopic": numberSetting(1, func(o *stored, p *policy) (**int64, int) { return &o.MaxSubscriptions, p.Clients.MaxSubscriptions }),
		"maxConsumersPerSubscription": numberSetting(1, func(o *stored, p *policy) (**int64, int) {
			return &o.MaxConsumersPerSubscription, p.Clients.MaxConsumersPerSubscription
		}),
		"maxUnackedMessagesPerConsumer": numberSetting(1, func(o *stored, p *policy) (**int64, int) {
			return &o.MaxUnackedPerConsumer, p.MaxUnackedPerConsumer
		}),
		"maxUnackedMessagesPerSubscription": numberSetting(1, func(o *stored, p *policy) (**int64, int) {
			return &o.MaxUnackedPerSubscription, p.MaxUnackedPerSubscription
		}),
		"subscriptionExpirationTimeMinutes": numberSetting(time.Minute.Milliseconds(), func(o *stored, p *policy) (**int64, int) {
			return &o.SubscriptionExpiryMs, int(p.Clients.SubscriptionExpiry / time.Minute)
		}),
	}
	for _, rate := range []struct {
		messages, bytes string
		field           func(*stored) **metadata.Rate
	}{
		{"maxPublishRatePerTopicInMessages", "maxPublishRatePerTopicInBytes", func(o *stored) **metadata.Rate { return &o.RateIn }},
		{"dispatchThrottlingRatePerTopicInMsg", "dispatchThrottlingRatePerTopicInByte", func(o *stored) **metadata.Rate { return &o.RateOut }},
		{"dispatchThrottlingRatePerSubscriptionInMsg", "dispatchThrottlingRatePerSubscriptionInByte", func(o *stored) **metadata.Rate { return &o.SubscriptionRate }},
	} {
		all[rate.messages] = rateSetting(rate.field, math.MaxInt32, func(r *metadata.Rate) *int64 { return &r.Messages })
		all[rate.bytes] = rateSetting(rate.field, math.MaxInt64, func(r *metadata.Rate) *int64 { return &r.Bytes })
	}
	return all
}

func parseSwitch(value string) (on *bool, err error) {
	if value == "true" || value == "false" {
		on = new(value == "true")
	} else if value != "" {
		err = invalid("the value is %.64q and must be true or false", value)
	}
	return on, err
}

func parseLimit(value string, most int64) (int64, error) {
	n, err := strconv.ParseInt(cmp.Or(value, "0"), 10, 64)
	if err != nil || n < 0 || n > most {
		return 0, invalid("the value is %.64q and must be a whole number from 0 to %d", value, most)
	}
	return n, nil
}

func switchSetting(of func(*metadata.Policies, *catalog.Policy) (field **bool, inForce bool)) setting {
	return setting{
		show: func(o *metadata.Policies, p *catalog.Policy) (string, bool) {
			field, on := of(o, p)
			return strconv.FormatBool(on), *field != nil
		},
		set: func(o *metadata.Policies, value string) (err error) {
			field, _ := of(o, &catalog.Policy{})
			*field, err = parseSwitch(value)
			return err
		},
	}
}

// numberSetting is stored in units that are scale times finer.
func numberSetting(scale int64, of func(*metadata.Policies, *catalog.Policy) (field **int64, inForce int)) setting {
	return setting{
		show: func(o *metadata.Policies, p *catalog.Policy) (string, bool) {
			field, n := of(o, p)
			return strconv.Itoa(n), *field != nil
		},
		set: func(o *metadata.Policies, value string) error {
			field, _ := of(o, &catalog.Policy{})
			n, err := parseLimit(value, math.MaxInt32)
			if *field = new(n * scale); value == "" {
				*field = nil
			}
			return err
		},
	}
}

// rateSetting is one part of a rate, which no flag sets.
func rateSetting(field func(*metadata.Policies) **metadata.Rate, most int64, part func(*metadata.Rate) *int64) setting {
	return setting{
		show: func(o *metadata.Policies, _ *catalog.Policy) (string, bool) {
			n := *part(cmp.Or(*field(o), &metadata.Rate{}))
			return strconv.FormatInt(n, 10), n != 0
		},
		set: func(o *metadata.Policies, value string) (err error) {
			*field(o) = cmp.Or(*field(o), &metadata.Rate{})
			*part(*field(o)), err = parseLimit(value, most)
			return err
		},
	}
}

func (r *request) listSettings(context.Context) (any, error) {
	return slices.Sorted(maps.Keys(settings())), nil
}

func (r *request) getDynamicSettings(context.Context) (any, error) { return r.showSettings(false), nil }
func (r *request) getSettingsInForce(context.Context) (any, error) { return r.showSettings(true), nil }

func (r *request) showSettings(all bool) map[string]string {
	own, inForce, values := r.catalog.Dynamic(), r.catalog.Defaults(), map[string]string{}
	for name, s := range settings() {
		if value, set := s.show(&own, &inForce); set || all {
			values[name] = value
		}
	}
	return values
}

// changeSetting sets the value in the path, or else leaves it to the flags again.
func (r *request) changeSetting(ctx context.Context) (any, error) {
	s, ok := settings()[r.path["name"]]
	if !ok {
		return nil, invalid("%.128q cannot be changed while the cluster runs; GET %s/brokers/configuration lists what can", r.path["name"], adminPath)
	}
	return nil, r.catalog.UpdateDynamic(ctx, func(p *metadata.Policies) error { return s.set(p, r.path["value"]) })
}
