package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"sluice/gateway/catalog"
	"sluice/internal/config"
)

// policies has pulsar-admin's names for verbs and flags.
func policies() []policy {
	return append([]policy{{
		name: "retention", about: "how long and how much is kept",
		routes: [2]string{"retention", "retention"}, bind: bindRetention,
	}, {
		name: "message-ttl", about: "how long subscriptions keep what they have not acknowledged",
		routes: [2]string{"messageTTL", "messageTTL"}, bind: bindTTL,
	}, {
		name: "backlog-quota", about: "the limits on a subscription's backlog",
		routes: [2]string{"backlogQuota", "backlogQuota"}, bind: bindQuota, getSuffix: "Map",
		bindRemove: func(flags *pflag.FlagSet) func() string { return bindQuotaType(flags).query },
	}, {
		name: "deduplication", about: "whether what a Pulsar producer sends again is dropped",
		routes: [2]string{"deduplication", "deduplicationEnabled"},
		bind:   bindSwitch(func(on bool) any { return on }),
	}, {
		name: "auto-topic-creation", about: "whether a topic is created by using it",
		routes: [2]string{"autoTopicCreation", ""}, bind: bindAutoTopicCreation,
	}, {
		name: "auto-subscription-creation", about: "whether a subscription is created by using it",
		routes: [2]string{"autoSubscriptionCreation", "autoSubscriptionCreation"},
		bind:   bindSwitch(func(on bool) any { return map[string]bool{"allowAutoSubscriptionCreation": on} }),
	}, {
		name: "max-unacked-messages-per-consumer", about: "the limit on a consumer's unacknowledged messages",
		routes: [2]string{"maxUnackedMessagesPerConsumer", "maxUnackedMessagesOnConsumer"}, bind: bindMaxUnacked,
	}, {
		name: "max-unacked-messages-per-subscription", about: "the limit on a subscription's unacknowledged messages",
		routes: [2]string{"maxUnackedMessagesPerSubscription", "maxUnackedMessagesOnSubscription"}, bind: bindMaxUnacked,
	}, {
		name: "max-message-size", about: "the largest batch that a producer may send",
		routes: [2]string{"maxMessageSize", "maxMessageSize"}, bind: bindMaxMessageSize,
	}}, slices.Concat(tierPolicies(), placementPolicies(), clientPolicies(), schemaPolicies(), recordPolicies())...)
}

// seconds is a flag for a duration that, as in pulsar-admin, may be a bare number of them.
type seconds int64

func (s *seconds) Type() string   { return "duration" }
func (s *seconds) String() string { return config.FormatDuration(time.Duration(*s) * time.Second) }

func (s *seconds) Set(text string) error {
	if n, err := strconv.ParseUint(text, 10, 31); err == nil {
		*s = seconds(n)
		return nil
	}
	d, err := config.ParseDuration(text)
	if err == nil && (d < 0 || d%time.Second != 0) {
		err = fmt.Errorf("%q is not a whole number of seconds", text)
	}
	*s = seconds(d / time.Second)
	return err
}

// retention is what the flags of set-retention say. Negative is no limit.
type retention struct {
	age  time.Duration
	size int64
}

func (r *retention) bind(flags *pflag.FlagSet) {
	flags.VarP(config.Limit(&r.age, config.Duration(&r.age, 0, math.MaxInt64)), "time", "t", "how long records are kept, or unlimited")
	flags.VarP(config.Limit(&r.size, config.Size(&r.size, 0, math.MaxInt64)), "size", "s", "how much of each partition is kept, or unlimited")
}

// body is in Pulsar's units. To round down to them would delete what was meant to stay.
func (r *retention) body(flags *pflag.FlagSet) (any, error) {
	const mebibyte = 1 << 20
	minutes, size := int64(r.age/time.Minute), r.size/mebibyte
	switch {
	case r.age < 0:
		minutes = -1
	case r.age%time.Minute != 0:
		return nil, config.Errorf("time", "%s is not a whole number of minutes", config.FormatDuration(r.age))
	}
	switch {
	case r.size < 0:
		size = -1
	case r.size%mebibyte != 0:
		return nil, config.Errorf("size", "%s is not a whole number of MiB", config.FormatSize(r.size))
	}
	return map[string]int64{"retentionTimeInMinutes": minutes, "retentionSizeInMB": size}, require(flags, "time", "size")
}

