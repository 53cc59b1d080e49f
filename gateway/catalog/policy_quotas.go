package catalog

import (
	"cmp"
	"fmt"

	"sluice/metadata"
)

// maxPeriodSeconds is the longest time that a rate may be counted over.
const maxPeriodSeconds = 24 * 60 * 60

// CheckQuota returns ErrInvalidPolicy unless q can be a tenant's, a namespace's or a resource group's.
func CheckQuota(q metadata.Quota) error {
	if min(q.StorageBytes, q.Topics, q.Partitions, q.Connections, q.Producers, q.Consumers) < 0 {
		return fmt.Errorf("%w: a quota cannot be negative; 0 is no limit", ErrInvalidPolicy)
	}
	return cmp.Or(checkRate(&q.In), checkRate(&q.Out))
}

func checkRate(r *metadata.Rate) error {
	switch {
	case r == nil:
	case r.Bytes < 0 || r.Messages < 0:
		return fmt.Errorf("%w: a rate cannot be negative; 0 is no limit", ErrInvalidPolicy)
	case r.Seconds < 0 || r.Seconds > maxPeriodSeconds:
		return fmt.Errorf("%w: a rate's period is %d seconds and must be from 1 to %d", ErrInvalidPolicy, r.Seconds, maxPeriodSeconds)
	}
	return nil
}

func checkRates(o metadata.Policies) (err error) {
	if o.Quota != nil {
		err = CheckQuota(*o.Quota)
	}
	if o.ResourceGroup != nil {
		err = cmp.Or(err, CheckName("resource group", *o.ResourceGroup))
	}
	return cmp.Or(err, checkRate(o.RateIn), checkRate(o.RateOut), checkRate(o.SubscriptionRate))
}

// CheckName returns ErrInvalidName unless a thing of some kind may be named as a tenant may.
func CheckName(kind, name string) error { return checkEntityName(kind, name) }
