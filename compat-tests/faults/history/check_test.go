package history

import (
	"slices"
	"strings"
	"testing"
)

var orders, bills = Log{"orders", 0}, Log{"bills", 0}

// story builds a history in which each step takes its own time.
type story struct {
	History
	log Log
	now Time
}

func (s *story) tick() Time {
	s.now++
	return s.now
}

func (s *story) write(id string, outcome Outcome, offset int64) *Write {
	w := &Write{Log: s.log, ID: id, Began: s.tick(), Ended: s.tick(), Outcome: outcome, Offset: offset}
	s.Writes = append(s.Writes, w)
	return w
}

// ack acknowledges writes at the offsets from 0. An id's first letter is its key,
// and one that ends in "!" is a tombstone.
func (s *story) ack(ids string) (writes []*Write) {
	for i, id := range strings.Fields(ids) {
		w := s.write(id, Done, int64(i))
		w.Key, w.Tombstone = id[:1], strings.HasSuffix(id, "!")
		writes = append(writes, w)
	}
	return writes
}

// scan reads ids at the offsets from 0; "_" is a gap.
func (s *story) scan(ids string) *Scan {
	scan := &Scan{Log: s.log, Reader: "reader", Began: s.tick()}
	for i, id := range strings.Fields(ids) {
		if id != "_" {
			scan.Records = append(scan.Records, Record{Offset: int64(i), ID: id, At: s.tick()})
		}
	}
	s.Scans = append(s.Scans, scan)
	return scan
}

func (s *story) audit(ids string) *Scan {
	scan, end := s.scan(ids), int64(len(strings.Fields(ids)))
	scan.Final = &Bounds{end, end}
	return scan
}

func (s *story) mark(gauge Gauge, value int64) *Mark {
	s.Marks = append(s.Marks, Mark{Log: s.log, Gauge: gauge, Value: value, Began: s.tick(), Ended: s.tick()})
	return &s.Marks[len(s.Marks)-1]
}

func (s *story) commit(offset int64, outcome Outcome) *Commit {
	c := &Commit{Log: s.log, Group: "group", Offset: offset, Outcome: outcome, Began: s.tick(), Ended: s.tick()}
	s.Commits = append(s.Commits, c)
	return c
}

func (s *story) lookUp(offset int64) {
	s.Lookups = append(s.Lookups, Lookup{Log: s.log, Group: "group", Offset: offset, Began: s.tick(), Ended: s.tick()})
}

// deliver gives a record to a new consumer.
func (s *story) deliver(id string, offset int64) *Delivery {
	d := &Delivery{Log: s.log, Subscription: "workers", Record: Record{Offset: offset, ID: id}, Subscribed: s.tick()}
	s.Deliveries = append(s.Deliveries, d)
	return d
}

func (s *story) transact(txn string, outcome Outcome, writes ...*Write) {
	s.Transactions[txn] = outcome
	for _, w := range writes {
		w.Txn = txn
	}
}

// transfer is a transaction of unknown outcome that consumes a bill and writes an order.
func (s *story) transfer(order string, committed int64) {
	s.transact("t", Unknown, s.ack("a")...)
	s.audit(order)
	s.log = bills
	s.commit(1, Done).Txn = "t"
	s.audit("")
	s.lookUp(committed)
}

// copyTwice has a pipeline copy one input in two transactions, of which the second commits.
func (s *story) copyTwice(first Outcome, stored string) {
	writes := s.ack("a b")
	for _, w := range writes {
		w.Pipeline, w.Source = "copier", "bill"
	}
	s.transact("t", first, writes[0])
	s.transact("u", Done, writes[1])
	s.audit(stored)
}

func expect(t *testing.T, name string, tell func(*story), want ...Kind) {
	t.Run(name, func(t *testing.T) {
		s := &story{log: orders, History: History{Transactions: map[string]Outcome{}, Compacted: map[string]Time{}}}
		tell(s)
		found := s.Check()
		var got []Kind
		for _, a := range found {
			got = append(got, a.Kind)
		}
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(slices.Compact(got), want) {
			t.Errorf("want %q, found:\n%s", want, Summary(found))
		}
	})
}

