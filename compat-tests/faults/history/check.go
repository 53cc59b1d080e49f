package history

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// Kind is a class of anomalies.
type Kind string

// What Check looks for.
const (
	Lost           Kind = "lost write"
	Unreadable     Kind = "write that never became readable"
	Duplicate      Kind = "one value at two offsets"
	Conflict       Kind = "two values at one offset"
	AbortedRead    Kind = "read of a refused or aborted write"
	Phantom        Kind = "read of what nobody wrote"
	Reordered      Kind = "writes out of order"
	Skip           Kind = "poll that skips"
	Rewind         Kind = "poll that goes back"
	Revived        Kind = "deleted key that came back"
	EarlyTombstone Kind = "tombstone removed before its time"
	Torn           Kind = "torn transaction"
	Reprocessed    Kind = "input that a pipeline took twice"
	Regress        Kind = "watermark or epoch that goes back"
	StuckStable    Kind = "last stable offset that sticks"
	WrongCommit    Kind = "committed offset that goes back or was never committed"
	FencedAck      Kind = "ack from a fenced owner"
	Undelivered    Kind = "message that a subscription never delivered"
	Redelivered    Kind = "acknowledged message delivered again"
	Unaudited      Kind = "log that was never read back"
)

// Anomaly is one thing that must not have happened.
type Anomaly struct {
	Kind   Kind
	Log    Log
	Detail string
}

func (a Anomaly) String() string { return fmt.Sprintf("%s: %s: %s", a.Kind, a.Log, a.Detail) }

