package group

import (
	"errors"
	"testing"
	"time"

	"sluice/gateway/gatewaytest"
	"sluice/gateway/offsets"
	"sluice/gateway/table"
	"sluice/metadata"
)

func TestTenantCannotFillASlot(t *testing.T) {
	t.Parallel()
	g := gatewaytest.New(t).Start(t, gatewaytest.Enforce)
	c := NewCoordinator(g, nil, nil, 0)
	defer c.Close()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	shared, err := g.Table(t.Context(), 0)
	must(err)
	s, err := c.shardOn(shared)
	must(err)
	start := func(tenant, name string, want error) {
		t.Helper()
		err := s.withGroupOrNew(offsets.Group{Namespace: metadata.Namespace{Tenant: tenant}, Name: name}, func(now time.Time, g *group) error {
			g.hasCommits = true
			s.settle(now, g)
			return nil
		})
		if !errors.Is(err, want) {
			t.Errorf("group %s of %s: got %v, want %v", name, tenant, err, want)
		}
	}
	s.places.Add("many", maxGroupsInSlot*3/4-1)
	start("many", "last", nil)
	start("many", "more", ErrNoRoom)
	c.bytes.Add("large", maxGatewayBytes*3/4)
	start("large", "more", ErrNoRoom)
	start("modest", "first", nil)

	// The share is checked before the size of the write, so one value will do.
	if err := shared.Write(t.Context(), table.Put(table.Offsets.With("large"), make([]byte, 97<<20))); !errors.Is(err, table.ErrFull) {
		t.Errorf("a write of more than a tenant's share: %v", err)
	}
}