func TestAnomaliesOfWrites(t *testing.T) {
	expect(t, "acknowledged and gone", func(s *story) { s.ack("a b c"); s.audit("a _ c") }, Lost)
	expect(t, "read once and gone", func(s *story) { s.write("a", Unknown, NoOffset); s.scan("a"); s.audit("") }, Lost)
	expect(t, "taken for a duplicate and never stored", func(s *story) { s.write("a", Done, NoOffset); s.audit("") }, Lost)
	expect(t, "past the end for good", func(s *story) { s.ack("a b"); s.audit("a") }, Unreadable)
	expect(t, "stored twice", func(s *story) { s.ack("a"); s.audit("a a") }, Duplicate)
	expect(t, "at another offset for a subscription", func(s *story) { s.ack("a"); s.deliver("a", 1); s.audit("a") }, Duplicate)
	expect(t, "overwritten", func(s *story) { s.ack("a"); s.write("b", Done, 0); s.audit("b") }, Conflict, Lost)
	expect(t, "readers that disagree", func(s *story) {
		s.write("a", Unknown, NoOffset)
		s.write("b", Unknown, NoOffset)
		s.scan("a")
		s.audit("b")
	}, Conflict, Lost)
	expect(t, "refused and stored", func(s *story) { s.write("a", Refused, NoOffset); s.audit("a") }, AbortedRead)
	expect(t, "never sent", func(s *story) { s.audit("a") }, Phantom)
	expect(t, "damaged", func(s *story) { s.ack("a"); s.audit("a").Records[0].Damaged = true }, Phantom)
	expect(t, "pipelined sends swapped", func(s *story) {
		s.write("a", Unknown, NoOffset).Producer = "p"
		s.write("b", Unknown, NoOffset).Producer = "p"
		s.audit("b a")
	}, Reordered)
	expect(t, "a later write at an earlier offset", func(s *story) { s.write("a", Done, 1); s.write("b", Done, 0); s.audit("b a") }, Reordered)
	expect(t, "acknowledged by the old owner", func(s *story) {
		s.mark(LeaderEpoch, 2).Leader = 7
		s.ack("a")[0].Gateway = 6
		s.audit("a").Records[0].Epoch = 2
	}, FencedAck)
	expect(t, "no final scan", func(s *story) { s.ack("a"); s.scan("a") }, Unaudited)
}

func TestAnomaliesOfReads(t *testing.T) {
	expect(t, "skip", func(s *story) { s.ack("a b c"); s.scan("a _ c"); s.audit("a b c") }, Skip)
	expect(t, "skip at the start", func(s *story) { s.ack("a b"); s.scan("_ b"); s.audit("a b") }, Skip)
	expect(t, "repeat", func(s *story) {
		s.ack("a b")
		scan := s.scan("a b")
		scan.Records = append(scan.Records, scan.Records[1])
		s.audit("a b")
	}, Rewind)
	expect(t, "before the position", func(s *story) { s.ack("a b"); s.scan("a b").From = 1; s.audit("a b") }, Rewind)
	expect(t, "not delivered", func(s *story) { s.ack("a b"); s.deliver("b", 1); s.audit("a b") }, Undelivered)
	expect(t, "ack forgotten", func(s *story) {
		s.ack("a")
		s.deliver("a", 0).Acked = s.now + 1
		s.tick()
		s.deliver("a", 0)
		s.audit("a")
	}, Redelivered)
}

func TestAnomaliesOfCompaction(t *testing.T) {
	compacted := func(name, acked, first, second string, want ...Kind) {
		expect(t, name, func(s *story) { s.Compacted["orders"] = 0; s.ack(acked); s.audit(first); s.audit(second) }, want...)
	}
	compacted("last value removed", "a1 a2 b1", "a1 _ b1", "a1 _ b1", Lost)
	expect(t, "tombstone dropped early", func(s *story) { s.Compacted["orders"] = 100; s.ack("a1 a2! b1"); s.audit("_ _ b1") }, EarlyTombstone)
	expect(t, "value removed before another was sent", func(s *story) {
		s.Compacted["orders"] = 0
		s.ack("a1 b1")
		s.scan("_ b1")
		s.write("a2", Done, 2).Key = "a"
		s.audit("_ b1 a2")
	}, Skip)
	compacted("tombstone dropped before its value", "a1 a2! b1", "a1 _ b1", "a1 _ b1", Revived)
	compacted("older values and tombstones removed", "a1 b1 a2! b2", "_ _ a2! b2", "_ _ _ b2")
	compacted("a round overtakes the scan", "a1 a2! b1", "a1 _ b1", "_ _ b1")
}

