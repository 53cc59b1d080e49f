package group

import (
	"cmp"
	"maps"
	"slices"

	"sluice/gateway/catalog"
	"sluice/internal/id"
)

// reassign makes every member's target anew, one topic after another.
func (g *share) reassign(find func(name string) *catalog.Topic) {
	memberIDs := slices.Sorted(maps.Keys(g.members))
	subscribers := map[string][]int{}
	had := make([]map[id.Topic][]int32, len(memberIDs))
	for i, memberID := range memberIDs {
		m := g.members[memberID]
		for _, name := range m.Topics {
			subscribers[name] = append(subscribers[name], i)
		}
		had[i] = map[id.Topic][]int32{}
		for _, a := range m.target {
			had[i][a.Topic] = a.Partitions
		}
	}

	view := make(map[string]shareView, len(subscribers))
	targets, loads := make([][]SharePartitions, len(memberIDs)), make([]int, len(memberIDs))
	for _, name := range slices.Sorted(maps.Keys(subscribers)) {
		v, members := g.viewOf(find(name)), subscribers[name]
		if view[name] = v; v.ready == 0 {
			continue
		}
		// What does not divide evenly goes to those with least so far, and of those to who has it.
		slices.SortStableFunc(members, func(a, b int) int {
			return cmp.Or(cmp.Compare(loads[a], loads[b]), cmp.Compare(len(had[b][v.topic]), len(had[a][v.topic])))
		})
		before := make([][]int32, len(members))
		for j, i := range members {
			before[j] = had[i][v.topic]
		}
		for j, partitions := range shareOut(v.ready, before) {
			i := members[j]
			targets[i], loads[i] = append(targets[i], SharePartitions{v.topic, partitions}), loads[i]+len(partitions)
		}
	}

	for i, memberID := range memberIDs {
		m := g.members[memberID]
		if g.Assigned == g.Epoch && !sameSharePartitions(m.target, targets[i]) {
			g.bump()
		}
		m.target = targets[i]
	}
	if g.view = view; g.Assigned != g.Epoch {
		g.Assigned = g.Epoch
		g.storeEpochs()
	}
}

// shareOut pairs one topic's partitions with its members, given what each had. All of
// both are in a pair, there are no more pairs than that takes, and they are spread
// evenly over both, with the first members taking the odd ones. Within that, pairs stay.
func shareOut(partitions int32, had [][]int32) [][]int32 {
	members, count := len(had), int(partitions)
	pairs := max(members, count)
	quota := func(member int) int { return (pairs + members - 1 - member) / members }
	sharers, least, odd := make([]int, count), pairs/count, pairs%count
	take := func(p int32) bool {
		if sharers[p] > least || sharers[p] == least && odd == 0 {
			return false
		}
		if sharers[p]++; sharers[p] > least {
			odd--
		}
		return true
	}
	out := make([][]int32, members)
	for i := range out {
		for _, p := range had[i] {
			if p >= 0 && p < partitions && len(out[i]) < quota(i) && take(p) {
				out[i] = append(out[i], p)
			}
		}
	}
	var next int32
	for i := range out {
		for len(out[i]) < quota(i) {
			if take(next) {
				out[i] = append(out[i], next)
			} else {
				next++
			}
		}
		slices.Sort(out[i])
	}
	return out
}

func sameSharePartitions(a, b []SharePartitions) bool {
	return slices.EqualFunc(a, b, func(a, b SharePartitions) bool {
		return a.Topic == b.Topic && slices.Equal(a.Partitions, b.Partitions)
	})
}
