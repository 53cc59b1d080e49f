package history

import (
	"cmp"
	"slices"
	"sort"
)

// A floor is a value that was known by some time.
type floor struct {
	at    Time
	value int64
}

// floors answers what the highest value was that was known before a time.
type floors []floor

func (f floors) rising() floors {
	slices.SortFunc(f, func(a, b floor) int { return cmp.Compare(a.at, b.at) })
	for i := 1; i < len(f); i++ {
		f[i].value = max(f[i].value, f[i-1].value)
	}
	return f
}

func (f floors) before(t Time) (floor, bool) {
	i := sort.Search(len(f), func(i int) bool { return f[i].at >= t })
	if i == 0 {
		return floor{}, false
	}
	return f[i-1], true
}

// checkMarks requires each answer to be at least what was known when it was asked for.
func (l *logCheck) checkMarks() {
	type series struct {
		gauge Gauge
		view  string
	}
	known := map[series]floors{}
	for _, m := range l.Marks {
		s := series{m.Gauge, m.View}
		known[s] = append(known[s], floor{m.Ended, m.Value})
	}
	for _, w := range l.Writes {
		if s := (series{gauge: EndOffset}); w.Outcome == Done && w.Offset != NoOffset {
			known[s] = append(known[s], floor{w.Ended, w.Offset + 1})
		}
	}
	for s, f := range known {
		known[s] = f.rising()
	}
	for _, m := range l.Marks {
		if f, found := known[series{m.Gauge, m.View}].before(m.Began); found && m.Value < f.value {
			l.report(Regress, "the %s was %d by %v, and %d when %s was asked at %v", m.Gauge, f.value, f.at, m.Value, cmp.Or(m.View, "the leader"), m.Began)
		}
	}
	rests := slices.Clone(l.Rests)
	for _, final := range l.finals() {
		rests = append(rests, Rest{l.name, *final.Final})
	}
	for _, b := range rests {
		if b.LastStable < b.End {
			l.report(StuckStable, "it is %d with no transaction open, and the log ends at %d", b.LastStable, b.End)
		}
	}
}

// checkCommits treats a group's offset as a register: a lookup finds a commit
// that may have landed by then, and that no other is known to have replaced.
func (l *logCheck) checkCommits() {
	type key struct {
		group  string
		offset int64
	}
	byOffset, replaced := map[key][]*Commit{}, map[string]floors{} // when each acknowledged commit began
	for _, c := range l.Commits {
		byOffset[key{c.Group, c.Offset}] = append(byOffset[key{c.Group, c.Offset}], c)
		if c.Outcome == Done && c.Txn == "" {
			replaced[c.Group] = append(replaced[c.Group], floor{c.Ended, int64(c.Began)})
		}
	}
	for group, f := range replaced {
		replaced[group] = f.rising()
	}
	for _, x := range l.Lookups {
		latest, some := replaced[x.Group].before(x.Began)
		explains := func(c *Commit) bool {
			stale := some && c.Outcome == Done && c.Txn == "" && c.Ended < Time(latest.value)
			return l.within(c.Txn, c.Outcome) != Refused && c.Began <= x.Ended && !stale
		}
		if (x.Offset != NoOffset || some) && !slices.ContainsFunc(byOffset[key{x.Group, x.Offset}], explains) {
			l.report(WrongCommit, "%s had offset %d when asked at %v; the last commit acknowledged before that began at %v", x.Group, x.Offset, x.Began, Time(latest.value))
		}
	}
}
