package group

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

var errDisk = errors.New("the bookies are down")

func TestNewcomerRebalancesTheGroup(t *testing.T) {
	a, b := dynamic("a"), dynamic("b")
	s := stableScene(t, a)
	second := s.enter(b)
	s.parked(second)
	s.is(s.heartbeat(a), ErrRebalancing)
	s.answered(s.sync(a.Identity), ErrRebalancing)
	s.expectJoined(s.join(a), "a", "range of a", "range of b")
	s.expectJoined(second, "a")
	s.expectGroup(Completing, 2)
	s.is(s.heartbeat(b), nil)
	s.is(s.g.heartbeat(s.now, a.Identity, 1), ErrIllegalGeneration)
}

func TestAssignmentIsDurableBeforeAnyoneHasIt(t *testing.T) {
	a, b, c := dynamic("a"), dynamic("b"), dynamic("c")
	s := stableScene(t, a, b, c)
	s.join(a)
	s.join(b)
	s.join(c)
	follower, leader := s.sync(b.Identity), s.sync(a.Identity)
	s.parked(follower)
	s.parked(leader)
	s.finishStores(nil)
	s.expectAssignment(leader, "a")
	s.expectAssignment(follower, "b")

	s.failOver()
	s.expectGroup(Stable, 4)
	s.is(s.heartbeat(a), nil)
	s.expectAssignment(s.sync(c.Identity), "c")
	s.pass(session, a, b)
	s.expectMembers("a", "b")
}

func TestFailedStoreRebalancesAndLateOneIsIgnored(t *testing.T) {
	a := dynamic("a")
	s := newScene(t)
	s.enter(a)
	sync := s.sync(a.Identity)
	s.finishStores(errDisk)
	s.answered(sync, errDisk)
	s.expectGroup(Preparing, 1)

	s.join(a)
	sync = s.sync(a.Identity)
	s.enter(dynamic("b"))
	s.answered(sync, ErrRebalancing)
	s.join(a)
	sync = s.sync(a.Identity)
	s.finishStore(nil) // of generation 2
	s.parked(sync)
	s.expectGroup(Completing, 3)
}

func TestMemberIDIsGivenFirstAndLapses(t *testing.T) {
	a, b := dynamic("a"), dynamic("b")
	a.RequireID, b.RequireID = true, true
	s := newScene(t)
	if id := s.answered(s.enter(a), ErrMemberIDRequired).joined.MemberID; id != "a" {
		t.Fatalf("given id %q", id)
	}
	s.answered(s.enter(b), ErrMemberIDRequired)
	s.expectMembers()
	first := s.join(a)
	s.parked(first) // b is on its way
	s.pass(session)
	s.expectJoined(first, "a", "range of a")
	s.answered(s.join(b), ErrUnknownMember)
}

func TestRepeatedJoinRebalancesOnlyForLeaderOrChange(t *testing.T) {
	a, b := dynamic("a"), dynamic("b")
	s := stableScene(t, a, b)
	s.expectJoined(s.join(b), "a")
	s.expectGroup(Stable, 2)

	lost := s.join(a)
	s.expectGroup(Preparing, 2)
	again := s.join(a)
	s.answered(lost, ErrRebalancing)
	s.join(b)
	s.expectJoined(again, "a", "range of a", "range of b")
	s.expectJoined(s.join(a), "a", "range of a", "range of b")
	s.syncAll()
	s.expectGroup(Stable, 3)

	// A cooperative member that gave up partitions says so in its metadata.
	b = dynamic("b")
	b.Protocols[0].Metadata = []byte("owns less")
	s.parked(s.join(b))
	s.expectJoined(s.join(a), "a", "range of a", "owns less")
}

func TestProtocolIsElectedAmongThoseAllSupport(t *testing.T) {
	s := stableScene(t, dynamic("a", "only-a", "range", "sticky"), dynamic("b", "sticky", "range"))
	if s.g.protocol != "range" {
		t.Fatalf("a tie went to %q", s.g.protocol)
	}
	s = stableScene(t, dynamic("a", "range", "sticky"), dynamic("b", "sticky", "range"), dynamic("c", "own", "sticky", "range"))
	if s.g.protocol != "sticky" {
		t.Fatalf("elected %q", s.g.protocol)
	}
	s.answered(s.enter(dynamic("d", "own")), ErrInconsistentProtocol)
	worker := dynamic("d")
	worker.ProtocolType = "connect"
	s.answered(s.enter(worker), ErrInconsistentProtocol)
	wrong := Sync{Identity: Identity{MemberID: "a"}, Generation: 3, Protocol: new("range")}
	s.answered(s.request(func(t ticket) { s.g.sync(s.now, t, wrong) }), ErrInconsistentProtocol)
	s.expectGroup(Stable, 3)
}

func TestSilentLeaderExpiresAndWaitingMemberDoesNot(t *testing.T) {
	a, b := dynamic("a"), dynamic("b")
	s := stableScene(t, a, b)
	s.pass(session-time.Second, b)
	s.expectGroup(Stable, 2)
	s.pass(time.Second, b)
	s.is(s.heartbeat(a), ErrUnknownMember)
	s.expectJoined(s.join(b), "b", "range of b")

	s = stableScene(t, a, b)
	waiting := s.join(a)
	s.pass(rebalanceTime-time.Second, b) // b heartbeats, but is stuck and never joins
	s.parked(waiting)
	s.pass(time.Second, b)
	s.expectJoined(waiting, "a", "range of a")
}

