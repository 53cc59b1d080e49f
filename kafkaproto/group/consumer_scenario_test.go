package group

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"sluice/gateway/catalog"
	"sluice/internal/id"
	"sluice/metadata"
)

type fakeTopics struct {
	changes uint64
	guards  bool
	byName  map[string]*catalog.Topic
}

func (f *fakeTopics) version() uint64                  { return f.changes + 1 }
func (f *fakeTopics) guarded() bool                    { return f.guards }
func (f *fakeTopics) named(name string) *catalog.Topic { return f.byName[name] }
func (f *fakeTopics) all() []*catalog.Topic            { return slices.Collect(maps.Values(f.byName)) }

func (f *fakeTopics) withID(topic id.Topic) *catalog.Topic {
	for _, t := range f.byName {
		if t.ID == topic {
			return t
		}
	}
	return nil
}

// set makes a topic, grows it, or with no partitions deletes it.
func (f *fakeTopics) set(name string, partitions int32) {
	f.changes++
	t := &catalog.Topic{Name: metadata.TopicName{Name: name}, ID: id.Topic{byte(f.changes), byte(f.changes >> 8)}, Partitions: partitions}
	if old := f.byName[name]; old != nil {
		t.ID = old.ID
	}
	if f.byName[name] = t; partitions == 0 {
		delete(f.byName, name)
	}
}

// stage plays the shell's part for a consumer group, with a topic "orders" of four partitions.
type stage struct {
	*testing.T
	g       *consumer
	now     time.Time
	topics  *fakeTopics
	durable map[string][]byte
	written int // parts, ever
}

func newStage(t *testing.T) *stage {
	s := &stage{T: t, g: newConsumer(), now: time.Unix(1e9, 0), durable: map[string][]byte{}}
	s.topics = &fakeTopics{byName: map[string]*catalog.Topic{}}
	s.topics.set("orders", 4)
	return s
}

func (s *stage) world() surroundings {
	return surroundings{topics: s.topics, settings: SettingsFrom(nil), room: maxGatewayBytes}
}

func (s *stage) store() {
	for _, p := range s.g.drain().parts {
		s.written++
		if s.durable[p.name] = p.value; p.value == nil {
			delete(s.durable, p.name)
		}
	}
}

func (s *stage) parts() (parts []part) {
	for _, name := range slices.Sorted(maps.Keys(s.durable)) {
		parts = append(parts, part{name, s.durable[name]})
	}
	return parts
}

func (s *stage) failOver() {
	s.Helper()
	m, err := restoreConsumer(s.now, s.parts())
	s.is(err, nil)
	s.g = m.(*consumer)
	s.g.resume(s.now, SettingsFrom(nil))
}

func (s *stage) is(got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("got error %v, want %v", got, want)
	}
}

func (s *stage) send(req ConsumerHeartbeat) (ConsumerStanding, error) {
	if err := req.validate(); err != nil {
		return ConsumerStanding{}, err
	}
	defer s.store()
	return s.g.heartbeat(s.now, req, s.world())
}

// pass lets time go by, with expire called only when the machine asks.
func (s *stage) pass(d time.Duration, each func()) {
	for end := s.now.Add(d); s.now.Before(end); {
		each()
		s.now = s.now.Add(time.Second)
		if deadline := s.g.deadline(); !deadline.IsZero() && !deadline.After(s.now) {
			s.g.expire(s.now)
			s.store()
		}
	}
}

// actor is a client of the consumer protocol.
type actor struct {
	ConsumerHeartbeat          // Owned is what it consumes
	told              []id.Log // what it may
	interval          time.Duration
}

func newActor(name string, topics ...string) *actor {
	if topics == nil {
		topics = []string{"orders"}
	}
	return &actor{ConsumerHeartbeat: ConsumerHeartbeat{
		Identity: Identity{MemberID: name}, RebalanceTimeout: rebalanceTime, Topics: topics, Owned: []id.Log{},
	}}
}

// beat sends a heartbeat, and does not yet act on the answer.
func (s *stage) beat(a *actor) error {
	standing, err := s.send(a.ConsumerHeartbeat)
	if err == nil {
		a.Epoch, a.interval = standing.Epoch, standing.Interval
		if standing.Assigned != nil {
			a.told = standing.Assigned
		}
	}
	return err
}

// settle has actors heartbeat and obey until there is no more to do.
func (s *stage) settle(actors ...*actor) {
	s.Helper()
	for range 4 {
		for _, a := range actors {
			s.is(s.beat(a), nil)
			a.Owned = a.told
		}
	}
	s.expectState(Stable)
}

func (s *stage) expectState(want State) {
	s.Helper()
	if got := s.g.summary().State; got != want {
		s.Fatalf("the group is %s, want %s", got, want)
	}
}

func (s *stage) expectTold(a *actor, epoch int32, partitions ...int32) {
	s.Helper()
	if got := indexesOf(a.told); a.Epoch != epoch || !slices.Equal(got, partitions) {
		s.Fatalf("%s has %v in epoch %d, want %v in %d", cmp.Or(a.InstanceID, a.MemberID), got, a.Epoch, partitions, epoch)
	}
}
