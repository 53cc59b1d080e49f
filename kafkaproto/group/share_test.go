package group

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/gateway/catalog"
	"sluice/internal/id"
)

func TestSharingOutIsCompleteEvenAndSticky(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	partitions, had := 1, [][]int32{nil}
	for range 3000 {
		switch i := random.IntN(len(had)); {
		case random.IntN(5) == 0:
			partitions = 1 + random.IntN(12)
		case len(had) > 1 && random.IntN(20) < len(had):
			had = slices.Delete(had, i, i+1)
		default:
			had = slices.Insert(had, i, nil)
		}
		got := shareOut(int32(partitions), had)
		sharers, loads := make([]int, partitions), make([]int, len(had))
		for i, own := range got {
			loads[i] = len(slices.Compact(slices.Clone(own)))
			for _, p := range own {
				sharers[p]++
			}
		}
		for _, counts := range [][]int{sharers, loads} {
			if least := slices.Min(counts); least < 1 || slices.Max(counts) > least+1 {
				t.Fatalf("%d partitions went from %v to %v", partitions, had, got)
			}
		}
		if again := shareOut(int32(partitions), got); !reflect.DeepEqual(again, got) {
			t.Fatalf("with no change, %v became %v", got, again)
		}
		had = got
	}
}

// shareTable keeps what a share group stores.
type shareTable map[string][]byte

func (s shareTable) restore(t *testing.T, g *share) *share {
	for _, p := range g.drain().parts {
		if s[p.name] = p.value; p.value == nil {
			delete(s, p.name)
		}
	}
	var parts []part
	for _, name := range slices.Sorted(maps.Keys(s)) {
		parts = append(parts, part{name, s[name]})
	}
	restored, err := restoreShare(time.Time{}, parts)
	if err != nil {
		t.Fatal(err)
	}
	return restored.(*share)
}

func TestShareGroupWhoseDeletionWasCutShortStartsAfresh(t *testing.T) {
	topic := new(catalog.Topic)
	topic.ID, topic.Partitions = id.Topic{1}, 2
	beat := &ShareHeartbeat{MemberID: "a", Topics: []string{"t"}, Find: func(string) *catalog.Topic { return topic }}
	g, stored, generation := newShare(), shareTable{}, int64(0)
	join := func() ShareStanding {
		if err := g.admit(time.Time{}, beat, time.Minute, maxGroupBytes); err != nil {
			t.Fatal(err)
		}
		if _, err := g.want(beat, func() int64 { generation++; return generation }); err != nil {
			t.Fatal(err)
		}
		standing, err := g.reconcile(beat)
		if err != nil {
			t.Fatal(err)
		}
		return standing
	}
	if got := join(); len(got.Assignment) != 0 {
		t.Errorf("assigned %v before its shares were made", got.Assignment)
	}
	g.topics[topic.ID].Ready = 2
	g.storeTopic(topic.ID)
	before, described := join(), g.describe()
	g = stored.restore(t, g)
	if after := join(); len(before.Assignment) != 1 || !reflect.DeepEqual(after, before) || !reflect.DeepEqual(g.describe(), described) {
		t.Errorf("a new coordinator turned %+v into %+v", before, after)
	}

	g.expire(time.Time{}.Add(time.Minute))
	g.topics[topic.ID].Doomed = true
	g.storeTopic(topic.ID)
	if g = stored.restore(t, g); g.summary().State != Empty || !g.deadline().IsZero() {
		t.Errorf("its member outlived its session: %+v", g.describe())
	}
	if got := join(); len(got.Assignment) != 0 || g.topics[topic.ID].Generation != 2 {
		t.Errorf("assigned %v of %+v", got.Assignment, g.topics[topic.ID])
	}
}

func TestShareGroupOfANewerFormatIsRefusedByName(t *testing.T) {
	_, err := restoreShare(time.Time{}, []part{{value: []byte{shareFormatVersion + 1, '{', '}'}}})
	if err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("got %v", err)
	}
}

func FuzzShareRecord(f *testing.F) {
	f.Add("ma", []byte("\x01"+`{"epoch":1,"topics":["t"],"assignment":[{"partitions":[0]}]}`))
	f.Add("t0123456789abcdef", []byte("\x01"+`{"generation":1,"ready":2}`))
	f.Fuzz(func(_ *testing.T, name string, value []byte) {
		if g, err := restoreShare(time.Time{}, []part{{name, value}}); err == nil {
			g.(*share).reassign(func(string) *catalog.Topic { return nil })
			g.expire(time.Now())
		}
	})
}
