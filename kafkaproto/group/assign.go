package group

import (
	"bytes"
	"cmp"
	"slices"

	"sluice/internal/id"
)

// The assignors that a member of a consumer group may ask for.
const (
	uniformAssignor = "uniform" // the default
	rangeAssignor   = "range"
)

// assignee is a member, as an assignor sees it. An assignor returns the
// partitions of each, in order. It gives every subscribed partition to exactly
// one subscriber, and changes nothing when it is given its own result.
type assignee struct {
	interest *interest
	had      []id.Log
}

func compareLogs(a, b id.Log) int {
	return cmp.Or(bytes.Compare(a.Topic[:], b.Topic[:]), cmp.Compare(a.Partition, b.Partition))
}

// audience is a topic, and its subscribers by their indexes. Members with one
// interest share a list, so that many members of many topics cost little.
type audience struct {
	topicSize
	lists [][]int
}

func audiences(members []assignee) []audience {
	var interests []*interest
	lists := map[*interest][]int{}
	for i, m := range members {
		if lists[m.interest] == nil {
			interests = append(interests, m.interest)
		}
		lists[m.interest] = append(lists[m.interest], i)
	}
	var all []audience
	index := map[id.Topic]int{}
	for _, in := range interests {
		for _, t := range in.resolved {
			i, seen := index[t.id]
			if !seen {
				i, index[t.id] = len(all), len(all)
				all = append(all, audience{topicSize: t})
			}
			all[i].partitions = max(all[i].partitions, t.partitions)
			all[i].lists = append(all[i].lists, lists[in])
		}
	}
	slices.SortFunc(all, func(a, b audience) int { return bytes.Compare(a.id[:], b.id[:]) })
	return all
}

// assignRanges cuts each topic into one run for each subscriber, in the members'
// order. So topics of one size and one audience are split alike, as a join needs.
func assignRanges(members []assignee) [][]id.Log {
	result := make([][]id.Log, len(members))
	for _, t := range audiences(members) {
		subscribers := t.lists[0]
		if len(t.lists) > 1 {
			subscribers = slices.Concat(t.lists...)
			slices.Sort(subscribers)
		}
		each, extra := int(t.partitions)/len(subscribers), int(t.partitions)%len(subscribers)
		next := int32(0)
		for rank := 0; next < t.partitions; rank++ {
			count, m := each, subscribers[rank]
			if rank < extra {
				count++
			}
			for range count {
				result[m] = append(result[m], id.Log{Topic: t.id, Partition: next})
				next++
			}
		}
	}
	return result
}
