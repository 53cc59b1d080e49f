package group

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"sluice/gateway/offsets"
	"sluice/internal/id"
)

func TestPartitionIsGivenOnlyOnceItsHolderLetsGo(t *testing.T) {
	s, a, b := newStage(t), newActor("a"), newActor("b")
	s.settle(a)
	s.expectTold(a, 2, 0, 1, 2, 3)
	s.is(s.beat(b), nil)
	for range 2 {
		s.is(s.beat(a), nil)
		s.is(s.beat(b), nil)
		s.expectTold(a, 2, 0, 1)
		s.expectTold(b, 3)
		s.expectState(Reconciling)
		s.failOver()
	}
	if b.interval != minEagerInterval {
		t.Fatalf("a member that waits is to ask again in %v", b.interval)
	}
	a.Owned = a.told
	s.settle(a, b)
	s.expectTold(a, 3, 0, 1)
	s.expectTold(b, 3, 2, 3)
	if b.interval != 5*time.Second {
		t.Fatalf("a member of a stable group is to ask again in %v", b.interval)
	}

	a.Epoch = leaveEpoch
	s.is(s.beat(a), nil)
	s.expectState(Assigning)
	s.settle(b)
	s.expectTold(b, 4, 0, 1, 2, 3)
}

func TestMemberThatMissedAReplyIsNotFenced(t *testing.T) {
	s, a := newStage(t), newActor("a")
	s.settle(a)
	for _, partitions := range []int32{5, 6} {
		s.topics.set("orders", partitions)
		_, err := s.send(a.ConsumerHeartbeat)
		s.is(err, nil)
	}
	wrong := a.ConsumerHeartbeat
	for _, wrong.Epoch = range []int32{1, 3, 5} {
		_, err := s.send(wrong)
		s.is(err, ErrFencedEpoch)
	}
	a.RebalanceTimeout, a.Topics = -1, nil
	s.is(s.beat(a), nil)
	s.expectTold(a, 4, 0, 1, 2, 3, 4, 5)
}

func TestSilentAndStubbornMembersAreDropped(t *testing.T) {
	s, silent, stubborn, c := newStage(t), newActor("silent"), newActor("stubborn"), newActor("c")
	s.settle(silent, stubborn)
	s.pass(44*time.Second, func() { s.is(s.beat(stubborn), nil) })
	s.expectState(Stable)
	s.pass(time.Second, func() {})
	s.is(s.beat(silent), ErrUnknownMember)
	s.settle(stubborn)

	s.pass(rebalanceTime, func() { s.is(s.beat(c), nil); s.is(s.beat(stubborn), nil) })
	if c.interval < 2*time.Second {
		t.Fatalf("after a minute's wait, a member still asks every %v", c.interval)
	}
	s.is(s.beat(stubborn), ErrUnknownMember)
	s.settle(c)
	s.expectTold(c, 6, 0, 1, 2, 3)
}

func TestStaticMemberKeepsItsPartitionsWhileAway(t *testing.T) {
	s, a, b, again := newStage(t), newActor("a"), newActor("b"), newActor("again")
	a.InstanceID, again.InstanceID = "i", "i"
	s.settle(a, b)
	s.is(s.beat(again), ErrUnreleasedInstance)
	a.Epoch = awayEpoch
	s.is(s.beat(a), nil)
	s.failOver()
	s.pass(30*time.Second, func() { s.is(s.beat(b), nil) })
	s.settle(again, b)
	s.failOver()
	s.expectTold(again, 3, 0, 1)
	s.expectTold(b, 3, 2, 3)
	a.Epoch = 3
	s.is(s.beat(a), ErrFenced)

	again.Epoch = awayEpoch
	s.is(s.beat(again), nil)
	s.pass(46*time.Second, func() { s.is(s.beat(b), nil) })
	s.expectTold(b, 4, 0, 1, 2, 3)
}

func TestRegexFollowsTheTopics(t *testing.T) {
	s, a := newStage(t), newActor("a")
	a.Topics, a.Regex = nil, new("log|log-.")
	for _, step := range []struct {
		topic      string
		partitions int32
		want       int
	}{{"log-a", 2, 2}, {"log-ab", 9, 2}, {"a-log", 9, 2}, {"log", 1, 3}, {"log-a", 5, 6}, {"log-a", 0, 1}} {
		s.topics.set(step.topic, step.partitions)
		s.now = s.now.Add(patternInterval)
		if s.settle(a); len(a.told) != step.want {
			t.Fatalf("after %+v, the member has %v", step, a.told)
		}
	}
	s.topics.set("log-b", 3) // while there is no coordinator
	s.failOver()
	if subscribed, _ := s.g.subscribed(); !subscribed("log-b") || subscribed("orders") {
		t.Fatal("the pattern was misread")
	}
	if s.settle(a); len(a.told) != 4 {
		t.Fatalf("under a new coordinator, the member has %v", a.told)
	}
}

func TestMostMembersChooseTheAssignor(t *testing.T) {
	s, a, b := newStage(t), newActor("a"), newActor("b")
	s.settle(b, a)
	s.expectTold(a, 3, 2, 3)
	a.Assignor = new("range")
	s.settle(a, b)
	s.expectTold(a, 4, 0, 1)
}

