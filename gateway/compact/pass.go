package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/internal/id"
	"sluice/metadata"
)

// maxSurveys is how often a pass starts over when retention deletes ledgers under it.
const maxSurveys = 4

var errStop = errors.New("the scan has gone far enough")

// pass compacts a log by as many keys as fit in memory.
type pass struct {
	*round
	state metadata.Compaction // as it was when the pass began
	limit id.Offset           // of the round
	ripe  id.Offset           // tombstones before it have served their time

	// Set by index.
	keys *keyTable
	full bool
	next metadata.Compaction
	met  metadata.TombstoneSpan

	// Set by survey.
	hidden id.Offset              // from here on, a tombstone may be all that hides a value
	pinned map[id.Offset]struct{} // tombstones of chunked messages that are still there
	dead   map[id.Offset]struct{} // chunks to remove
}

func newPass(r *round, limit, ripe id.Offset) *pass {
	state := r.log.Compaction()
	return &pass{round: r, state: state, next: state, limit: limit, ripe: ripe, keys: newKeyTable(r.memory)}
}

func (p *pass) run(ctx context.Context) error {
	if err := p.index(ctx); err != nil {
		return fmt.Errorf("indexing keys from offset %d: %w", p.state.Clean, err)
	}
	err := managedlog.ErrChanged
	for try := 0; try < maxSurveys && errors.Is(err, managedlog.ErrChanged); try++ {
		err = p.clean(ctx)
	}
	if err != nil {
		return err
	}
	p.met.PassedMs = time.Now().UnixMilli()
	p.next.Tombstones = nextSpans(p.state.Tombstones, p.ripe, p.met)
	return p.log.SaveCompaction(ctx, p.next)
}

