package compact

import (
	"math"
	"slices"
	"sort"

	"sluice/gateway/catalog"
	"sluice/gateway/managedlog"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	// A ledger is small below a quarter of the largest size, and below maxSmallBytes.
	maxSmallBytes = 32 << 20
	// One of tinyBytes costs less to copy than to keep apart.
	tinyBytes = 64 << 10
	// minMerge is how many small ledgers are worth a rewrite that removes nothing.
	minMerge = 8
	// retentionShare bounds a merged ledger, which is deleted only as a whole, to
	// that part of the retention's time and size.
	retentionShare = 10
)

// part is a ledger, and what a pass would do to it.
type part struct {
	kept    int64 // bytes, at most
	changed bool
	tied    bool // to the one before, by a message that is to go from both
}

// layout decides which of a log's adjacent sealed ledgers are rewritten, and which together.
type layout struct {
	ledgers []metadata.Ledger
	parts   []part

	maxBytes, smallBytes, maxSpanMs int64
}

func newLayout(ledgers []metadata.Ledger, policy *catalog.Policy) *layout {
	l := &layout{ledgers: ledgers, parts: make([]part, len(ledgers)), maxBytes: policy.LedgerMaxBytes, maxSpanMs: math.MaxInt64}
	for i := range ledgers {
		l.parts[i].kept = ledgers[i].Bytes
	}
	if policy.Expires() && policy.Retention >= 0 {
		l.maxSpanMs = policy.Retention.Milliseconds() / retentionShare
	}
	if policy.Expires() && policy.RetentionBytes >= 0 {
		l.maxBytes = min(l.maxBytes, policy.RetentionBytes/retentionShare)
	}
	l.smallBytes = min(l.maxBytes/4, maxSmallBytes)
	return l
}

// remove notes that bytes would go from the ledger that covers an offset.
func (l *layout) remove(offset id.Offset, bytes int64) {
	p := &l.parts[covering(l.ledgers, offset)]
	p.kept, p.changed = p.kept-bytes, true
}

// removeMessage is remove for all the chunks of a message, if their ledgers can
// be rewritten as one.
func (l *layout) removeMessage(m *message) bool {
	first, last := covering(l.ledgers, m.first()), covering(l.ledgers, m.last())
	whole := l.tiedAround(first)
	if last >= whole.to {
		whole.to = l.tiedAround(last).to
		kept := l.kept(whole)
		for _, c := range m.chunks {
			kept -= c.bytes
		}
		if !l.fits(whole, kept) {
			return false
		}
	}
	for i := first + 1; i <= last; i++ {
		l.parts[i].tied = true
	}
	for _, c := range m.chunks {
		l.remove(c.offset, c.bytes)
	}
	return true
}

// stretch is the ledgers from one position up to another.
type stretch struct{ from, to int }

func (l *layout) tiedAround(i int) stretch {
	s := stretch{i, i + 1}
	for l.parts[s.from].tied {
		s.from--
	}
	for s.to < len(l.parts) && l.parts[s.to].tied {
		s.to++
	}
	return s
}

func (l *layout) kept(s stretch) (bytes int64) {
	for _, p := range l.parts[s.from:s.to] {
		bytes += p.kept
	}
	return bytes
}

func (l *layout) changed(s stretch) bool {
	return slices.ContainsFunc(l.parts[s.from:s.to], func(p part) bool { return p.changed })
}

// fits reports whether several ledgers may become one of so many bytes.
func (l *layout) fits(s stretch, kept int64) bool {
	first, last := &l.ledgers[s.from], &l.ledgers[s.to-1]
	aborts := 0
	for i := s.from; i < s.to; i++ {
		aborts += l.ledgers[i].Aborts
	}
	return aborts <= managedlog.MaxAborts && s.to-s.from <= managedlog.MaxRun && first.Archived() == last.Archived() &&
		kept <= l.maxBytes && last.LastAppend-first.Created <= l.maxSpanMs
}

// runs returns the ledgers to rewrite, oldest first. Each run becomes one ledger.
func (l *layout) runs() (runs [][]metadata.Ledger) {
	var group stretch
	for group.to < len(l.parts) {
		next := l.tiedAround(group.to)
		both := stretch{group.from, next.to}
		switch a, b := &l.ledgers[group.from], &l.ledgers[next.from]; {
		case !l.changed(next) && l.kept(next) >= l.smallBytes:
			runs, group = l.prune(runs, group), stretch{next.to, next.to}
		case a.Class == b.Class && (a.Object == nil) == (b.Object == nil) && l.fits(both, l.kept(both)):
			group = both
		default:
			runs, group = l.prune(runs, group), next
		}
	}
	return l.prune(runs, group)
}

// prune appends what is worth rewriting of a group that could become one ledger.
// A ledger that would not change is copied only into one of twice its size or
// more, so no record is copied more than a few times for the sake of merging.
func (l *layout) prune(runs [][]metadata.Ledger, s stretch) [][]metadata.Ledger {
	kept := l.kept(s)
	for i := s.from; i < s.to; i++ {
		tied := l.parts[i].tied || i+1 < s.to && l.parts[i+1].tied
		if p := l.parts[i]; !p.changed && !tied && p.kept > max(kept-p.kept, tinyBytes) {
			return l.prune(l.prune(runs, stretch{s.from, i}), stretch{i + 1, s.to})
		}
	}
	if l.changed(s) || s.to-s.from >= minMerge {
		runs = append(runs, l.ledgers[s.from:s.to])
	}
	return runs
}

// covering returns the position of the first sealed ledger that ends after an offset.
func covering(ledgers []metadata.Ledger, offset id.Offset) int {
	return sort.Search(len(ledgers), func(i int) bool { return ledgers[i].EndOffset > offset })
}

func bytesOf(ledgers []metadata.Ledger) (bytes int64) {
	for i := range ledgers {
		bytes += ledgers[i].Bytes
	}
	return bytes
}
