package group

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// classicConsumer is the join of a consumer of "orders" that still owns some partitions.
func classicConsumer(name string, owned ...int32) Join {
	j := dynamic(name)
	j.Protocols[0].Metadata = (&kmsg.ConsumerMemberMetadata{
		Version: 1, Topics: []string{"orders"},
		OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "orders", Partitions: owned}},
	}).AppendTo(nil)
	return j
}

// classicOwner is a classic group in generation 1, whose one member has all of "orders".
func classicOwner(t *testing.T, j Join, userData []byte) *scene {
	old := stableScene(t, j)
	old.g.members[0].assignment = (&kmsg.ConsumerMemberAssignment{
		Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "orders", Partitions: []int32{0, 1, 2, 3}}}, UserData: userData,
	}).AppendTo(nil)
	return old
}

func (s *stage) upgrade(old *classic) {
	s.Helper()
	var err error
	s.g, err = old.upgraded(s.now, s.topics)
	s.is(err, nil)
	clear(s.durable)
}

// rejoin has a classic member join and sync, and checks what it gets.
func (s *stage) rejoin(j Join, generation int32, want ...int32) {
	s.Helper()
	joined, err := s.g.classicJoin(s.now, j, "unused", s.world())
	s.is(err, nil)
	s.store()
	synced, err := s.g.classicSync(s.now, Sync{Identity: j.Identity, Generation: joined.Generation}, s.topics)
	s.is(err, nil)
	var assignment kmsg.ConsumerMemberAssignment
	s.is(assignment.ReadFrom(synced.Assignment), nil)
	var got []int32
	for _, topic := range assignment.Topics {
		got = append(got, topic.Partitions...)
	}
	if joined.Generation != generation || !slices.Equal(got, want) {
		s.Fatalf("%s got %v in generation %d, want %v in %d", j.MemberID, got, joined.Generation, want, generation)
	}
}

func TestClassicMemberCarriesOnThroughAnUpgradeAndADowngrade(t *testing.T) {
	s, a, b := newStage(t), classicConsumer("a"), newActor("b")
	s.upgrade(classicOwner(t, a, nil).g)
	s.is(s.beat(b), nil)
	s.failOver()
	s.is(s.g.classicHeartbeat(s.now, a.Identity, 1, s.topics), ErrRebalancing)
	s.is(s.g.mayCommit(s.now, a.Identity, 1), nil)
	s.rejoin(classicConsumer("a", 0, 1, 2, 3), 1, 0, 1)
	s.is(s.beat(b), nil)
	s.expectTold(b, 2)
	s.rejoin(classicConsumer("a", 0, 1), 2, 0, 1)
	s.settle(b)
	s.expectTold(b, 2, 2, 3)
	s.is(s.g.classicHeartbeat(s.now, a.Identity, 2, s.topics), nil)
	s.is(s.g.mayCommit(s.now, a.Identity, 1), ErrIllegalGeneration)
	if s.g.downgraded(s.now, s.topics) != nil {
		t.Fatal("downgraded a group that has a member of the consumer protocol")
	}

	b.Epoch = leaveEpoch
	s.is(s.beat(b), nil)
	s.failOver()
	back := newScene(t)
	back.g = s.g.downgraded(s.now, s.topics)
	back.expectGroup(Preparing, 2)
	back.is(back.g.mayCommit(s.now, a.Identity, 2), nil)

	// Upgraded again at once, the group still knows what the classic member has.
	s.upgrade(back.g)
	c := newActor("c")
	s.is(s.beat(c), nil)
	s.expectTold(c, 3, 2, 3)

	back.answered(back.join(a), nil)
	back.syncAll()
	back.expectGroup(Stable, 3)
}

func TestUpgradeInARebalanceRespectsWhatMembersStillOwn(t *testing.T) {
	s, old := newStage(t), classicOwner(t, classicConsumer("a"), nil)
	old.join(classicConsumer("a", 0, 1, 2, 3))
	old.expectGroup(Completing, 2)
	s.upgrade(old.g)
	b := newActor("b")
	s.is(s.beat(b), nil)
	s.expectTold(b, 3)
}

func TestClassicMemberThatNeverRejoinsIsDropped(t *testing.T) {
	s, a, b := newStage(t), classicConsumer("a"), newActor("b")
	s.upgrade(classicOwner(t, a, nil).g)
	s.pass(rebalanceTime, func() {
		s.is(s.beat(b), nil)
		s.is(s.g.classicHeartbeat(s.now, a.Identity, 1, s.topics), ErrRebalancing)
	})
	s.settle(b)
	s.expectTold(b, 3, 0, 1, 2, 3)
}

func TestStaticMemberChangesProtocolInPlace(t *testing.T) {
	s, a, b := newStage(t), classicConsumer("a"), newActor("b")
	a.InstanceID, b.InstanceID = "i", "i"
	s.upgrade(classicOwner(t, a, nil).g)
	s.settle(b)
	s.failOver()
	s.expectTold(b, 1, 0, 1, 2, 3)
}

func TestOnlyPlainConsumersAreUpgraded(t *testing.T) {
	s, connect := newStage(t), classicConsumer("a")
	connect.ProtocolType = "connect"
	for _, old := range []*scene{
		classicOwner(t, connect, nil), classicOwner(t, dynamic("a"), nil), classicOwner(t, classicConsumer("a"), []byte("tasks")),
	} {
		_, err := old.g.upgraded(time.Time{}, s.topics)
		s.is(err, ErrNotFound)
	}
	s.settle(newActor("b"))
	_, err := s.g.classicJoin(s.now, connect, "unused", s.world())
	s.is(err, ErrInconsistentProtocol)
}

func FuzzClaim(f *testing.F) {
	f.Add(classicConsumer("a", 1, 2).Protocols[0].Metadata)
	f.Fuzz(func(t *testing.T, metadata []byte) {
		claim, ok := readClaim(metadata, newStage(t).topics)
		var whole kmsg.ConsumerMemberMetadata
		if ok && whole.ReadFrom(metadata) == nil && !slices.Equal(claim.topics, whole.Topics) {
			t.Fatalf("read %q, and kmsg read %q", claim.topics, whole.Topics)
		}
	})
}
