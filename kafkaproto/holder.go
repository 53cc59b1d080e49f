package kafkaproto

import (
	"sluice/internal/budget"
	"sluice/metadata"
)

// holder is whose a fetch session or a share session is. No other may use it.
type holder struct {
	principal    string
	home, within metadata.Namespace
	// tenant is whose share it counts against. It is empty if clients are not told apart.
	tenant string
}

func (s *session) holder() holder {
	if !s.authority().Enforced() {
		return holder{home: s.namespace}
	}
	p := s.principal.Load()
	return holder{principal: p.Name, home: p.Home, within: p.Within, tenant: p.Home.Tenant}
}

// usage counts something of which a gateway has only so much, for each tenant and for all.
type usage struct {
	total    int
	byTenant map[string]int
}

// fits reports whether a tenant may have more.
func (u *usage) fits(tenant string, more, limit int) bool {
	return more <= 0 || u.total+more <= limit && (tenant == "" || budget.Fair(u.byTenant[tenant]+more, u.total+more, limit))
}

func (u *usage) add(tenant string, n int) {
	if u.byTenant == nil {
		u.byTenant = map[string]int{}
	}
	u.total += n
	if u.byTenant[tenant] += n; u.byTenant[tenant] == 0 {
		delete(u.byTenant, tenant)
	}
}
