package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// shownProblems is how many of one kind a status has.
const shownProblems = 20

// Problem is something of the source's that does not carry over.
type Problem struct {
	About  string `json:"about"`
	Reason string `json:"reason"`
	Remedy string `json:"remedy"`
	// Serious says that clients would fail here or have a right that they lack there, or that data would be missing.
	Serious bool `json:"serious"`
}

func (p Problem) String() string { return p.About + ": " + p.Reason + "; " + p.Remedy }

// problems are bounded, and keep room for the serious ones.
type problems []Problem

func (p *problems) add(serious bool, about, reason, remedy string) {
	if len(*p) < maxNotes || serious && len(*p) < 2*maxNotes {
		*p = append(*p, Problem{fmt.Sprintf("%.1024s", about), fmt.Sprintf("%.1024s", reason), remedy, serious})
	}
}

func (p *problems) join(others problems) {
	for _, other := range others {
		p.add(other.Serious, other.About, other.Reason, other.Remedy)
	}
}

// sorted has the serious ones first.
func (p problems) sorted() problems {
	rank := map[bool]int{false: 1}
	return slices.Compact(slices.SortedFunc(slices.Values(p), func(a, b Problem) int {
		return cmp.Or(rank[a.Serious]-rank[b.Serious], cmp.Compare(a.About, b.About), cmp.Compare(a.Reason, b.Reason))
	}))
}

// warn replaces the status's warnings of one kind with the serious problems.
func (l *link) warn(prefix string, found problems) {
	shown := map[string]bool{}
	for _, p := range found.sorted() {
		if key := p.About + p.Reason; p.Serious && len(shown) < shownProblems {
			shown[key] = true
			l.note(prefix+key, errors.New(p.String()))
		}
	}
	l.forget(prefix, func(key string) bool { return shown[key] })
}
