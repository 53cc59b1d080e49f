package proxy

import (
	"sync"

	"sluice/internal/budget"
)

// tenants gives each tenant that is producing a part of the memory for that. A gateway
// leaves a throttled Produce unread, so the proxy holds it for as long as the quota says.
type tenants struct {
	limit int64

	mu     sync.Mutex
	byName map[string]*tenant
}

type tenant struct {
	memory   *budget.Budget
	sessions int // by tenants.mu
}

// join returns a tenant's budget, which lasts until every session that has joined it leaves.
func (ts *tenants) join(name string) (memory *budget.Budget, leave func()) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byName[name]
	if t == nil {
		t = &tenant{memory: budget.New(ts.limit)}
		ts.byName[name] = t
	}
	t.sessions++
	return t.memory, func() {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		if t.sessions--; t.sessions == 0 {
			delete(ts.byName, name)
		}
	}
}

// reserveForTenant comes before the reservation that all share, so a tenant that has had its part is in nobody's way.
func (c *call) reserveForTenant(length int) error {
	if !c.server.cfg.Auth.Enforced() {
		return nil
	}
	if c.tenantMemory == nil {
		c.tenantMemory, c.leaveTenant = c.server.tenants.join(c.login.principal.Home.Tenant)
	}
	c.tenantPart.Budget = c.tenantMemory
	return c.reserve(&c.tenantPart, length)
}
