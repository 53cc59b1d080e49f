package group

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/id"
)

// Members come, go, dawdle and miss replies, while topics and coordinators change.
func TestNoPartitionEverHasTwoConsumers(t *testing.T) {
	t.Parallel()
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			s := newStage(t)
			var actors []*actor
			for step := range 300 {
				actors = s.actAtRandom(rng, actors, fmt.Sprint("m", step))
				s.expectExclusive(actors)
				s.expectDurable()
			}
			s.now = s.now.Add(patternInterval)
			actors = append(actors, newActor("last"))
			for _, m := range s.g.members {
				if m.epoch == awayEpoch {
					s.g.leave(s.now, []Identity{{InstanceID: m.InstanceID}})
				}
			}
			s.settle(actors...)
			var result assignment
			for _, a := range actors {
				result = append(result, assignee{s.g.members[a.MemberID].interest, a.Owned})
			}
			if s.g.assignor() == uniformAssignor && result.run(t, assignUniformly) != 0 {
				t.Fatal("the members ended with other than a fair assignment")
			}
			if s.pass(time.Minute, func() {}); s.g.size() != 0 || len(s.durable) != 1 {
				t.Fatalf("left alone, the group has %d bytes and %d parts", s.g.size(), len(s.durable))
			}
		})
	}
}

func (s *stage) actAtRandom(rng *rand.Rand, actors []*actor, freshID string) []*actor {
	topics := [][]string{{"orders"}, {"orders", "extra"}, {"extra"}}[rng.IntN(3)]
	n := rng.IntN(24)
	if n < 2 || len(actors) == 0 {
		a := newActor(freshID, topics...)
		a.InstanceID = []string{"", "", "i", "j"}[rng.IntN(4)]
		a.Assignor = []*string{nil, new("range"), new("uniform")}[rng.IntN(3)]
		if err := s.beat(a); errors.Is(err, ErrUnreleasedInstance) {
			return actors
		}
		a.Owned = a.told
		return append(actors, a)
	}
	i := rng.IntN(len(actors))
	switch a := actors[i]; {
	case n < 3:
		if a.Epoch = leaveEpoch; a.InstanceID != "" {
			a.Epoch = awayEpoch
		}
		s.is(s.beat(a), nil)
		return slices.Delete(actors, i, i+1)
	case n < 4:
		a.Topics, a.Regex = topics, new([]string{"", "ex.*"}[rng.IntN(2)])
	case n < 5 && s.topics.named("extra") == nil:
		s.topics.set("extra", 1+rng.Int32N(8))
	case n < 5:
		s.topics.set("extra", (s.topics.named("extra").Partitions+1)*rng.Int32N(2))
	case n < 6:
		s.failOver()
	case n < 7:
		a.Epoch, a.Owned, a.told = joinEpoch, []id.Log{}, []id.Log{}
		s.is(s.beat(a), nil)
		a.Owned = a.told
	case n < 9:
		if _, err := s.send(a.ConsumerHeartbeat); !errors.Is(err, ErrFencedEpoch) {
			s.is(err, nil) // and the reply is lost
		}
	case n < 14:
		a.Owned = a.told
	default: // it takes up new partitions at once, and is slow to give up old ones
		s.is(s.beat(a), nil)
		a.Owned = slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(a.Owned, a.told)), compareLogs))
		a.Owned = append([]id.Log{}, a.Owned...)
	}
	return actors
}

func (s *stage) expectExclusive(actors []*actor) {
	owners := map[id.Log]string{}
	for _, a := range actors {
		for _, log := range a.Owned {
			if other, taken := owners[log]; taken {
				s.Fatalf("both %s and %s consume %v", other, a.MemberID, log)
			}
			owners[log] = a.MemberID
		}
	}
}

// expectDurable checks that no step changed a part without saying so.
func (s *stage) expectDurable() {
	if len(s.durable) != 1+2*len(s.g.members) {
		s.Fatalf("%d parts are stored for %d members", len(s.durable), len(s.g.members))
	}
	for name, value := range s.durable {
		if !bytes.Equal(value, s.g.encodePart(name)) {
			s.Fatalf("part %q is stored as %q, and is %q", name, value, s.g.encodePart(name))
		}
	}
}

const (
	storedHead     = "\x01\x00\x00\x00\x02\x00\x00\x00\x02\xff\xff\xc7\x7c\xed\xd3\x28\x00"
	storedProfile  = "\x01\x02i\x04app\x03/h\x02r\x06range\x00\x00\x00\x00\x00\x00\xea\x60\x01\x02\x07orders\x04x.*"
	storedRun      = "\x02\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x05\x00\x01\x02\x03"
	storedProgress = "\x01\x00\x00\x00\x02\x00\x00\x00\x00" + storedRun + storedRun + "\x04\x00\x04\x00\x04\x00\x04\x00"
)

func restoreOne(head, profile, progress string) (machine, error) {
	return restoreConsumer(time.Time{}, []part{{"", []byte(head)}, {"ma", []byte(profile)}, {"sa", []byte(progress)}})
}

func TestStoredConsumerGroupNeverChanges(t *testing.T) {
	s, a := newStage(t), newActor("a")
	a.InstanceID, a.ClientID, a.ClientHost, a.Rack, a.Assignor, a.Regex = "i", "app", "/h", new("r"), new("range"), new("x.*")
	s.settle(a)
	for name, want := range map[string]string{"": storedHead, "ma": storedProfile, "sa": storedProgress} {
		if got := string(s.durable[name]); got != want {
			t.Errorf("part %q is %q, want %q", name, got, want)
		}
	}
	for n := range len(storedProgress) {
		if _, err := restoreOne(storedHead, storedProfile, storedProgress[:n]); err == nil {
			t.Errorf("loaded the first %d bytes", n)
		}
	}
	if _, err := restoreOne(storedHead, "\x02", storedProgress); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("a newer record: %v", err)
	}
}

func FuzzRestoreConsumer(f *testing.F) {
	f.Add(storedHead, storedProfile, storedProgress)
	f.Fuzz(func(t *testing.T, head, profile, progress string) {
		m, err := restoreOne(head, profile, progress)
		if err != nil {
			return
		}
		g := m.(*consumer)
		if _, err := restoreOne(string(g.encodePart("")), string(g.encodePart("ma")), string(g.encodePart("sa"))); err != nil {
			t.Fatalf("%+v did not come back: %v", g, err)
		}
		s := newStage(t)
		s.g = g
		_ = s.beat(newActor("b")) // whatever was loaded must not make a step panic
	})
}
