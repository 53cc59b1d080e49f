package slot

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/id"
	"sluice/internal/rpc"
	"sluice/metadata"
	"sluice/metadata/metadatatest"
)

// peerPort opens a peer port. Closing it is what the kernel does for a killed process.
func peerPort(t *testing.T, store *metadata.Store) (addr string, closePort func()) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	succeed(t, err)
	server, served := rpc.NewServer(rpc.ServerConfig{Cluster: store.Cluster().ID}), make(chan struct{})
	go func() {
		defer close(served)
		_ = server.Serve(l)
	}()
	closePort = func() {
		_ = server.Close()
		<-served
	}
	t.Cleanup(closePort)
	return l.Addr().String(), closePort
}

func joinAt(t *testing.T, store *metadata.Store, node id.Node, addr string) *Map {
	t.Helper()
	return joinWith(t, Config{Store: store, Self: metadata.Gateway{Node: node, PeerAddr: addr}, LeaseTTL: time.Hour})
}

func TestCrashIsNotLeftToTheLease(t *testing.T) {
	store := metadatatest.New(t)
	addr, closePort := peerPort(t, store)
	balancer, b, c := joinAt(t, store, 1, addr), join(t, store, 2), join(t, store, 3)
	awaitShares(t, balancer, b, c)
	kept := slices.Concat(b.Claims(), c.Claims())
	crash(balancer)
	closePort()
	awaitShares(t, b, c)
	if slices.ContainsFunc(kept, func(c *Claim) bool { return !c.held() }) {
		t.Error("a survivor lost a slot")
	}
}

func TestPortThatAlwaysRefusesCostsOneRegistration(t *testing.T) {
	store := metadatatest.New(t)
	addr, closePort := peerPort(t, store)
	closePort()
	walled := joinAt(t, store, 1, addr)
	first := walled.Self().Session
	other := join(t, store, 2)
	await(t, walled, "it registers again", func() bool { return walled.Self().Session > first })
	second := walled.Self().Session
	awaitShares(t, walled, other)

	// A watch that began later is refused several times meanwhile.
	refusals := make(chan struct{})
	watch := rpc.Watch(addr, store.Cluster().ID, nil, patience, func(rpc.Presence) {
		select {
		case refusals <- struct{}{}:
		default:
		}
	})
	for range 4 {
		<-refusals
	}
	succeed(t, watch.Close())
	if succeed(t, walled.Sync(t.Context())); walled.Self().Session != second {
		t.Error("it was thrown out again")
	}
}

func TestSilentGatewayIsEvictedOnlyIfItAlsoStopsRenewing(t *testing.T) {
	t.Parallel()
	store := metadatatest.New(t)
	joinAs := func(node id.Node, ttl time.Duration) *Map {
		return joinWith(t, Config{Store: store, Self: metadata.Gateway{Node: node}, LeaseTTL: ttl})
	}
	watcher, cutOff, hung := joinAs(1, 10*time.Second), joinAs(2, 10*time.Second), joinAs(3, 10*time.Second)
	awaitShares(t, watcher, cutOff, hung)
	crash(hung)
	session := cutOff.Self().Session
	watcher.doubt(session, true)
	watcher.doubt(hung.Self().Session, true)
	awaitShares(t, watcher, cutOff)
	if cutOff.Self().Session != session {
		t.Error("a gateway that renews its lease was evicted")
	}
	if err := hung.state.Load().registration.Renew(t.Context()); err != nil {
		t.Errorf("the hung gateway's lease was waited out: %v", err)
	}
}

func TestEvictionSparesALaterRunOfTheNode(t *testing.T) {
	store := metadatatest.New(t)
	old := join(t, store, 1)
	seen := old.Self()
	crash(old)
	join(t, store, 1)
	if ended, err := store.EndSession(t.Context(), seen); ended || err != nil {
		t.Errorf("ending the earlier session returned %v, %v", ended, err)
	}
}