func TestBadHeartbeatChangesNothing(t *testing.T) {
	for name, tc := range map[string]struct {
		edit func(*actor)
		want error
	}{
		"no id":            {func(a *actor) { a.MemberID = "" }, ErrInvalidHeartbeat},
		"no timeout":       {func(a *actor) { a.RebalanceTimeout = -1 }, ErrInvalidHeartbeat},
		"no topics":        {func(a *actor) { a.Topics = nil }, ErrInvalidHeartbeat},
		"owns some":        {func(a *actor) { a.Owned = []id.Log{{}} }, ErrInvalidHeartbeat},
		"away, not static": {func(a *actor) { a.Epoch = awayEpoch }, ErrInvalidHeartbeat},
		"epoch -3":         {func(a *actor) { a.Epoch = -3 }, ErrInvalidHeartbeat},
		"a stranger":       {func(a *actor) { a.Epoch = 1 }, ErrUnknownMember},
		"assignor":         {func(a *actor) { a.Assignor = new("sticky") }, ErrUnsupportedAssignor},
		"regex":            {func(a *actor) { a.Regex = new("a)(b") }, ErrInvalidRegex},
		"huge regex":       {func(a *actor) { a.Regex = new(strings.Repeat("a{1000}", 100)) }, ErrInvalidRegex},
		"huge topics":      {func(a *actor) { a.Topics = []string{strings.Repeat("a", maxMemberBytes)} }, ErrTooLarge},
	} {
		s, a := newStage(t), newActor("a")
		tc.edit(a)
		if s.is(s.beat(a), tc.want); s.written != 0 {
			t.Errorf("%s: %d parts were written", name, s.written)
		}
	}
}

func TestCommitNeedsAnEpochInWhichThePartitionWasHeld(t *testing.T) {
	s, a := newStage(t), newActor("a")
	s.is(s.g.mayCommit(s.now, Identity{}, -1), nil)
	s.settle(a)
	s.topics.set("orders", 5)
	s.settle(a)
	s.failOver()
	old, added := a.told[0], a.told[4]
	for _, tc := range []struct {
		who  Committer
		log  id.Log
		want error
	}{
		{Committer{Identity: a.Identity, Generation: 3, KnowsEpochs: true}, added, nil},
		{Committer{Identity: a.Identity, Generation: 2, KnowsEpochs: true}, old, nil},
		{Committer{Identity: a.Identity, Generation: 2, KnowsEpochs: true}, added, ErrStaleEpoch},
		{Committer{Identity: a.Identity, Generation: 4, KnowsEpochs: true}, old, ErrStaleEpoch},
		{Committer{Identity: a.Identity, Generation: 2, Transactional: true}, added, ErrIllegalGeneration},
		{Committer{Identity: a.Identity, Generation: 3}, old, ErrOldCommitVersion},
		{Committer{Generation: -1, KnowsEpochs: true}, old, ErrUnknownMember},
	} {
		s.is(s.g.mayCommitTo(tc.who, []offsets.Commit{{Log: tc.log}}), tc.want)
	}
	s.is(s.g.mayFetch("a", 3), nil)
	s.is(s.g.mayFetch("a", 2), ErrStaleEpoch)
	s.is(s.g.mayFetch("b", 3), ErrUnknownMember)
}

func TestLargeGroupWritesOnlyWhatChanges(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.topics.set("orders", 600)
	var actors []*actor
	for i := range 300 {
		actors = append(actors, newActor(fmt.Sprint("m", i)))
	}
	s.settle(actors...)
	s.written = 0
	s.failOver()
	if s.settle(actors...); s.written != 0 {
		t.Fatalf("a new coordinator of a stable group wrote %d parts", s.written)
	}
	// The head, the newcomer's two, and the target of the member that gives to it.
	if s.is(s.beat(newActor("late")), nil); s.written != 4 {
		t.Fatalf("a join wrote %d parts", s.written)
	}
}

// The first member hears of the others only after its interval. All else must be quick.
func TestHundredMembersConvergeSoonAfterOneInterval(t *testing.T) {
	t.Parallel()
	s, due := newStage(t), map[*actor]time.Time{}
	s.topics.set("orders", 300)
	var actors []*actor
	for start := s.now; len(actors) < 100 || s.g.summary().State != Stable; s.now = s.now.Add(10 * time.Millisecond) {
		if s.now.Sub(start) > 5500*time.Millisecond {
			t.Fatalf("the group is still %s", s.g.summary().State)
		}
		if len(actors) < 100 {
			actors = append(actors, newActor(fmt.Sprint("m", len(actors))))
		}
		for _, a := range actors {
			if due[a].After(s.now) {
				continue
			}
			s.is(s.beat(a), nil)
			if len(a.Owned) == len(a.told) { // or else it acknowledges at once
				due[a] = s.now.Add(a.interval)
			}
			a.Owned = a.told
		}
	}
}

func FuzzPattern(f *testing.F) {
	f.Add(`a|ab`, "ab")
	f.Add(`\Qa.`, "a.")
	f.Fuzz(func(t *testing.T, text, name string) {
		if p, err := compilePattern(text); err == nil && name != "" && p.matches(name) && !p.compiled.MatchString(name) {
			t.Fatalf("%q is said to match %q", text, name)
		}
	})
}
