package budget

import "testing"

func TestEachTenantLeavesRoomForTheNext(t *testing.T) {
	var s Shares
	for _, turn := range []struct {
		tenant string
		gets   int
	}{{"a", 768}, {"b", 192}, {"c", 48}, {"a", 0}, {"", 16}, {"d", 0}} {
		got := 0
		for ; s.Fits(turn.tenant, 1, 1024); got++ {
			s.Add(turn.tenant, 1)
		}
		if got != turn.gets || !s.Fits(turn.tenant, -1, 1024) {
			t.Errorf("tenant %q got %d, want %d", turn.tenant, got, turn.gets)
		}
	}
	if s.Add("a", -768); s.Room("d", 1024) != 576 || len(s.byTenant) != 3 {
		t.Errorf("after a has left, d has room for %d beside %v", s.Room("d", 1024), s.byTenant)
	}
}