func TestSlotMovesOnlyAfterItsOwnerHasDrainedIt(t *testing.T) {
	store := metadatatest.New(t)
	var waves atomic.Int32
	joinWith(t, Config{Store: store, Self: metadata.Gateway{Node: 1}, LeaseTTL: patience, Drain: func(ctx context.Context, claims []*Claim) int {
		waves.Add(1)
		wave := claims[:min(len(claims), 200)]
		for _, c := range wave {
			c.Withdraw()
			if _, err := c.owner.Claim(c.Slot); !errors.Is(err, ErrNotOwner) || !c.held() {
				t.Errorf("withdrawn slot %d takes new work, or has ended", c.Slot)
			}
		}
		if err := claims[0].Confirm(context.WithoutCancel(ctx)); errors.Is(err, ErrNotOwner) {
			t.Error("a slot moved while it was being drained")
		}
		return len(wave)
	}})
	heir := join(t, store, 2)
	await(t, heir, "it has its share", func() bool { return len(heir.Claims()) == 512 })
	if waves.Load() != 3 {
		t.Errorf("512 slots moved in %d waves of 200", waves.Load())
	}
}

func TestMoveThatIsCancelledDuringItsDrainLeavesTheSlotServed(t *testing.T) {
	store := metadatatest.New(t)
	var cancelling atomic.Bool
	owner := joinWith(t, Config{Store: store, Self: metadata.Gateway{Node: 1}, LeaseTTL: patience, Drain: func(_ context.Context, claims []*Claim) int {
		if c := claims[0]; cancelling.Load() {
			c.Withdraw()
			if err := c.owner.Assign(t.Context(), map[id.Slot]id.Node{c.Slot: 1}); err != nil && t.Context().Err() == nil {
				t.Error(err)
			}
		}
		return len(claims)
	}})
	heir := join(t, store, 2)
	awaitShares(t, owner, heir)
	cancelling.Store(true)
	old := owner.Claims()[0]
	succeed(t, heir.Assign(t.Context(), map[id.Slot]id.Node{old.Slot: 2}))
	await(t, owner, "the owner serves the slot at the next epoch", func() bool {
		claim, err := owner.Claim(old.Slot)
		return err == nil && claim.Epoch == old.Epoch+1
	})
}

func TestLeaverHandsAllOverWithoutTheBalancer(t *testing.T) {
	store := metadatatest.New(t)
	balancer, leaver, stayer := join(t, store, 1), join(t, store, 2), join(t, store, 3)
	awaitShares(t, balancer, leaver, stayer)
	crash(balancer)
	had := len(leaver.Claims())
	moved, err := leaver.Leave(t.Context())
	if succeed(t, err); moved != had || len(leaver.Claims()) != 0 {
		t.Errorf("%d of %d slots moved, and %d are left", moved, had, len(leaver.Claims()))
	}
	await(t, stayer, "it has half", func() bool { return len(stayer.Claims()) == 512 })
}

func TestLastToLeaveKeepsItsSlots(t *testing.T) {
	store := metadatatest.New(t)
	a, b := join(t, store, 1), join(t, store, 2)
	awaitShares(t, a, b)
	_, err := a.Leave(t.Context())
	succeed(t, err)
	await(t, b, "it has every slot", func() bool { return len(b.Claims()) == b.Count() })
	if moved, err := b.Leave(t.Context()); moved != 0 || err != nil || len(a.Claims()) != 0 {
		t.Errorf("it moved %d slots, with error %v; the first to leave has %d", moved, err, len(a.Claims()))
	}
}

func TestAnswersWaitForAFailoverButNotForEver(t *testing.T) {
	t.Parallel()
	store := metadatatest.New(t)
	other, m := join(t, store, 1), join(t, store, 2)
	awaitShares(t, other, m)
	session := other.Self().Session

	began := time.Now()
	m.doubt(session, true)
	if m.AwaitFailover(t.Context()); time.Since(began) < failoverTime {
		t.Errorf("with an owner out of reach, it waited for %v", time.Since(began))
	}
	if m.AwaitFailover(t.Context()); time.Since(m.state.Load().failingSince) < failoverTime {
		t.Error("the same failover began again")
	}

	crash(other)
	_, err := store.EndSession(t.Context(), other.Self())
	succeed(t, errors.Join(err, m.Sync(t.Context())))
	if m.AwaitFailover(t.Context()); len(m.Claims()) != m.Count() && time.Since(m.state.Load().failingSince) < failoverTime {
		t.Errorf("it returned with %d slots taken over", len(m.Claims()))
	}
}
