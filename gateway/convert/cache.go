package convert

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"sluice/internal/buffers"
	"sluice/internal/id"
)

// entryBytes is about what an entry costs beside its buffer's bytes.
const entryBytes = 256

// key names a conversion. A confirmed batch changes only by losing records, topic ids are
// never reused, and other schemas are another edition, so nothing needs to be invalidated.
type key struct {
	log  id.Log
	base id.Offset
	held int32 // records
	// pulsarLimit is that of a PulsarView, or 0 for Kafka.
	pulsarLimit int
	edition     edition
}

// entry is a conversion that is kept or, while it has no buffer, under way.
type entry struct {
	key        key
	buffer     *buffers.Buffer
	done       chan struct{} // made by the first to wait
	prev, next *entry
}

// cache keeps the conversions that were last used. Readers at the tail of a log
// wake together, so it also lets one convert while the others wait.
type cache struct {
	limit int64
	hits  prometheus.Counter

	mu      sync.Mutex // guards the rest, and every entry
	entries map[key]*entry
	ring    entry  // ring.next is the most recently used
	spare   *entry // the last evicted, so that a full cache does not allocate
	bytes   int64
}

func (c *cache) setUp(limit int64, hits prometheus.Counter) {
	c.limit, c.hits, c.entries = limit, hits, map[key]*entry{}
	c.ring.prev, c.ring.next = &c.ring, &c.ring
}

// get returns a reference to a conversion, which it calls convert for if need be.
func (c *cache) get(ctx context.Context, k key, convert func() (*buffers.Buffer, error)) (b *buffers.Buffer, err error) {
	for {
		found, claimed, done := c.find(k)
		switch {
		case found != nil:
			c.hits.Inc()
			return found, nil
		case claimed != nil:
			defer func() { c.settle(claimed, b) }()
			return convert()
		}
		select {
		case <-done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// find returns one of three: the conversion, a claim to make it, or what to wait for.
func (c *cache) find(k key) (found *buffers.Buffer, claimed *entry, done <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[k]
	switch {
	case e == nil:
		if e, c.spare = c.spare, nil; e == nil {
			e = new(entry)
		}
		*e = entry{key: k}
		c.entries[k] = e
		return nil, e, nil
	case e.buffer == nil:
		if e.done == nil {
			e.done = make(chan struct{})
		}
		return nil, nil, e.done
	}
	e.unlink()
	c.pushFront(e)
	return e.buffer.Retain(), nil, nil
}

// settle ends a claim, with a nil buffer if the conversion failed.
func (c *cache) settle(e *entry, b *buffers.Buffer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.done != nil {
		close(e.done)
	}
	if b == nil || cost(b) > c.limit {
		delete(c.entries, e.key)
		return
	}
	e.buffer = b.Retain()
	c.pushFront(e)
	for c.bytes += cost(b); c.bytes > c.limit; {
		oldest := c.ring.prev
		oldest.unlink()
		delete(c.entries, oldest.key)
		c.bytes -= cost(oldest.buffer)
		oldest.buffer.Release()
		*oldest, c.spare = entry{}, oldest
	}
}

func cost(b *buffers.Buffer) int64 { return int64(cap(b.B)) + entryBytes }

func (c *cache) pushFront(e *entry) {
	e.prev, e.next = &c.ring, c.ring.next
	e.prev.next, e.next.prev = e, e
}

func (e *entry) unlink() { e.prev.next, e.next.prev = e.next, e.prev }
