package budget

import "sync"

// FairRoom is how much more one holder may take of something that many share. It
// may have three times what it leaves free: three quarters of the limit when it is
// alone, and never so much that the next finds nothing.
func FairRoom(held, total, limit int) int { return (3*(limit-total) - held) / 4 }

// Shares counts what each tenant holds of one thing. The zero value is empty, and
// it is safe for concurrent use.
type Shares struct {
	mu       sync.Mutex
	total    int
	byTenant map[string]int
}

// Add counts n more, or fewer, for a tenant.
func (s *Shares) Add(tenant string, n int) {
	if n == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byTenant == nil {
		s.byTenant = map[string]int{}
	}
	s.total += n
	if s.byTenant[tenant] += n; s.byTenant[tenant] == 0 {
		delete(s.byTenant, tenant)
	}
}

// Held is what a tenant has.
func (s *Shares) Held(tenant string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byTenant[tenant]
}

// Room is a tenant's FairRoom. The tenant "" is everyone, where clients are not
// told apart, and may have all that is free.
func (s *Shares) Room(tenant string, limit int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if tenant == "" {
		return limit - s.total
	}
	return FairRoom(s.byTenant[tenant], s.total, limit)
}

// Fits reports whether a tenant has room for more. It always may have less.
func (s *Shares) Fits(tenant string, more, limit int) bool {
	return more <= 0 || more <= s.Room(tenant, limit)
}