func TestAnomaliesOfMarks(t *testing.T) {
	for _, gauge := range []Gauge{EndOffset, LastStable, LeaderEpoch} {
		expect(t, string(gauge), func(s *story) { s.mark(gauge, 5); s.mark(gauge, 4) }, Regress)
	}
	expect(t, "an end before an acknowledged write", func(s *story) { s.ack("a"); s.mark(EndOffset, 0); s.audit("a") }, Regress)
	expect(t, "epochs along the log", func(s *story) {
		s.ack("a b")
		records := s.audit("a b").Records
		records[0].Epoch, records[1].Epoch = 3, 2
	}, Regress)
	expect(t, "stuck", func(s *story) { s.audit("_ _").Final.LastStable = 1 }, StuckStable)
	expect(t, "an older commit", func(s *story) { s.commit(1, Done); s.commit(2, Done); s.lookUp(1) }, WrongCommit)
	expect(t, "commits gone", func(s *story) { s.commit(1, Done); s.lookUp(NoOffset) }, WrongCommit)
	expect(t, "a refused commit", func(s *story) { s.commit(1, Refused); s.lookUp(1) }, WrongCommit)
	expect(t, "a commit from the future", func(s *story) { s.lookUp(1); s.commit(1, Done) }, WrongCommit)
}

func TestAnomaliesOfTransactions(t *testing.T) {
	expect(t, "aborted and read", func(s *story) { s.transact("t", Refused, s.ack("a")...); s.audit("a") }, AbortedRead)
	expect(t, "committed and gone", func(s *story) { s.transact("t", Done, s.ack("a")...); s.audit("_") }, Lost)
	expect(t, "half of the writes", func(s *story) { s.transact("t", Unknown, s.ack("a b")...); s.audit("a _") }, Torn)
	expect(t, "the writes without the offset", func(s *story) { s.transfer("a", NoOffset) }, Torn)
	expect(t, "the offset without the writes", func(s *story) { s.transfer("_", 1) }, Torn)
	expect(t, "an input in two commits", func(s *story) { s.copyTwice(Unknown, "a b") }, Reprocessed)
	expect(t, "open for good", func(s *story) { s.Rests = []Rest{{orders, Bounds{End: 2, LastStable: 1}}} }, StuckStable)
	expect(t, "an aborted offset", func(s *story) { s.transact("t", Refused); s.commit(1, Done).Txn = "t"; s.lookUp(1) }, WrongCommit)
}

func TestWhatIsNoAnomaly(t *testing.T) {
	expect(t, "either outcome of a write that timed out", func(s *story) {
		s.write("a", Unknown, NoOffset)
		s.write("b", Unknown, NoOffset)
		s.write("c", Done, 0)
		s.audit("c b")
	})
	expect(t, "gaps left by markers", func(s *story) { s.write("a", Done, 0); s.write("b", Done, 2); s.scan("a _ b"); s.audit("a _ b _") })
	expect(t, "interleaved transactions", func(s *story) {
		writes := s.ack("a b c d")
		s.transact("t", Done, writes[0], writes[2])
		s.transact("u", Refused, writes[1], writes[3])
		s.scan("a _ c")
		s.audit("a _ c _")
	})
	expect(t, "an input taken again after an abort", func(s *story) { s.copyTwice(Refused, "_ b") })
	expect(t, "an input taken again after a commit that failed", func(s *story) { s.copyTwice(Unknown, "_ b") })
	expect(t, "all of a transaction that timed out", func(s *story) { s.transfer("a", 1) })
	expect(t, "none of a transaction that timed out", func(s *story) { s.transfer("_", NoOffset) })
	expect(t, "a commit that timed out lands late", func(s *story) { s.commit(1, Unknown); s.commit(2, Done); s.lookUp(2); s.lookUp(1) })
	expect(t, "a group commits a lower offset", func(s *story) { s.commit(2, Done); s.commit(1, Done); s.lookUp(1) })
	expect(t, "overlapping answers", func(s *story) { s.mark(EndOffset, 5); s.mark(EndOffset, 4).Began = 0 })
	expect(t, "a view that lags", func(s *story) { s.mark(LeaderEpoch, 5); s.mark(LeaderEpoch, 4).View = "node 2" })
	expect(t, "redelivery without a receipt", func(s *story) { s.ack("a"); s.deliver("a", 0); s.deliver("a", 0); s.audit("a") })
}
