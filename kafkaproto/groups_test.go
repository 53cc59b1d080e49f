package kafkaproto

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
)

func TestGroupLifeInEveryVersion(t *testing.T) {
	t.Parallel()
	c, n := startGroupCluster(t)
	for v := range int16(10) {
		name := fmt.Sprint("v", v)
		find := &kmsg.FindCoordinatorRequest{Version: min(v, 6), CoordinatorKey: name, CoordinatorKeys: []string{name}}
		found := c.send(n, find)().(*kmsg.FindCoordinatorResponse)
		if v >= 4 {
			found.Host, found.Port = found.Coordinators[0].Host, found.Coordinators[0].Port
		}
		if addr := fmt.Sprintf("%s:%d", found.Host, found.Port); addr != n.addr {
			t.Fatalf("%s: the coordinator is at %s", name, addr)
		}

		member := c.form(n, joinRequest(v, name, ""))
		beat := &kmsg.HeartbeatRequest{Version: min(v, 4), Group: name, MemberID: member, Generation: 1}
		c.expectCode("heartbeat", c.send(n, beat)().(*kmsg.HeartbeatResponse).ErrorCode, nil)
		commit := commitRequest(max(v, 2), name, "orders")
		c.expectCode("outsider's commit", c.commit(n, commit), kerr.UnknownMemberID)
		commit.MemberID, commit.Generation = member, 1
		c.expectCode("commit", c.commit(n, commit), nil)
		wantEpoch := map[bool]int32{true: 7, false: -1}[v >= 6]
		if got := c.committed(n, max(v, 1), name, "orders"); got.Offset != 42 || *got.Metadata != "note" || got.LeaderEpoch != wantEpoch {
			t.Fatalf("%s: fetched %+v", name, got)
		}
		d := c.describe(n, min(v, 6), name)
		if m := d.Members[0]; d.State != "Stable" || d.Protocol != "range" || m.MemberID != member ||
			m.ClientID != "app" || m.ClientHost != "/127.0.0.1" || string(m.MemberAssignment) != "opaque" {
			t.Fatalf("%s: described %+v", name, d)
		}

		remove := func() int16 {
			req := &kmsg.DeleteGroupsRequest{Version: min(v, 2), Groups: []string{name}}
			return c.send(n, req)().(*kmsg.DeleteGroupsResponse).Groups[0].ErrorCode
		}
		leave := func() int16 {
			req := &kmsg.LeaveGroupRequest{Version: min(v, 5), Group: name, MemberID: member, Members: []kmsg.LeaveGroupRequestMember{{MemberID: member}}}
			resp := c.send(n, req)().(*kmsg.LeaveGroupResponse)
			if v < 3 {
				return resp.ErrorCode
			}
			return resp.Members[0].ErrorCode
		}
		c.expectCode("deleting a live group", remove(), kerr.NonEmptyGroup)
		c.expectCode("leave", leave(), nil)
		c.expectCode("delete", remove(), nil)
		c.expectCode("deleting again", remove(), kerr.GroupIDNotFound)
		c.expectCode("leaving no group", leave(), kerr.UnknownMemberID)
		c.expectCode("heartbeat to no group", c.heartbeat(n, name, member), kerr.UnknownMemberID)
		c.expectCode("commit to no group", c.commit(n, commit), map[bool]*kerr.Error{true: kerr.GroupIDNotFound, false: kerr.IllegalGeneration}[v >= 9])
		d = c.describe(n, min(v, 6), name)
		c.expectCode("describing no group", d.ErrorCode, map[bool]*kerr.Error{true: kerr.GroupIDNotFound}[v >= 6])
		if got := c.committed(n, max(v, 1), name, "orders"); d.State != "Dead" || got.Offset != -1 {
			t.Fatalf("%s: once deleted it is %s, with offset %d", name, d.State, got.Offset)
		}
	}
}

