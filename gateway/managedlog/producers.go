package managedlog

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"sluice/gateway/record"
	"sluice/internal/id"
)

const (
	// remembered is how many batches a Kafka producer may have in flight.
	remembered = 5
	// maxProducers bounds a log's state. Beyond it the longest silent are forgotten.
	maxProducers = 1 << 14
)

// window is a producer's last few batches, oldest first.
type window struct {
	epoch   int16
	len     int
	batches [remembered]sent
}

type sent struct {
	sequence int64
	count    int32
	base     id.Offset
}

func (w *window) add(h *record.Header) {
	if h.Producer.Name != "" { // only its mark is kept
		w.len, w.batches[0] = 1, sent{sequence: h.Producer.LastSequence, base: h.Base}
		return
	}
	if h.Producer.Epoch != w.epoch {
		*w = window{epoch: h.Producer.Epoch}
	}
	if w.len == remembered {
		w.len = copy(w.batches[:], w.batches[1:])
	}
	w.batches[w.len] = sent{sequence: h.Producer.Sequence, count: h.Count, base: h.Base}
	w.len++
}

// producer is kept twice over: retries are judged by what was accepted, and
// checkpoints hold only what was confirmed.
type producer struct {
	accepted, confirmed window
	lastAppend          int64 // of the last confirmed batch
}

func (p *producer) settled() bool { return p.accepted == p.confirmed }

// producerKey has an idempotent producer's id, or a named one's name.
type producerKey struct {
	id   id.Producer
	name string
}

func keyOf(p *record.Producer) (key producerKey, deduplicated bool) {
	if p.Name != "" {
		return producerKey{name: p.Name}, true
	}
	return producerKey{id: p.ID}, p.Idempotent
}

func (k producerKey) compare(other producerKey) int {
	return cmp.Or(cmp.Compare(k.id, other.id), cmp.Compare(k.name, other.name))
}

type producers map[producerKey]*producer

// check returns the first offset of a batch that was sent before, or an error if
// the batch may not come next. As in Kafka, a stranger may begin anywhere. For a
// named producer's duplicate it returns the offset of that producer's last batch.
func (ps producers) check(h *record.Header) (base id.Offset, duplicate bool, err error) {
	got := h.Producer
	key, deduplicated := keyOf(&got)
	p := ps[key]
	if !deduplicated || p == nil {
		return 0, false, nil
	}
	w := &p.accepted
	if got.Name != "" {
		return w.batches[0].base, got.Sequence <= w.batches[0].sequence, nil
	}
	if got.Epoch < w.epoch {
		return 0, false, fmt.Errorf("%w: producer %d is at epoch %d and sent %d", ErrStaleProducerEpoch, got.ID, w.epoch, got.Epoch)
	}
	var want int64
	if got.Epoch == w.epoch {
		for _, b := range w.batches[:w.len] {
			if b.sequence == got.Sequence && b.count == h.Count {
				return b.base, true, nil
			}
			want = (b.sequence + int64(b.count)) & math.MaxInt32
		}
	}
	if got.Sequence != want {
		return 0, false, fmt.Errorf("%w: producer %d sent %d and %d is next", ErrOutOfOrder, got.ID, got.Sequence, want)
	}
	return 0, false, nil
}

func (ps producers) accept(h *record.Header) {
	key, deduplicated := keyOf(&h.Producer)
	if !deduplicated || h.Marker != 0 {
		return
	}
	p := ps[key]
	if p == nil {
		if len(ps) >= maxProducers {
			ps.forgetOldest(maxProducers / 8)
		}
		p = &producer{}
		ps[key] = p
	}
	p.accepted.add(h)
}

// confirm notes that an accepted batch is confirmed.
func (ps producers) confirm(h *record.Header) {
	if key, deduplicated := keyOf(&h.Producer); deduplicated && h.Marker == 0 {
		p := ps[key]
		p.confirmed.add(h)
		p.lastAppend = h.AppendTime
	}
}

func (ps producers) forgetOldest(n int) {
	ids := slices.DeleteFunc(slices.Collect(maps.Keys(ps)), func(p producerKey) bool { return !ps[p].settled() })
	slices.SortFunc(ids, func(a, b producerKey) int {
		return cmp.Or(cmp.Compare(ps[a].lastAppend, ps[b].lastAppend), a.compare(b))
	})
	for _, p := range ids[:min(n, len(ids))] {
		delete(ps, p)
	}
}

// ProducerState is what a log knows of an idempotent producer.
type ProducerState struct {
	// Producer has the sequence of its last record, or -1 if that is forgotten.
	record.Producer
	LastAppend int64
	// TxnStart is the first offset of its open transaction, or -1.
	TxnStart id.Offset
}

// Producers lists the idempotent producers, in order of id.
func (l *Log) Producers() []ProducerState {
	l.mu.Lock()
	defer l.mu.Unlock()
	states := map[id.Producer]ProducerState{}
	for key, p := range l.producers {
		if w := &p.confirmed; key.name == "" && w.len > 0 {
			last := w.batches[w.len-1]
			producer := record.Producer{Idempotent: true, ID: key.id, Epoch: w.epoch, Sequence: (last.sequence + int64(last.count) - 1) & math.MaxInt32}
			states[key.id] = ProducerState{Producer: producer, LastAppend: p.lastAppend, TxnStart: -1}
		}
	}
	for _, t := range l.txns.open {
		if t.Producer.Idempotent {
			state, known := states[t.Producer.ID]
			if !known {
				state.Producer, state.Sequence = t.Producer, -1
			}
			state.TxnStart = t.First
			states[state.ID] = state
		}
	}
	return slices.SortedFunc(maps.Values(states), func(a, b ProducerState) int { return cmp.Compare(a.ID, b.ID) })
}

// expire forgets the producers that have been silent for a span.
func (ps producers) expire(span time.Duration) {
	cutoff := time.Now().Add(-span).UnixMilli()
	maps.DeleteFunc(ps, func(_ producerKey, p *producer) bool { return p.lastAppend <= cutoff && p.settled() })
}
