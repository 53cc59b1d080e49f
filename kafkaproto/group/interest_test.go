package group

import (
	"slices"
	"testing"

	"sluice/gateway/catalog"
)

// watcher subscribes to every topic, and may describe some.
type watcher struct {
	*actor
	topics []string
	lapsed bool
}

func newWatcher(name string, topics ...string) *watcher {
	w := &watcher{actor: newActor(name), topics: topics}
	w.Topics, w.Regex = nil, new(".*")
	w.Viewer = Viewer{
		Name:      name,
		Describes: func(t *catalog.Topic) bool { return !w.lapsed && slices.Contains(w.topics, t.Name.Name) },
		Valid:     func() bool { return !w.lapsed },
	}
	return w
}

func TestPatternMatchesWhatEachMemberMayDescribe(t *testing.T) {
	s, a, b := newStage(t), newWatcher("a", "orders"), newWatcher("b", "wages")
	s.topics.guards = true
	s.topics.set("wages", 2)
	s.topics.set("hidden", 8)
	expect := func(when string, ofA, ofB int) {
		t.Helper()
		if s.settle(a.actor, b.actor); len(a.told) != ofA || len(b.told) != ofB {
			t.Fatalf("%s, a has %v and b %v", when, a.told, b.told)
		}
	}
	changeRights := func() { s.topics.changes, s.now = s.topics.changes+1, s.now.Add(patternInterval) }
	expect("at first", 4, 2)
	a.Regex, b.Regex = nil, nil // as clients leave out what is as it was

	epoch := s.g.epoch
	s.failOver()
	expect("under a new coordinator", 4, 2)
	b.lapsed = true
	changeRights()
	s.is(s.beat(a.actor), nil)
	b.lapsed = false
	if expect("after a token was renewed late", 4, 2); s.g.epoch != epoch {
		t.Fatalf("the epoch went from %d to %d with no change of rights", epoch, s.g.epoch)
	}

	b.topics, b.lapsed = []string{"hidden"}, true
	changeRights()
	s.is(s.beat(a.actor), nil)
	b.lapsed = false
	expect("after rights changed while a token had lapsed", 4, 8)
	a.topics = nil
	changeRights()
	expect("after a revocation", 0, 8)
	b.topics = nil
	s.failOver()
	expect("after a revocation between coordinators", 0, 0)
	b.topics = []string{"orders"}
	changeRights()
	expect("after a grant", 0, 4)
	b.Viewer = a.Viewer
	expect("as another principal", 0, 0)
}
