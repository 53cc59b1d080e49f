package group

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	"sluice/internal/id"
)

// assignUniformly makes the members' loads as even as their subscriptions allow.
// Among equal subscriptions, it moves the fewest partitions that can do that.
func assignUniformly(members []assignee) [][]id.Log {
	b := &balance{topics: audiences(members), hands: make([]hand, len(members))}
	b.deal(b.keep(members))
	b.level()

	result := make([][]id.Log, len(members))
	for i, h := range b.hands {
		result[i] = make([]id.Log, 0, h.load)
		for _, s := range h.suits {
			slices.Sort(s.partitions)
			for _, p := range s.partitions {
				result[i] = append(result[i], id.Log{Topic: b.topics[s.topic].id, Partition: p})
			}
		}
	}
	return result
}

// balance is an assignment in the making. Members and topics are indexes.
type balance struct {
	topics []audience
	hands  []hand
}

// hand is one member's partitions.
type hand struct {
	suits []suit // by topic
	load  int
	turn  int  // where in suits to look first, so that it gives from each in turn
	done  bool // nothing can make its load fairer
}

type suit struct {
	topic      int
	partitions []int32 // the last to come is the first to go
}

func (h *hand) suit(topic int) *suit {
	i, found := slices.BinarySearchFunc(h.suits, topic, func(s suit, topic int) int { return s.topic - topic })
	if !found {
		h.suits = slices.Insert(h.suits, i, suit{topic: topic})
	}
	return &h.suits[i]
}

func (h *hand) take(topic int, partition int32) {
	s := h.suit(topic)
	s.partitions = append(s.partitions, partition)
	h.load++
}

func (h *hand) give(topic int) int32 {
	s := h.suit(topic)
	last := s.partitions[len(s.partitions)-1]
	s.partitions = s.partitions[:len(s.partitions)-1]
	h.load--
	h.turn++
	return last
}

// keep leaves the members what they may still have, and returns which that is.
func (b *balance) keep(members []assignee) (kept [][]bool) {
	index := make(map[id.Topic]int, len(b.topics))
	for i, t := range b.topics {
		index[t.id] = i
		kept = append(kept, make([]bool, t.partitions))
	}
	for i, m := range members {
		for _, log := range m.had {
			t := index[log.Topic]
			if m.interest.has(log) && !kept[t][log.Partition] {
				kept[t][log.Partition] = true
				b.hands[i].take(t, log.Partition)
			}
		}
	}
	return kept
}

// deal gives each of the other partitions to its least loaded subscriber.
func (b *balance) deal(kept [][]bool) {
	for t, topic := range b.topics {
		if !slices.Contains(kept[t], false) {
			continue
		}
		subscribers := &byLoad{slices.Concat(topic.lists...), b.hands}
		heap.Init(subscribers)
		for p := range topic.partitions {
			if !kept[t][p] {
				b.hands[subscribers.members[0]].take(t, p)
				heap.Fix(subscribers, 0)
			}
		}
	}
}

// byLoad is a heap of a fixed size.
type byLoad struct {
	members []int
	hands   []hand
}

func (h *byLoad) Len() int      { return len(h.members) }
func (h *byLoad) Swap(i, j int) { h.members[i], h.members[j] = h.members[j], h.members[i] }
func (h *byLoad) Push(any)      { panic("the heap has a fixed size") }
func (h *byLoad) Pop() any      { panic("the heap has a fixed size") }

func (h *byLoad) Less(i, j int) bool {
	a, b := h.members[i], h.members[j]
	return cmp.Or(h.hands[a].load-h.hands[b].load, a-b) < 0
}

// link says how a search reached a member: from could give it a partition of topic.
type link struct{ search, from, topic int }

// level takes partitions from the most loaded member, one at a time. Where that
// shares no topic with one that has less, each along a chain passes one on.
func (b *balance) level() {
	links := make([]link, len(b.hands))
	searched := make([]int, len(b.topics))
	for search := 1; ; search++ {
		richest, least := -1, math.MaxInt
		for i := range b.hands {
			if h := &b.hands[i]; !h.done {
				least = min(least, h.load)
				if richest < 0 || h.load > b.hands[richest].load {
					richest = i
				}
			}
		}
		if richest < 0 || b.hands[richest].load-least < 2 {
			return
		}
		poorest, reached := b.reach(richest, least, search, links, searched)
		if b.hands[richest].load-b.hands[poorest].load < 2 {
			// No chain leads out of these, and none that ends among them helps.
			for _, m := range reached {
				b.hands[m].done = true
			}
			continue
		}
		for m := poorest; m != richest; m = links[m].from {
			l := links[m]
			b.hands[m].take(l.topic, b.hands[l.from].give(l.topic))
		}
	}
}

// reach searches, breadth first, for the least loaded member to which a chain
// leads from start. It stops early at one whose load is least.
func (b *balance) reach(start, least, search int, links []link, searched []int) (poorest int, reached []int) {
	poorest, reached = start, []int{start}
	links[start].search = search
	for next := 0; next < len(reached); next++ {
		from := reached[next]
		h := &b.hands[from]
		for i := range h.suits {
			s := h.suits[(i+h.turn)%len(h.suits)]
			if len(s.partitions) == 0 || searched[s.topic] == search {
				continue
			}
			searched[s.topic] = search
			for _, list := range b.topics[s.topic].lists {
				for _, m := range list {
					if links[m].search == search || b.hands[m].done {
						continue
					}
					links[m], reached = link{search, from, s.topic}, append(reached, m)
					if b.hands[m].load < b.hands[poorest].load {
						poorest = m
					}
				}
			}
			if b.hands[poorest].load == least {
				return poorest, reached
			}
		}
	}
	return poorest, reached
}
