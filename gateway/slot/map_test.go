package slot

import (
	"context"
	"errors"
	"hash/fnv"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"sluice/internal/id"
	"sluice/metadata"
	"sluice/metadata/metadatatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is also the lease time, so that no lease runs out unless a test means it to.
const patience = time.Minute

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func joinWith(t *testing.T, cfg Config) *Map {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience/2)
	defer cancel()
	began := time.Now()
	m, err := Join(ctx, cfg)
	succeed(t, err)
	t.Logf("node %d joined in %v", m.Self().Node, time.Since(began))
	t.Cleanup(func() { succeed(t, m.Close(context.Background())) })
	return m
}

func join(t *testing.T, store *metadata.Store, node id.Node) *Map {
	t.Helper()
	return joinWith(t, Config{Store: store, Self: metadata.Gateway{Node: node}, LeaseTTL: patience})
}

// await also tests Changed: nothing else wakes it.
func await(t *testing.T, m *Map, what string, holds func() bool) {
	t.Helper()
	deadline := time.After(patience / 2)
	for {
		changed := m.Changed()
		if holds() {
			return
		}
		select {
		case <-changed:
		case <-deadline:
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func awaitShares(t *testing.T, maps ...*Map) {
	t.Helper()
	for _, m := range maps {
		await(t, m, "the shares are even", func() bool {
			s, shares := m.state.Load(), map[id.Node]int{}
			for _, o := range s.owners {
				shares[o.Node]++
			}
			uneven := func(g *Map) bool {
				extra := shares[g.self.Node] - m.Count()/len(maps)
				return extra < 0 || extra > 1
			}
			return s.ownerless() == 0 && !slices.ContainsFunc(maps, uneven) && len(m.Claims()) == shares[m.self.Node]
		})
	}
}

// crash stops m's work and its view, and leaves its lease and claims as they are.
func crash(m *Map) {
	m.stop()
	m.workers.Wait()
	m.view.Close()
}

func TestHashIsFoldedFNV(t *testing.T) {
	m, ns := &Map{count: 1024}, metadata.Namespace{Tenant: "public", Name: "default"}
	reference := fnv.New64a()
	_, _ = reference.Write([]byte("public/default/orders"))
	first := id.Slot(reference.Sum64()>>32^reference.Sum64()) % 1024
	if got := m.OfKey(ns, "orders"); got != first {
		t.Errorf("the key is in slot %d, want %d", got, first)
	}
	for _, p := range []int32{0, 1, 1023, 99_999} {
		if got, want := m.OfPartition(metadata.TopicName{Namespace: ns, Name: "orders"}, p), (first+id.Slot(p))%1024; got != want {
			t.Errorf("partition %d is in slot %d, want %d", p, got, want)
		}
	}
}

func TestLoneGatewayOwnsEverySlot(t *testing.T) {
	registry := prometheus.NewRegistry()
	m := joinWith(t, Config{Store: metadatatest.New(t), LeaseTTL: patience, Metrics: registry}) // node 0 is a node
	claim, err := m.Claim(1023)
	succeed(t, err)
	succeed(t, claim.Confirm(t.Context()))
	if got := m.Owner(1023); got != (Owner{Epoch: 1, Live: true}) || len(m.Claims()) != 1024 {
		t.Errorf("owner %+v, with %d claims", got, len(m.Claims()))
	}
	if _, err := m.Claim(1024); !errors.Is(err, ErrNotOwner) {
		t.Errorf("claiming a slot that does not exist returned %v", err)
	}
	families, err := registry.Gather()
	succeed(t, err)
	gauges := map[string]float64{}
	for _, f := range families {
		gauges[f.GetName()] = f.Metric[0].GetGauge().GetValue()
	}
	if gauges["sluice_slots_owned"] != 1024 || gauges["sluice_gateways"] != 1 {
		t.Errorf("metrics are %v", gauges)
	}

	succeed(t, m.Close(t.Context()))
	if err := claim.Confirm(t.Context()); !errors.Is(err, ErrNotOwner) || claim.Context().Err() == nil {
		t.Errorf("after Close, Confirm returned %v", err)
	}
}

func TestSlotsFollowGatewaysThatComeAndGo(t *testing.T) {
	store := metadatatest.New(t)
	a := join(t, store, 3)
	before := a.Claims()
	b, c := join(t, store, 1), join(t, store, 2)
	awaitShares(t, a, b, c)
	for _, claim := range before {
		now, _ := a.Claim(claim.Slot)
		if kept := now == claim; kept != (claim.Context().Err() == nil) || kept != (claim.Confirm(t.Context()) == nil) {
			t.Fatalf("slot %d: kept is %v, but the claim disagrees", claim.Slot, kept)
		}
	}
	if got := c.Gateways(); !reflect.DeepEqual(got, []metadata.Gateway{b.Self(), c.Self(), a.Self()}) {
		t.Errorf("gateways are %v", got)
	}

	kept := slices.Concat(b.Claims(), c.Claims())
	succeed(t, a.Close(t.Context())) // the balancer
	awaitShares(t, b, c)
	if slices.ContainsFunc(kept, func(c *Claim) bool { return !c.held() }) {
		t.Error("a survivor lost a slot")
	}
}

func TestRestartTakesItsOwnSlotsBackWithoutTheBalancer(t *testing.T) {
	store := metadatatest.New(t)
	balancer, old := join(t, store, 1), join(t, store, 2)
	awaitShares(t, balancer, old)
	crash(balancer)
	crash(old)

	restarted := join(t, store, 2)
	if !slices.EqualFunc(old.Claims(), restarted.Claims(), func(was, is *Claim) bool {
		return is.Slot == was.Slot && is.Epoch == was.Epoch+1 && is.Revision > was.Revision
	}) {
		t.Errorf("it had %d claims, and has %d or other ones", len(old.Claims()), len(restarted.Claims()))
	}
}

func TestSilentGatewayLosesItsSlots(t *testing.T) {
	store := metadatatest.New(t)
	crash(joinWith(t, Config{Store: store, Self: metadata.Gateway{Node: 1}, LeaseTTL: time.Second}))
	awaitShares(t, join(t, store, 2))
}

func TestRenewalOutlastsTheLease(t *testing.T) {
	t.Parallel()
	store := metadatatest.New(t)
	m := joinWith(t, Config{Store: store, Self: metadata.Gateway{Node: 1}, LeaseTTL: 3 * time.Second})
	session := m.Self().Session
	clock, err := store.RegisterGateway(t.Context(), metadata.Gateway{Node: 2}, 4*time.Second, true)
	succeed(t, err)
	await(t, m, "a longer lease runs out", func() bool {
		s := m.state.Load()
		return s.Revision > metadata.Revision(clock.Gateway.Session) && !slices.ContainsFunc(s.Gateways, func(g metadata.Gateway) bool { return g.Session == clock.Gateway.Session })
	})
	if m.Self().Session != session {
		t.Error("the gateway lost its registration")
	}
}

func TestGatewayNoticesThatItsLeaseHasGone(t *testing.T) {
	m := join(t, metadatatest.New(t), 1)
	old := m.Claims()[0]
	succeed(t, m.state.Load().registration.End(t.Context()))
	await(t, m, "it owns the slots again", func() bool { return !old.held() && len(m.Claims()) == m.Count() })
	if got := m.Claims()[0].Epoch; got != old.Epoch+1 || m.Err() != nil {
		t.Errorf("epoch %d after %d, and error %v", got, old.Epoch, m.Err())
	}
}

func TestDisplacedProcessStaysOut(t *testing.T) {
	store := metadatatest.New(t)
	first := join(t, store, 1)
	old := first.Claims()[0]
	second := join(t, store, 1)
	if err := old.Confirm(t.Context()); !errors.Is(err, ErrNotOwner) {
		t.Errorf("the displaced process confirmed its claim: %v", err)
	}
	await(t, first, "it gives up", func() bool { return first.Err() != nil })
	if !errors.Is(first.Err(), metadata.ErrDisplaced) || len(first.Claims()) != 0 {
		t.Errorf("error %v, with %d claims", first.Err(), len(first.Claims()))
	}
	succeed(t, first.Close(t.Context()))
	gateways, err := store.Gateways(t.Context())
	succeed(t, err)
	if !reflect.DeepEqual(gateways, []metadata.Gateway{second.Self()}) || len(second.Claims()) != second.Count() {
		t.Errorf("gateways are %v, and the second has %d claims", gateways, len(second.Claims()))
	}
}

func TestFencedClaimIsReplacedAtTheNextEpoch(t *testing.T) {
	store := metadatatest.New(t)
	balancer, m := join(t, store, 1), join(t, store, 2)
	awaitShares(t, balancer, m)
	before := m.Claims()
	fenced := before[0]
	fenced.Fenced()
	if now, _ := m.Claim(fenced.Slot); now == fenced || !errors.Is(context.Cause(fenced.Context()), ErrNotOwner) {
		t.Error("the claim outlived its fence")
	}
	await(t, m, "the slot is taken again", func() bool { return len(m.Claims()) == len(before) })
	fenced.Fenced() // a late report harms nothing
	if after := m.Claims(); after[0].Epoch != fenced.Epoch+1 || !slices.Equal(after[1:], before[1:]) {
		t.Errorf("epoch %d after %d, or other claims changed", after[0].Epoch, fenced.Epoch)
	}
}

func TestClaimOutlivesEtcdButCannotBeConfirmed(t *testing.T) {
	store := metadatatest.New(t)
	m, err := Join(t.Context(), Config{Store: store, LeaseTTL: patience})
	succeed(t, err)
	claim := m.Claims()[0]
	succeed(t, store.Close())
	if err := claim.Confirm(t.Context()); err == nil || errors.Is(err, ErrNotOwner) || !claim.held() {
		t.Errorf("Confirm returned %v, and held is %v", err, claim.held())
	}
	if err := m.Close(t.Context()); !errors.Is(err, metadata.ErrClosed) {
		t.Errorf("Close returned %v", err)
	}
}

func TestAssignedNodeIDsDiffer(t *testing.T) {
	cfg := Config{Store: metadatatest.New(t), AssignNode: true, LeaseTTL: patience}
	a, b := joinWith(t, cfg), joinWith(t, cfg)
	if a.Self().Node == 0 || a.Self().Node == b.Self().Node {
		t.Errorf("nodes %d and %d", a.Self().Node, b.Self().Node)
	}
}
