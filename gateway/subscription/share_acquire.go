package subscription

import (
	"cmp"
	"iter"
	"time"

	"sluice/gateway/record"
	"sluice/internal/id"
)

// Offer is where a member should read.
type Offer struct {
	From id.Offset
	// Records is how many offsets are available, and Bytes a guess at what it takes to read them.
	Records int64
	Bytes   int
}

// Offer says where up to maxRecords available offsets below end begin. With none, it has no Records.
func (sh Share) Offer(end id.Offset, maxRecords int64, rules ShareRules) (Offer, error) {
	s := sh.sub
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(); err != nil || !s.locks.startSaved {
		return Offer{}, err
	}
	floor, _ := s.bounds()
	s.wakeIfRoom()
	var offer Offer
	limit := s.inFlightLimit(rules)
	for r := range s.available(floor, min(end, limit)) {
		if offer.Records == 0 {
			offer.From = r.from
		}
		if offer.Records = min(offer.Records+r.len(), maxRecords); offer.Records == maxRecords {
			break
		}
	}
	if offer.Records < maxRecords && limit < end {
		s.locks.blocked, s.locks.blockedAt = true, floor
	}
	offer.Bytes = max(int(offer.Records)*s.locks.recordBytes, minReadBytes)
	return offer, nil
}

func (s *Subscription) inFlightLimit(rules ShareRules) id.Offset {
	return max(s.cursor.floor()+id.Offset(rules.MaxInFlight), s.locks.reached)
}

// available yields the parts of a range that are neither settled nor locked, each
// with its count of earlier deliveries. Cursor and locks may be changed meanwhile.
func (s *Subscription) available(from, to id.Offset) iter.Seq[run[uint32]] {
	return func(yield func(run[uint32]) bool) {
		for r := range s.cursor.unacked(from, to) {
			for r.from < r.to {
				part, next := r, r.to
				if held := s.locks.held.after(r.from); held != nil && held.from < r.to {
					part.to, next = held.from, held.to
				}
				if r.from = next; part.from < part.to && !yield(part) {
					return
				}
			}
		}
	}
}

// Claim is what a member has read, and how much of it it wants.
type Claim struct {
	Member string
	// Batches are all that the log has for a reader from From to the last one's end.
	From    id.Offset
	Batches []record.Batch
	// MaxRecords is exceeded to finish a batch, unless Exact.
	MaxRecords int64
	Exact      bool
	// RunLength is the length from which an Acquired ends with its batch.
	RunLength int64
}

// Acquired is offsets that a member now holds.
type Acquired struct {
	From, To id.Offset
	// Delivery counts from 1.
	Delivery uint32
}

// Acquire locks what is available of a claim, and returns that with the batches
// that hold it. The offsets that have no record for a member are settled on the way.
func (sh Share) Acquire(claim Claim, rules ShareRules) (got []Acquired, batches []record.Batch, err error) {
	empty := emptyOffsets(claim, rules)
	s := sh.sub
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(); err != nil || !s.locks.startSaved {
		return nil, nil, err
	}
	s.bounds()
	defer s.wakeIfRoom()
	for _, gap := range empty {
		for r := range s.available(gap.from, gap.to) {
			s.acknowledge(r.from, r.to)
		}
	}
	s.locks.deliveryLimit = rules.DeliveryLimit
	t := taking{Subscription: s, claim: claim, rules: rules, left: claim.MaxRecords, lock: lock{claim.Member, time.Now().Add(rules.LockTime)}}
	bytes, offsets := 0, 0
	for _, b := range claim.Batches {
		left := t.left
		more := t.take(&b.Header)
		if t.left < left {
			batches = append(batches, b)
			bytes, offsets = bytes+len(b.Payload), offsets+int(b.Count)
		}
		if !more {
			break
		}
	}
	s.locks.recordBytes = cmp.Or((bytes+offsets)/max(offsets, 1), s.locks.recordBytes)
	return t.got, batches, nil
}

// emptyOffsets returns the ranges of a claim that hold nothing for a member. It may inflate batches.
func emptyOffsets(claim Claim, rules ShareRules) (empty []run[struct{}]) {
	at := claim.From
	records := func(from, to id.Offset) {
		if at < from {
			empty = append(empty, run[struct{}]{from: at, to: from})
		}
		at = max(at, to)
	}
	for _, b := range claim.Batches {
		if b.Marker != 0 || b.Aborted && rules.Committed {
			records(b.End(), b.End())
			continue
		}
		b.Aborted = false // its records are wanted
		offsets, all := Shown(b, 0)
		if all {
			records(b.Base, b.End())
		}
		for _, offset := range offsets {
			records(offset, offset+1)
		}
		records(b.End(), b.End())
	}
	return empty
}

// taking is one Acquire under way.
type taking struct {
	*Subscription
	claim Claim
	rules ShareRules
	lock  lock
	left  int64
	got   []Acquired
}

// take locks what it may of one batch, and reports whether to go on to the next.
func (t *taking) take(b *record.Header) (more bool) {
	limit, first := t.inFlightLimit(t.rules), true
	for r := range t.available(max(b.Base, t.claim.From), b.End()) {
		if r.value >= t.rules.DeliveryLimit { // which has been lowered
			t.acknowledge(r.from, r.to)
			continue
		}
		if (first || t.claim.Exact) && (r.from >= limit || t.left <= 0) {
			return false
		}
		if t.claim.Exact {
			r.to = min(r.to, limit, r.from+id.Offset(t.left))
		}
		most, suspect := t.rules.ration(r.value, int64(b.Count))
		if suspect && len(t.got) > 0 {
			return false
		} else if suspect {
			r.to = min(r.to, r.from+id.Offset(most))
		}
		t.add(r, first)
		if first = false; suspect {
			return false
		}
	}
	return t.left > 0
}

// ration is how many records of a batch go out together after some failed
// deliveries. From half the limit on they are suspect, and go apart from others in
// ever smaller parts, so that one that kills its consumers takes no other with it.
func (r ShareRules) ration(failed uint32, batch int64) (most int64, suspect bool) {
	threshold := max((r.DeliveryLimit+1)/2, 2)
	switch {
	case failed < threshold:
		return batch, false
	case failed+1 == r.DeliveryLimit:
		return 1, true
	}
	return max(batch>>(failed-threshold+1), 1), true
}

func (t *taking) add(r run[uint32], startsBatch bool) {
	t.hold(r.from, r.to, t.lock)
	t.left -= r.len()
	if n := len(t.got); n > 0 {
		last := &t.got[n-1]
		full := startsBatch && t.claim.RunLength > 0 && int64(last.To-last.From) >= t.claim.RunLength
		if last.To == r.from && last.Delivery == r.value+1 && !full {
			last.To = r.to
			return
		}
	}
	t.got = append(t.got, Acquired{r.from, r.to, r.value + 1})
}