// index finds the last offset of each key, from the clean offset up to the limit
// or until memory is full, and so decides on the next clean offset.
func (p *pass) index(ctx context.Context) error {
	if p.limit <= p.state.Clean {
		return nil
	}
	ledgers := slices.DeleteFunc(slices.Clone(p.log.Outline()), func(l metadata.Ledger) bool { return l.FirstOffset >= p.limit })
	p.total = p.done + bytesOf(ledgers[covering(ledgers, p.state.Clean):]) + 2*bytesOf(ledgers)
	p.report()

	chunks := newChunked()
	p.next.Clean = p.limit
	err := p.scan(ctx, p.state.Clean-id.Offset(p.state.Unfinished), p.limit, func(b record.Batch) error {
		if b.End() > p.limit {
			p.next.Clean = max(b.Base, p.state.Clean)
			return errStop
		}
		record.Keys(b, func(k *record.Keyed) {
			// A message with a chunk missing replaces nothing.
			if p.full || k.Key == nil || k.Chunk.Count > 0 && !chunks.add(k, 0) || k.Offset < p.state.Clean {
				return
			}
			if !p.keys.put(k.Key, k.Offset) {
				p.full, p.next.Clean = true, k.Offset
			} else if k.Tombstone {
				p.meet(k.Offset, b.End())
			}
		})
		if p.full {
			return errStop
		}
		return nil
	})
	p.next.Unfinished = 0
	if first, ok := chunks.unfinished(p.state.Clean, p.next.Clean); ok {
		p.next.Unfinished = int64(p.next.Clean - first)
	}
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

// meet notes a tombstone. The span takes in the rest of its batch, which must be
// before the hold for the tombstone to go.
func (p *pass) meet(offset, batchEnd id.Offset) {
	if p.met.End == 0 {
		p.met.First = offset
	}
	p.met.End = batchEnd
}

// clean removes all that the index and the tombstones' time allow.
func (p *pass) clean(ctx context.Context) error {
	ledgers, err := p.log.Sealed(ctx)
	if err != nil {
		return err
	}
	from, to := id.Offset(0), p.next.Clean
	whole := to > p.state.Clean
	if !whole {
		if !anyBefore(p.state.Tombstones, p.ripe) {
			return nil
		}
		// Only tombstones can go, and what is before them matters only if it is opaque.
		if to = p.ripe; !p.state.Opaque {
			from = p.state.Tombstones[0].First
		}
	}
	ledgers = ledgers[covering(ledgers, from):min(covering(ledgers, to-1)+1, len(ledgers))]
	if len(ledgers) == 0 {
		return nil
	}
	l := newLayout(ledgers, &p.Policy)
	opaque, err := p.survey(ctx, l, max(from, ledgers[0].FirstOffset), to)
	if err != nil {
		return fmt.Errorf("surveying the log before offset %d: %w", to, err)
	}
	if whole {
		p.next.Opaque = opaque
	}
	var sieve record.Sieve
	for _, run := range l.runs() {
		removed := 0
		err := p.rewrite(ctx, run, func(b record.Batch) (record.Batch, bool, error) {
			if b.End() <= from || b.Base >= to || b.End() > p.Hold {
				return b, true, nil
			}
			if p.discards(&b) {
				return record.Batch{}, false, nil
			}
			kept, keep := sieve.Filter(b, func(k *record.Keyed) bool {
				if p.removes(k) {
					removed++
					return false
				}
				return true
			})
			return kept, keep, nil
		})
		if err != nil {
			return err
		}
		p.metrics.removed.Add(float64(removed))
	}
	return nil
}

// survey tells the layout what would go, and reports whether it met anything opaque.
func (p *pass) survey(ctx context.Context, l *layout, from, to id.Offset) (opaque bool, err error) {
	p.hidden, p.pinned, p.dead = managedlog.NoHold, map[id.Offset]struct{}{}, map[id.Offset]struct{}{}
	chunks := newChunked()
	err = p.scan(ctx, from, to, func(b record.Batch) error {
		if b.End() > p.Hold {
			return nil
		}
		if p.discards(&b) {
			l.remove(b.Base, int64(len(b.Payload)))
			return nil
		}
		var kept, removed int
		readable := record.Keys(b, func(k *record.Keyed) {
			switch {
			case k.Key == nil:
			case k.Chunk.Count > 0:
				chunks.add(k, len(b.Payload))
			case chunks.replace(k.Key) && k.Tombstone && k.Offset < p.ripe:
				p.pinned[k.Offset] = struct{}{}
			}
			if p.removes(k) {
				removed++
			} else {
				kept++
			}
		})
		if !readable || chunks.full() {
			p.hidden = min(p.hidden, b.End())
		}
		switch {
		case !readable:
			p.metrics.unreadable.Inc()
		case removed > 0 && kept > 0:
			l.remove(b.Base, 0) // what it will compress to is not known
		case removed > 0:
			l.remove(b.Base, int64(len(b.Payload)))
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	dead := slices.DeleteFunc(slices.Clone(chunks.all), func(m *message) bool { return !m.dead })
	// Those within one ledger come first, and make room for the others.
	spread := func(m *message) int { return covering(l.ledgers, m.last()) - covering(l.ledgers, m.first()) }
	slices.SortStableFunc(dead, func(a, b *message) int { return cmp.Compare(spread(a), spread(b)) })
	for _, m := range dead {
		if l.removeMessage(m) {
			for _, c := range m.chunks {
				p.dead[c.offset] = struct{}{}
			}
		}
	}
	return p.hidden != managedlog.NoHold || len(chunks.all) > 0, nil
}

// discards reports whether a batch goes whole: it was aborted, or it is a marker
// that an earlier pass went by, and so has no aborted batch left before it.
func (p *pass) discards(b *record.Batch) bool {
	return b.Aborted || b.Marker != 0 && b.End() <= p.state.Clean
}

func (p *pass) removes(k *record.Keyed) bool {
	switch {
	case k.Key == nil:
		return false
	case k.Chunk.Count > 0:
		_, dead := p.dead[k.Offset]
		return dead
	case p.keys.replaced(k.Key, k.Offset):
		return true
	case !k.Tombstone || k.Offset >= min(p.ripe, p.hidden):
		return false
	}
	_, pinned := p.pinned[k.Offset]
	return !pinned
}