func TestBadGroupRequestsGetKafkasErrors(t *testing.T) {
	t.Parallel()
	c, n := startGroupCluster(t)
	for want, edit := range map[*kerr.Error]func(*kmsg.JoinGroupRequest){
		kerr.InvalidGroupID:            func(r *kmsg.JoinGroupRequest) { r.Group = "" },
		kerr.InvalidSessionTimeout:     func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 5999 },
		kerr.InconsistentGroupProtocol: func(r *kmsg.JoinGroupRequest) { r.Protocols = nil },
		kerr.UnknownMemberID:           func(r *kmsg.JoinGroupRequest) { r.MemberID = "stranger" },
		kerr.MessageTooLarge:           func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Metadata = make([]byte, 1<<20) },
	} {
		req := joinRequest(9, "g", "")
		edit(req)
		c.expectCode("join", c.send(n, req)().(*kmsg.JoinGroupResponse).ErrorCode, want)
	}
	c.expectCode("a refused join makes no group", c.describe(n, 6, "g").ErrorCode, kerr.GroupIDNotFound)
	c.expectCode("a long name", c.commit(n, commitRequest(9, strings.Repeat("g", 40_000), "orders")), kerr.InvalidGroupID)

	for kind, want := range map[int8]*kerr.Error{1: nil, 2: nil, 9: kerr.InvalidRequest} {
		req := &kmsg.FindCoordinatorRequest{Version: 6, CoordinatorType: kind, CoordinatorKeys: []string{"g:AAAAAAAAAAAAAAAAAAAAAQ:0"}}
		c.expectCode("find", c.send(n, req)().(*kmsg.FindCoordinatorResponse).Coordinators[0].ErrorCode, want)
	}
}

func TestListGroupsFilters(t *testing.T) {
	t.Parallel()
	c, n := startGroupCluster(t)
	worker := joinRequest(9, "workers", "")
	worker.ProtocolType = "connect"
	c.form(n, worker)
	c.expectCode("commit", c.commit(n, commitRequest(9, "simple", "orders")), nil)
	n.stop()
	n = c.start(1)

	simple, workers := "simple//Empty/classic", "workers/connect/Stable/classic"
	for _, tc := range []struct{ states, types, want []string }{
		{want: []string{simple, workers}},
		{states: []string{" stable"}, want: []string{workers}},
		{states: []string{"Empty", "Dead"}, types: []string{"Classic"}, want: []string{simple}},
		{types: []string{"consumer"}},
	} {
		resp := c.send(n, &kmsg.ListGroupsRequest{Version: 5, StatesFilter: tc.states, TypesFilter: tc.types})().(*kmsg.ListGroupsResponse)
		c.expectCode("list", resp.ErrorCode, nil)
		var got []string
		for _, g := range resp.Groups {
			got = append(got, strings.Join([]string{g.Group, g.ProtocolType, g.GroupState, g.GroupType}, "/"))
		}
		if !slices.Equal(got, tc.want) {
			t.Errorf("states %q and types %q: listed %q, want %q", tc.states, tc.types, got, tc.want)
		}
	}
}

func TestMovedSlotSendsWaitersOnAndKeepsTheGeneration(t *testing.T) {
	t.Parallel()
	c, first := startGroupCluster(t)
	// Which slots move is the balancer's choice, so there is a group in several.
	members, waiters := map[string]string{}, map[string]func() kmsg.Response{}
	for i := range 32 {
		name := fmt.Sprint("g", i)
		members[name] = c.form(first, joinRequest(3, name, ""))
		waiters[name] = c.send(first, joinRequest(3, name, ""))
		c.until("the join is parked", func() bool { return c.describe(first, 6, name).State == "PreparingRebalance" })
	}
	second := c.start(2)
	var moved string
	c.until("a group moves", func() bool {
		slots := second.gateway.Slots()
		for moved = range members {
			if _, err := slots.Claim(slots.OfKey(catalog.Default(), moved)); err == nil {
				return true
			}
		}
		return false
	})
	c.expectCode("the parked join", waiters[moved]().(*kmsg.JoinGroupResponse).ErrorCode, kerr.NotCoordinator)
	c.expectCode("heartbeat to the old owner", c.heartbeat(first, moved, members[moved]), kerr.NotCoordinator)
	c.expectCode("commit to the old owner", c.commit(first, commitRequest(9, moved, "orders")), kerr.NotCoordinator)
	c.expectCode("heartbeat to the new owner", c.heartbeat(second, moved, members[moved]), nil)
}

func TestDeadMemberOfALoadedGroupExpires(t *testing.T) {
	t.Parallel()
	c, n := startGroupCluster(t)
	join := joinRequest(9, "g", "")
	join.SessionTimeoutMillis = 6000
	c.form(n, join)
	n.stop()
	n = c.start(1)
	c.until("the group is empty", func() bool { return c.describe(n, 6, "g").State == "Empty" })
}
