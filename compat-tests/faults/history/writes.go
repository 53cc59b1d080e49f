package history

import (
	"cmp"
	"maps"
	"slices"
)

// checkDurability holds each final scan to all that was acknowledged or read.
func (l *logCheck) checkDurability() {
	finals := l.finals()
	if len(finals) == 0 && len(l.Writes) > 0 {
		l.report(Unaudited, "it was sent %d writes", len(l.Writes))
	}
	for _, final := range finals {
		has := final.ids()
		for _, w := range l.Writes {
			if has[w.ID] || !l.mustLast(w) || l.mayBeCompacted(w) {
				continue
			}
			at, placed := l.offset[w]
			if !placed {
				at = NoOffset
			}
			kind := Lost
			if !l.read[w] && at >= final.Final.LastStable {
				kind = Unreadable
			}
			l.report(kind, "%s, answered at %v, was at offset %d, and %s lacks it; the log ends at %d", w.ID, w.Ended, at, final.Reader, final.Final.End)
		}
	}
}

// checkOrder holds offsets to each producer's order, and to that of time.
func (l *logCheck) checkOrder() {
	latest := map[string]*Write{}
	for _, w := range l.Writes {
		if _, placed := l.offset[w]; !placed || w.Producer == "" {
			continue
		}
		if before := latest[w.Producer]; before != nil && l.offset[before] > l.offset[w] {
			l.report(Reordered, "%s sent %s before %s, and they are at %d and %d", w.Producer, before.ID, w.ID, l.offset[before], l.offset[w])
		}
		latest[w.Producer] = w
	}
	var newest *Write // of those at lower offsets
	for _, w := range l.placed {
		if newest != nil && w.Outcome == Done && w.Ended < newest.Began && l.offset[newest] < l.offset[w] {
			l.report(Reordered, "%s was acknowledged before %s was sent, and they are at %d and %d", w.ID, newest.ID, l.offset[w], l.offset[newest])
		}
		if newest == nil || w.Began > newest.Began {
			newest = w
		}
	}
}

// checkOwners finds a gateway that acknowledged an offset of another's epoch.
func (l *logCheck) checkOwners() {
	leaders, epochs := map[int32]int32{}, map[int64]int32{}
	for _, m := range l.Marks {
		if m.Gauge == LeaderEpoch && m.Leader > 0 {
			leaders[int32(m.Value)] = m.Leader
		}
	}
	for _, s := range l.Scans {
		for _, r := range s.Records {
			if r.Epoch > 0 {
				epochs[r.Offset] = r.Epoch
			}
		}
	}
	for _, w := range l.Writes {
		if leader := leaders[epochs[w.Offset]]; w.Outcome == Done && w.Gateway != 0 && leader != 0 && leader != w.Gateway {
			l.report(FencedAck, "node %d acknowledged %s at %d, which node %d wrote in epoch %d", w.Gateway, w.ID, w.Offset, leader, epochs[w.Offset])
		}
	}
	highest := int32(0)
	for _, offset := range slices.Sorted(maps.Keys(epochs)) {
		if epochs[offset] < highest {
			l.report(Regress, "offset %d has epoch %d, after epoch %d", offset, epochs[offset], highest)
		}
		highest = epochs[offset]
	}
}

// checkTransactions requires all of a transaction or none of it, whatever its
// client was told. Its consumed offsets count as its writes do.
func (h *History) checkTransactions(logs map[Log]*logCheck) (found []Anomaly) {
	type part struct {
		log  Log
		name string
	}
	present, absent := map[string]part{}, map[string]part{}
	for _, l := range logs {
		for _, final := range l.finals() {
			has := final.ids()
			for _, w := range l.Writes {
				switch {
				case w.Txn == "":
				case l.read[w]:
					present[w.Txn] = part{l.name, w.ID}
				case !has[w.ID] && w.Outcome == Done && !l.mayBeCompacted(w):
					absent[w.Txn] = part{l.name, w.ID}
				}
			}
		}
		for _, c := range l.Commits {
			if name := "the offset of " + c.Group; c.Txn != "" && l.wasLookedUp(c) {
				present[c.Txn] = part{l.name, name}
			} else if c.Txn != "" && c.Outcome == Done && l.endsBefore(c) {
				absent[c.Txn] = part{l.name, name}
			}
		}
	}
	for txn, has := range present {
		if lacks, torn := absent[txn]; torn {
			found = append(found, Anomaly{Torn, lacks.log, txn + " lacks " + lacks.name + ", and has " + has.name + " in " + has.log.String()})
		}
	}
	slices.SortFunc(found, func(a, b Anomaly) int { return cmp.Compare(a.Detail, b.Detail) })
	return found
}

// checkPipelines requires that at most one copy of each input counts.
func (h *History) checkPipelines(logs map[Log]*logCheck) (found []Anomaly) {
	type input struct{ pipeline, id string }
	copies := map[input]*Write{}
	for _, w := range h.Writes {
		if w.Pipeline == "" || !logs[w.Log].mustLast(w) {
			continue
		}
		if first := copies[input{w.Pipeline, w.Source}]; first != nil {
			found = append(found, Anomaly{Reprocessed, w.Log, w.Source + " was consumed by " + first.Txn + ", and by " + w.Txn})
		}
		copies[input{w.Pipeline, w.Source}] = w
	}
	return found
}

// wasLookedUp reports whether a lookup found an offset that only c committed.
func (l *logCheck) wasLookedUp(c *Commit) bool {
	return slices.ContainsFunc(l.Lookups, func(x Lookup) bool { return x.Group == c.Group && x.Offset == c.Offset }) &&
		!slices.ContainsFunc(l.Commits, func(x *Commit) bool { return x != c && x.Group == c.Group && x.Offset == c.Offset })
}

// endsBefore reports whether the group's last lookup, made after the final scan
// began, fell short of c.
func (l *logCheck) endsBefore(c *Commit) bool {
	for _, x := range slices.Backward(l.Lookups) {
		if x.Group == c.Group {
			return x.Offset < c.Offset && slices.ContainsFunc(l.finals(), func(s *Scan) bool { return s.Began <= x.Began })
		}
	}
	return false
}