func bindRetention(flags *pflag.FlagSet, _ level) setter {
	var r retention
	r.bind(flags)
	return func() (string, any, error) {
		body, err := r.body(flags)
		return "", body, err
	}
}

func bindTTL(flags *pflag.FlagSet, at level) setter {
	var ttl seconds
	name := [...]string{"messageTTL", "ttl"}[at]
	flags.VarP(&ttl, name, "t", "how long a message may go unacknowledged; 0 is for ever")
	return func() (string, any, error) {
		if at == topicLevel {
			return fmt.Sprintf("?messageTTL=%d", ttl), nil, require(flags, name)
		}
		return "", ttl, require(flags, name)
	}
}

// quotaType says which of the two backlog quotas a command is about.
type quotaType struct{ name string }

const sizeQuota, ageQuota = "destination_storage", "message_age"

func bindQuotaType(flags *pflag.FlagSet) *quotaType {
	q := &quotaType{sizeQuota}
	flags.VarP(config.Choice(&q.name, sizeQuota, ageQuota), "type", "t", "the quota on size, "+sizeQuota+", or on age, "+ageQuota)
	return q
}

func (q *quotaType) query() string { return "?backlogQuotaType=" + q.name }

func bindQuota(flags *pflag.FlagSet, _ level) setter {
	var size int64
	var age seconds
	var action string
	kind := bindQuotaType(flags)
	flags.VarP(config.Limit(&size, config.Size(&size, 0, math.MaxInt64)), "limit", "l", "the largest backlog in a partition, or unlimited")
	flags.Var(&age, "limitTime", "the greatest age of a backlog, with --type "+ageQuota)
	flags.VarP(config.Choice(&action, "producer_request_hold", "producer_exception", "consumer_backlog_eviction"),
		"policy", "p", "what happens beyond the limit: producer_request_hold, producer_exception or consumer_backlog_eviction")
	return func() (string, any, error) {
		limit, other, body := "limit", "limitTime", map[string]any{"policy": action, "limitSize": size}
		if kind.name == ageQuota {
			limit, other, body = other, limit, map[string]any{"policy": action, "limitTime": age}
		}
		if flags.Changed(other) {
			return "", nil, config.Errorf(other, "it has no effect on the quota of --type %s", kind.name)
		}
		return kind.query(), body, require(flags, limit, "policy")
	}
}

func bindSwitch(body func(on bool) any) func(*pflag.FlagSet, level) setter {
	return func(flags *pflag.FlagSet, _ level) setter {
		enable, disable := flags.BoolP("enable", "e", false, "turn it on"), flags.BoolP("disable", "d", false, "turn it off")
		return func() (string, any, error) {
			if *enable == *disable {
				return "", nil, errors.New("give either --enable or --disable")
			}
			return "", body(*enable), nil
		}
	}
}

func bindAutoTopicCreation(flags *pflag.FlagSet, at level) setter {
	kind, partitions := "non-partitioned", int32(0)
	flags.VarP(config.Choice(&kind, kind, "partitioned"), "type", "t", "what a Pulsar client creates: non-partitioned or partitioned")
	flags.VarP(config.Int(&partitions, 1, math.MaxInt32), "num-partitions", "n", "the number of partitions, with --type partitioned")
	return bindSwitch(func(on bool) any {
		return map[string]any{"allowAutoTopicCreation": on, "topicType": kind, "defaultNumPartitions": partitions}
	})(flags, at)
}

func bindMaxUnacked(flags *pflag.FlagSet, at level) setter {
	var n int32
	flags.VarP(config.Int(&n, 0, math.MaxInt32), "maxNum", [...]string{"c", "m"}[at], "the number of messages; 0 is no limit")
	return func() (string, any, error) { return "", n, require(flags, "maxNum") }
}

func bindMaxMessageSize(flags *pflag.FlagSet, _ level) setter {
	var size int64
	flags.VarP(config.Size(&size, 1, catalog.MaxMessageBytes), "max-message-size", "m", "the size")
	return func() (string, any, error) { return "", size, require(flags, "max-message-size") }
}