// Summary gives the first few anomalies of each kind, and counts the rest.
func Summary(found []Anomaly) string {
	const shown = 3
	var text strings.Builder
	counts := map[Kind]int{}
	for _, a := range found {
		if counts[a.Kind]++; counts[a.Kind] <= shown {
			fmt.Fprintln(&text, a)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		if counts[kind] > shown {
			fmt.Fprintf(&text, "%s: and %d more\n", kind, counts[kind]-shown)
		}
	}
	return text.String()
}

// Check returns every anomaly of a history that has ended.
func (h *History) Check() (found []Anomaly) {
	logs := h.byLog()
	for _, name := range slices.SortedFunc(maps.Keys(logs), func(a, b Log) int { return cmp.Compare(a.String(), b.String()) }) {
		l := logs[name]
		l.place()
		for _, check := range []func(){
			l.checkDurability, l.checkOrder, l.checkScans, l.checkTombstones, l.checkOwners,
			l.checkMarks, l.checkCommits, l.checkSubscriptions,
		} {
			check()
		}
		found = append(found, l.found...)
	}
	return slices.Concat(found, h.checkTransactions(logs), h.checkPipelines(logs))
}

// logCheck is the part of a history that is about one log, and what follows from it.
type logCheck struct {
	History
	name      Log
	compacted bool
	retention Time // of tombstones
	found     []Anomaly

	byID   map[string]*Write
	byKey  map[string][]*Write
	offset map[*Write]int64 // of each write that was acknowledged at one, or read
	read   map[*Write]bool
	placed []*Write // the keys of offset that a reader must see, by offset
}

func (h *History) byLog() map[Log]*logCheck {
	logs := map[Log]*logCheck{}
	of := func(name Log) *logCheck {
		if logs[name] == nil {
			retention, compacted := h.Compacted[name.Topic]
			logs[name] = &logCheck{History: History{Transactions: h.Transactions}, name: name, compacted: compacted, retention: retention}
		}
		return logs[name]
	}
	for _, x := range h.Writes {
		of(x.Log).Writes = append(of(x.Log).Writes, x)
	}
	for _, x := range h.Scans {
		of(x.Log).Scans = append(of(x.Log).Scans, x)
	}
	for _, x := range h.Marks {
		of(x.Log).Marks = append(of(x.Log).Marks, x)
	}
	for _, x := range h.Rests {
		of(x.Log).Rests = append(of(x.Log).Rests, x)
	}
	for _, x := range h.Commits {
		of(x.Log).Commits = append(of(x.Log).Commits, x)
	}
	for _, x := range h.Lookups {
		of(x.Log).Lookups = append(of(x.Log).Lookups, x)
	}
	for _, x := range h.Deliveries {
		of(x.Log).Deliveries = append(of(x.Log).Deliveries, x)
	}
	return logs
}

func (l *logCheck) report(kind Kind, format string, args ...any) {
	l.found = append(l.found, Anomaly{kind, l.name, fmt.Sprintf(format, args...)})
}

// within is the outcome of a change together with that of its transaction.
func (h *History) within(txn string, outcome Outcome) Outcome {
	if txn != "" && outcome != Refused && h.Transactions[txn] != Done {
		return h.Transactions[txn]
	}
	return outcome
}

// Promised reports whether a write was acknowledged, and so was the commit of its transaction, if any.
func (h *History) Promised(w *Write) bool { return h.within(w.Txn, w.Outcome) == Done }

func (l *logCheck) outcome(w *Write) Outcome { return l.within(w.Txn, w.Outcome) }

// place gives each write its offset, on which every answer and every reader must agree.
func (l *logCheck) place() {
	l.byID, l.byKey, l.offset, l.read = map[string]*Write{}, map[string][]*Write{}, map[*Write]int64{}, map[*Write]bool{}
	type claim struct {
		write  *Write
		offset int64
	}
	witnesses, holders := map[claim]string{}, map[int64]*Write{}
	note := func(w *Write, offset int64, witness string) {
		if _, known := witnesses[claim{w, offset}]; known {
			return
		}
		witnesses[claim{w, offset}] = witness
		if first, placed := l.offset[w]; placed {
			l.report(Duplicate, "%s is at %d for %s, and at %d for %s", w.ID, first, witnesses[claim{w, first}], offset, witness)
		} else {
			l.offset[w] = offset
		}
		if other := holders[offset]; other != nil {
			l.report(Conflict, "offset %d has %s for %s, and %s for %s", offset, other.ID, witnesses[claim{other, offset}], w.ID, witness)
		}
		holders[offset] = w
	}
	observe := func(r Record, reader string) {
		w := l.byID[r.ID]
		if w == nil || r.Damaged {
			l.report(Phantom, "%s found something like %q at %d", reader, r.ID, r.Offset)
			return
		}
		if l.outcome(w) == Refused && !l.read[w] {
			l.report(AbortedRead, "%s found %s at %d, which was refused at %v", reader, w.ID, r.Offset, w.Ended)
		}
		l.read[w] = true
		note(w, r.Offset, reader)
	}
	for _, w := range l.Writes {
		l.byID[w.ID], l.byKey[w.Key] = w, append(l.byKey[w.Key], w)
		if w.Outcome == Done && w.Offset != NoOffset {
			note(w, w.Offset, fmt.Sprint("its producer at ", w.Ended))
		}
	}
	for _, s := range l.Scans {
		for _, r := range s.Records {
			observe(r, s.Reader)
		}
	}
	for _, d := range l.Deliveries {
		observe(d.Record, d.Subscription)
	}
	for _, w := range l.Writes {
		if _, placed := l.offset[w]; placed && l.mustLast(w) {
			l.placed = append(l.placed, w)
		}
	}
	slices.SortStableFunc(l.placed, func(a, b *Write) int { return cmp.Compare(l.offset[a], l.offset[b]) })
}

// mustLast reports whether a client has been promised the write, or has seen it.
func (l *logCheck) mustLast(w *Write) bool {
	return l.outcome(w) == Done || l.outcome(w) == Unknown && l.read[w]
}

// mayBeCompacted reports whether compaction could ever have removed the write.
func (l *logCheck) mayBeCompacted(w *Write) bool { return l.mayBeCompactedBy(w, math.MaxInt64) }

func (l *logCheck) mayBeCompactedBy(w *Write, t Time) bool {
	if !l.compacted || w.Key == "" {
		return false
	}
	at, placed := l.offset[w]
	return w.Tombstone && t-w.Began >= l.retention || slices.ContainsFunc(l.byKey[w.Key], func(other *Write) bool {
		if other == w || other.Began > t || l.outcome(other) == Refused {
			return false
		}
		if otherAt, otherPlaced := l.offset[other]; placed && otherPlaced {
			return otherAt > at
		}
		return other.Outcome != Done || other.Ended > w.Began
	})
}

func (l *logCheck) finals() (finals []*Scan) {
	for _, s := range l.Scans {
		if s.Final != nil {
			finals = append(finals, s)
		}
	}
	return finals
}

func (s *Scan) ids() map[string]bool {
	ids := map[string]bool{}
	for _, r := range s.Records {
		ids[r.ID] = true
	}
	return ids
}
