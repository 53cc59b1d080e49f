package gateway

import (
	"time"

	"sluice/gateway/auth"
	"sluice/gateway/quota"
	"sluice/internal/id"
)

// meter is the quotas as one partition's subscriptions see them.
type meter struct {
	gateway *Gateway
	log     id.Log
}

func (m meter) use(subscription string) quota.Use {
	u := quota.Use{Direction: quota.Out, Topic: m.gateway.catalog.ByID(m.log.Topic), Partition: m.log.Partition, Subscription: subscription}
	if u.Topic != nil {
		u.Namespace = u.Topic.Name.Namespace
	}
	return u
}

func (m meter) Charge(subscription string, sent quota.Amount) time.Duration {
	return m.gateway.quotas.Charge(m.use(subscription), sent)
}

func (m meter) Portion(subscription string) quota.Amount {
	return m.gateway.quotas.Portion(m.use(subscription))
}

// Connect counts a connection against the quotas of its principal's home. A superuser's
// is not counted, so that one can always get in, and its seat is nil.
func (g *Gateway) Connect(p *auth.Principal) (*quota.Seat, error) {
	if g.auth.Enforced() && g.auth.Allows(p, auth.Alter, auth.Cluster()) {
		return nil, nil
	}
	return g.quotas.Connect(p.Home)
}
