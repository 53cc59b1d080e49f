package txn

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"sluice/gateway/client"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/record"
	"sluice/internal/id"
	"sluice/metadata"
)

func confined(name, tenant string) Caller {
	return Caller{Owner: Owner{Name: name, Within: metadata.Namespace{Tenant: tenant}, Tenant: tenant}}
}

// farLane is one that the owner's node must call the other for.
func (r *rig) farLane() (lane uint64) {
	for r.Gateway.Slots().Owner(r.owner.slotOfLane(lane)).Node != 1 {
		lane++
	}
	return lane
}

func (r *rig) beginAs(by Caller, lane uint64) id.Txn {
	r.Helper()
	serial, err := r.owner.Begin(r.Context(), by, lane, time.Hour)
	r.OK(err)
	return Anonymous(lane, serial)
}

func TestTransactionStaysItsOwnersAcrossAFailover(t *testing.T) {
	r := newRig(t)
	ctx, lane, alice := t.Context(), r.farLane(), confined("alice", "acme")
	hers, ownerless := r.beginAs(alice, lane), r.beginAs(Caller{}, lane)
	member := Member{Participant: Log(id.Log{Topic: r.Record().ID, Partition: r.Index}), Omitted: 13}
	r.OK(r.owner.Enlist(ctx, alice, hers, []Member{member}))
	check := func() {
		for _, other := range []Caller{confined("bob", "acme"), confined("alice", "globex"), {Owner: Owner{Name: "alice", Tenant: "acme"}}} {
			r.Is(r.owner.Enlist(ctx, other, hers, nil), ErrNotOwner)
			r.Is(r.owner.Decide(ctx, other, hers, record.Abort), ErrNotOwner)
		}
		r.Is(r.owner.Decide(ctx, alice, ownerless, record.Abort), ErrNotOwner)
		status, err := Inspect(ctx, r.Gateway, r.owner.peers, hers)
		if err != nil || status.Phase != Open || status.Owner != alice.Owner || len(status.Members) != 1 || status.Members[0] != member {
			t.Fatalf("its status is %+v, %v", status, err)
		}
	}
	check()
	r.coordinator.stop()
	r.Eventually("the other gateway has the lane", func() bool { return r.owner.Enlist(ctx, alice, hers, nil) == nil })
	check()
	r.OK(r.owner.Decide(ctx, alice, hers, record.Commit))
	r.OK(r.owner.Decide(ctx, Caller{Owner: Owner{Name: "admin"}, Superuser: true}, ownerless, record.Abort))
}

func TestOneTenantCannotFillALane(t *testing.T) {
	r := newRig(t)
	ctx, lane, alice := t.Context(), r.farLane(), confined("alice", "acme")
	large := r.beginAs(alice, lane)
	var members []Member
	for i := range maxShareBytes / maxNameBytes {
		members = append(members, Member{Participant: Subscription(id.Log{}, fmt.Sprintf("%0*d", maxNameBytes, i))})
	}
	r.Is(r.coordinator.Enlist(ctx, alice, large, members), ErrShare)
	var err error
	for i := 0; err == nil && i < len(members); i++ { // the rest of the share, in smaller pieces
		err = r.coordinator.Enlist(ctx, alice, large, members[len(members)-1-i:][:1])
	}
	for i := 0; i == 0 || err == nil && i < 1000; i++ {
		_, err = r.owner.Begin(ctx, confined("bob", "acme"), lane, time.Hour)
	}
	r.Is(err, ErrShare)
	r.beginAs(confined("alice", "globex"), lane)
	r.OK(r.owner.Decide(ctx, alice, large, record.Abort))
	r.Eventually("its end makes room", func() bool {
		_, err := r.owner.Begin(ctx, alice, lane, time.Hour)
		return err == nil
	})
}

func TestStateWithoutAnOwnerKeepsItsFirstForm(t *testing.T) {
	stored, _ := hex.DecodeString(strings.Join([]string{
		"01", "01", "00", "00000000000000030000000000000007", "000000000000ea60", "0000000000000005", "0000000000000006",
		"ffffffffffffffffffff", "ffffffffffffffffffff", "0000", "00",
	}, ""))
	want := state{Phase: Open, Txn: Anonymous(3, 7), Timeout: 60_000, Began: 5, Updated: 6, Producer: nobody(), Last: nobody()}
	if got, owner, err := parseState(stored); err != nil || got != want || owner != (Owner{}) {
		t.Errorf("read %+v, %+v, %v", got, owner, err)
	}
	if got := want.encode(Owner{}); string(got) != string(stored) {
		t.Errorf("wrote %x", got)
	}
}

func TestOneTenantsTransactionalIDsLeaveRoomForAnothers(t *testing.T) {
	t.Parallel()
	g := gatewaytest.New(t).Start(t, gatewaytest.Enforce)
	peers := client.New(g, nil)
	defer peers.Close()
	c := New(Config{Gateway: g, Peers: peers})
	defer c.Close()
	c.bytes.Add("acme", maxGatewayBytes/4*3)
	for tenant, want := range map[string]error{"acme": ErrNoRoom, "globex": nil} {
		name := Name{Namespace: gatewaytest.AddNamespace(t, g, tenant, "ns"), ID: "id"}
		if _, err := c.Init(t.Context(), name, nil, time.Minute); !errors.Is(err, want) {
			t.Errorf("%s got %v, want %v", tenant, err, want)
		}
	}
}