func TestLeaderThatNeverSyncsIsRemoved(t *testing.T) {
	a, b := dynamic("a"), dynamic("b")
	s := stableScene(t, a)
	s.enter(b)
	s.join(a)
	sync := s.sync(b.Identity)
	s.pass(rebalanceTime, a)
	s.answered(sync, ErrRebalancing)
	s.expectMembers("b")
}

func TestNewcomerDoesNotWaitForEver(t *testing.T) {
	a := dynamic("a")
	a.RebalanceTimeout = time.Hour
	s := stableScene(t, a)
	join := s.enter(dynamic("b"))
	s.pass(newMemberTimeout, a)
	s.answered(join, ErrUnknownMember)
	s.expectMembers("a")
}

func TestLastLeaveEmptiesTheGroupDurably(t *testing.T) {
	a, b := dynamic("a"), static("b", "i")
	s := stableScene(t, a, b)
	errs := s.leave(Identity{"x", "i"}, Identity{"", "j"}, Identity{}, Identity{"", "i"}, b.Identity)
	for i, want := range []error{ErrFenced, ErrUnknownMember, ErrUnknownMember, nil, ErrUnknownMember} {
		s.is(errs[i], want)
	}
	s.expectGroup(Preparing, 2)
	s.is(s.leave(a.Identity)[0], nil)
	s.finishStores(nil)
	s.failOver()
	s.expectGroup(Empty, 3)
	if !s.g.deadline().IsZero() || s.g.protocolType != "consumer" {
		t.Fatalf("deadline %v, protocol type %q", s.g.deadline(), s.g.protocolType)
	}
}

func TestWhoMayCommit(t *testing.T) {
	a := dynamic("a")
	s := newScene(t)
	commit := func(who Identity, generation int32) error { return s.g.mayCommit(s.now, who, generation) }
	s.is(commit(Identity{}, -1), nil)
	s.is(commit(a.Identity, 0), ErrUnknownMember)
	s.enter(a)
	s.is(commit(a.Identity, 1), ErrRebalancing)
	s.syncAll()
	s.is(commit(Identity{}, -1), ErrUnknownMember)
	s.is(commit(a.Identity, 0), ErrIllegalGeneration)
	for range 3 { // commits alone keep it alive
		s.pass(session - time.Second)
		s.is(commit(a.Identity, 1), nil)
	}
	s.enter(dynamic("b"))
	s.is(commit(a.Identity, 1), nil)
}

func TestJoinIsValidated(t *testing.T) {
	for i, c := range []struct {
		edit func(*Join)
		want error
	}{
		{func(j *Join) { j.SessionTimeout = minSessionTimeout }, nil},
		{func(j *Join) { j.SessionTimeout = maxSessionTimeout }, nil},
		{func(j *Join) { j.SessionTimeout = minSessionTimeout - 1 }, ErrInvalidSessionTimeout},
		{func(j *Join) { j.SessionTimeout = maxSessionTimeout + 1 }, ErrInvalidSessionTimeout},
		{func(j *Join) { j.ProtocolType = "" }, ErrInconsistentProtocol},
		{func(j *Join) { j.Protocols = nil }, ErrInconsistentProtocol},
		{func(j *Join) { j.Protocols = make([]Protocol, maxProtocols+1) }, ErrTooLarge},
		{func(j *Join) { j.Protocols[0].Metadata = make([]byte, maxMemberBytes) }, ErrTooLarge},
		{func(j *Join) { j.InstanceID = strings.Repeat("i", maxName+1) }, ErrTooLarge},
	} {
		j := dynamic("a")
		c.edit(&j)
		if err := j.validate(); !errors.Is(err, c.want) {
			t.Errorf("case %d: got %v, want %v", i, err, c.want)
		}
	}
}

func TestLimitsTurnAwayNewcomersAndNotMembers(t *testing.T) {
	a := dynamic("a")
	s := stableScene(t, a)
	noRoom := func(j Join) ticket { return s.request(func(t ticket) { s.g.join(s.now, t, j, "new", -1) }) }
	s.answered(noRoom(dynamic("")), ErrNoRoom)
	s.answered(noRoom(a), nil)

	huge := Sync{Identity: a.Identity, Generation: 2, Assignments: map[string][]byte{"a": make([]byte, maxAssignmentBytes+1)}}
	s.answered(s.request(func(t ticket) { s.g.sync(s.now, t, huge) }), ErrTooLarge)

	for i := range maxMembers - 1 {
		s.g.invited[fmt.Sprint(i)] = s.now.Add(session)
	}
	s.answered(s.enter(dynamic("b")), ErrGroupFull)
	s.parked(s.join(dynamic("7")))

	s = stableScene(t, a)
	var last ticket
	for i := range 9 {
		j := dynamic(fmt.Sprint(i))
		j.Protocols[0].Metadata = make([]byte, maxMemberBytes-1000)
		last = s.enter(j)
	}
	s.parked(last - 1)
	s.answered(last, ErrGroupFull)
}

func TestEmptyGroupWaitsForMoreMembersBeforeItForms(t *testing.T) {
	s := newScene(t)
	first, second := dynamic("a"), dynamic("b")
	first.InitialDelay, second.InitialDelay = time.Second, time.Second
	s.enter(first)
	s.now = s.now.Add(time.Second / 2)
	s.enter(second)
	s.expectGroup(Preparing, 0)
	if s.now = s.now.Add(time.Second / 2); !s.g.deadline().Equal(s.now) {
		t.Fatalf("its deadline is %v away", s.g.deadline().Sub(s.now))
	}
	s.g.expire(s.now)
	s.collect()
	s.expectGroup(Completing, 1)
}
