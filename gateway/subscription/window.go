package subscription

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/internal/buffers"
	"sluice/internal/id"
)

const (
	// A read is sized to what the consumers can take, within these.
	minReadBytes = 64 << 10
	maxReadBytes = 1 << 20
	// maxWindowBytes ends a window whose batches inflate.
	maxWindowBytes = 4 << 20
	// deliveryBytes is about what a delivery costs beyond its data.
	deliveryBytes = 64
)

var (
	windows        = sync.Pool{New: func() any { return new(window) }}
	deliveriesPool = sync.Pool{New: func() any { return new(Deliveries) }}
)

// window is every message of a stretch of the log. The dispatcher holds one
// reference, and each Deliveries made from it another.
type window struct {
	from, to id.Offset
	horizon  id.Offset // below which it lacks the tombstones
	messages []record.Message
	batchOf  []int32 // for each message
	bytes    int

	batches   managedlog.Batches
	converted []*buffers.Buffer
	refs      atomic.Int32
}

func (set *Set) read(ctx context.Context, view View, from, horizon id.Offset, maxBytes int) (*window, error) {
	batches, err := set.shown.Read(ctx, from, maxBytes)
	if err != nil {
		return nil, err
	}
	w, _ := windows.Get().(*window)
	w.from, w.to, w.horizon, w.batches = from, batches.End, horizon, batches // with no batch, the rest of the log is a gap
	w.refs.Store(1)
	now := time.Now()
	for i := 0; i < len(batches.List) && w.bytes < maxWindowBytes; i++ {
		messages, buffer, err := view.Split(set.cfg.ID, batches.List[i], now, w.messages)
		if err != nil {
			w.release()
			return nil, err
		}
		added := withoutTombstones(messages[len(w.messages):], batches.List[i], horizon)
		for _, m := range added {
			w.batchOf = append(w.batchOf, int32(i))
			w.bytes += len(m.Data) + deliveryBytes
		}
		w.messages, w.to = messages[:len(w.messages)+len(added)], batches.List[i].End()
		w.from = min(w.from, batches.List[i].Base)
		w.converted = append(w.converted, buffer)
	}
	return w, nil
}

func (w *window) covers(offset id.Offset) bool { return w != nil && w.from <= offset && offset < w.to }

func (w *window) release() {
	if w == nil || w.refs.Add(-1) > 0 {
		return
	}
	w.batches.Release()
	for _, b := range w.converted {
		b.Release()
	}
	clear(w.messages)
	clear(w.converted)
	w.messages, w.batchOf, w.converted, w.bytes = w.messages[:0], w.batchOf[:0], w.converted[:0], 0
	windows.Put(w)
}

// Delivery is one message on its way to a consumer.
type Delivery struct {
	Offset id.Offset
	Count  int32
	// Unacked, unless every record is, has a bit set for each that is unacknowledged.
	Unacked      []uint64
	Redeliveries uint32
	Data         []byte
}

// Deliveries are messages for one consumer, in order. They are valid until Release.
type Deliveries struct {
	List []Delivery
	// Epoch was the consumer's when they were chosen.
	Epoch uint64

	consumer *Consumer
	window   *window
	bytes    int
}

// Release says that the messages have been written or dropped. Until then they
// count against what their consumer may have on its way. Call it once.
func (d *Deliveries) Release() {
	c, s := d.consumer, d.consumer.sub
	s.mu.Lock()
	if !c.drains() {
		s.poke()
	}
	c.unreleased--
	c.unreleasedBytes -= d.bytes
	s.mu.Unlock()
	d.window.release()
	clear(d.List)
	*d = Deliveries{List: d.List[:0]}
	deliveriesPool.Put(d)
}
