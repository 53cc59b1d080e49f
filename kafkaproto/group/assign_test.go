package group

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"sluice/internal/id"
)

// assignment is members and what an assignor last gave them.
type assignment []assignee

func (a assignment) run(t *testing.T, assign func([]assignee) [][]id.Log) (moved int) {
	t.Helper()
	before := map[id.Log]int{}
	for i, m := range a {
		for _, log := range m.had {
			before[log] = i
		}
	}
	given := map[id.Log]bool{}
	result := assign(a)
	for i, logs := range result {
		a[i].had = logs
		for _, log := range logs {
			if given[log] || !a[i].interest.has(log) || !slices.IsSortedFunc(logs, compareLogs) {
				t.Fatalf("member %d was given %v, in %v", i, log, logs)
			}
			given[log] = true
			if from, had := before[log]; had && from != i {
				moved++
			}
		}
	}
	for _, m := range a {
		for _, topic := range m.interest.resolved {
			for p := range topic.partitions {
				if log := (id.Log{Topic: topic.id, Partition: p}); !given[log] {
					t.Fatalf("nobody was given %v", log)
				}
			}
		}
	}
	if again := assign(a); !reflect.DeepEqual(again, result) {
		t.Fatalf("given its own result %v, the assignor made %v", result, again)
	}
	return moved
}

// expectFair fails if handing partitions along some chain of members would even two loads.
func (a assignment) expectFair(t *testing.T) {
	t.Helper()
	for start := range a {
		reached := []int{start}
		for next := 0; next < len(reached); next++ {
			for to, m := range a {
				if !slices.Contains(reached, to) && slices.ContainsFunc(a[reached[next]].had, m.interest.has) {
					reached = append(reached, to)
					if len(a[start].had)-len(m.had) > 1 {
						t.Fatalf("member %d has %d partitions and member %d has %d", start, len(a[start].had), to, len(m.had))
					}
				}
			}
		}
	}
}

func interestIn(sizes ...int32) *interest {
	in := &interest{}
	for i, n := range sizes {
		if n > 0 {
			in.resolved = append(in.resolved, topicSize{id.Topic{byte(i)}, n})
		}
	}
	return in
}

// fewestMoves is how many partitions must change hands among equal subscriptions.
func (a assignment) fewestMoves(partitions int) (moves int) {
	var loads []int
	for _, m := range a {
		loads = append(loads, len(m.had))
	}
	slices.Sort(loads)
	slices.Reverse(loads)
	for rank, load := range loads {
		quota := partitions / len(a)
		if rank < partitions%len(a) {
			quota++
		}
		moves += max(0, load-quota)
	}
	return moves
}

func TestAssignorsUnderChurn(t *testing.T) {
	t.Parallel()
	for seed := range uint64(120) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			sizes, total := make([]int32, 1+rng.IntN(6)), 0
			for i := range sizes {
				sizes[i] = 1 + rng.Int32N(12)
				total += int(sizes[i])
			}
			equal, all := seed%3 == 0, interestIn(sizes...)
			var a assignment
			for range 15 {
				for range rng.IntN(3) {
					if len(a) > 0 {
						i := rng.IntN(len(a))
						a = slices.Delete(a, i, i+1)
					}
				}
				for range 1 + rng.IntN(3) {
					in := all
					if !equal {
						some := slices.Clone(sizes)
						for i := range some {
							some[i] *= rng.Int32N(2)
						}
						in = interestIn(some...)
					}
					if a = append(a, assignee{interest: in}); rng.IntN(4) == 0 {
						a[0].interest = in
					}
				}
				slices.Clone(a).run(t, assignRanges)
				fewest := a.fewestMoves(total)
				if moved := a.run(t, assignUniformly); equal && moved != fewest {
					t.Fatalf("moved %d partitions where %d would do", moved, fewest)
				}
				a.expectFair(t)
			}
		})
	}
}

func TestRangesSplitLikeTopicsAlike(t *testing.T) {
	in := interestIn(5, 5)
	a := assignment{{interest: in}, {interest: in}, {interest: in}}
	a.run(t, assignRanges)
	for i, want := range [][]int32{{0, 1, 0, 1}, {2, 3, 2, 3}, {4, 4}} {
		if got := indexesOf(a[i].had); !slices.Equal(got, want) {
			t.Errorf("member %d has %v, want %v", i, got, want)
		}
	}
}

func indexesOf(logs []id.Log) (indexes []int32) {
	for _, log := range logs {
		indexes = append(indexes, log.Partition)
	}
	return indexes
}
