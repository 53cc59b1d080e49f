package proxy

import (
	"encoding/binary"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/internal/id"
)

const (
	// maxRefusals bounds what a connection remembers. Beyond it the connection is
	// closed, which keeps the order just as well.
	maxRefusals = 1 << 12
	// maxTopicNameBytes is Kafka's limit: a longer name is refused for good.
	maxTopicNameBytes = 249
	// noSlot stands for that of a topic whose id is unknown.
	noSlot = math.MaxInt32
)

// produceOrder keeps a connection's batches in order when their partition's route changes.
//
// On one link the gateway does that: it refuses what is pipelined behind a batch that
// it refused. A client of the gateways themselves sends nothing to a new owner until it
// has heard from the old. Ours cannot tell that there is a new one, so the proxy:
//   - waits for every reply that is owed before it changes a route, and
//   - if the old link refused a batch, changes it only for a batch that the client
//     can be shown to have sent after hearing of that.
type produceOrder struct {
	last map[int32]*link // by slot, where its last batch went; the reader's

	mu       sync.Mutex
	refusals map[lane]refusal
}

type lane struct {
	topic     topicRef
	partition int32
}

// batch is what is kept of one that was sent.
type batch struct {
	producer id.Producer // negative without idempotence
	epoch    int16
	sequence int32
	link     *link
}

// refusal is the first batch of a lane that was refused, for a passing reason, since one was stored.
type refusal struct {
	batch
	at time.Time
}

// batchOf reads the header of the first batch in records.
func batchOf(records []byte) batch {
	const producerAt, epochAt, sequenceAt, end = 43, 51, 53, 57
	if len(records) < end {
		return batch{producer: -1}
	}
	return batch{
		producer: id.Producer(binary.BigEndian.Uint64(records[producerAt:])),
		epoch:    int16(binary.BigEndian.Uint16(records[epochAt:])),
		sequence: int32(binary.BigEndian.Uint32(records[sequenceAt:])),
	}
}

// standing is how a batch is related to one that was refused.
type standing int

const (
	unknown standing = iota // it may have been on its way before the client heard
	behind                  // it comes later, so it must not be stored first
	cleared                 // it is that batch again, or its producer has started afresh
)

func (b batch) after(refused batch) standing {
	ahead := (b.sequence - refused.sequence) & math.MaxInt32 // sequences wrap to 0
	switch {
	case b.producer < 0 || b.producer != refused.producer:
		return unknown
	case b.epoch == refused.epoch && ahead > 0 && ahead < math.MaxInt32/2:
		return behind
	}
	return cleared
}

// linkInOrder returns where to send a batch whose partition is now reached by owner.
func (c *call) linkInOrder(at lane, b batch, owner *link) (*link, error) {
	o, key := &c.order, int32(noSlot)
	if slot, known := c.slotOf(at.topic, at.partition); known {
		key = int32(slot)
	}
	r, refused := o.refusal(at)
	for _, old := range []*link{o.last[key], o.last[noSlot], r.link} {
		if old == nil || old == owner {
			continue
		}
		if err := c.settle(); err != nil {
			return nil, err
		}
		if err := old.flush(c); err != nil {
			return nil, err
		}
		r, refused = o.refusal(at)
		delete(o.last, noSlot)
	}
	if o.last == nil {
		o.last = map[int32]*link{}
	}
	o.last[key] = owner
	if !refused || r.link == owner {
		return owner, nil
	}
	switch standing := b.after(r.batch); {
	case standing == cleared:
		o.forget(at)
		return owner, nil
	case standing == behind && r.link.alive() && time.Since(r.at) < c.server.timeouts.refusal:
		return r.link, nil // to be refused in its turn
	}
	// Nothing is in flight, so the client sends all that is left again, in order.
	return nil, fmt.Errorf("%w: a partition moved after a batch for it was refused", errReorder)
}

func (o *produceOrder) refusal(at lane) (refusal, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	r, ok := o.refusals[at]
	return r, ok
}

func (o *produceOrder) forget(at lane) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.refusals, at)
}

// review notes what became of the batches of one request.
func (o *produceOrder) review(sent map[lane]batch, resp *kmsg.ProduceResponse) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			at := lane{topicRef{t.Topic, t.TopicID}, p.Partition}
			b, ok := sent[at]
			_, earlier := o.refusals[at]
			switch {
			case p.ErrorCode == 0:
				delete(o.refusals, at)
			case ok && !earlier && len(t.Topic) <= maxTopicNameBytes && kerr.IsRetriable(kerr.ErrorForCode(p.ErrorCode)):
				if o.refusals == nil {
					o.refusals = map[lane]refusal{}
				}
				o.refusals[at] = refusal{b, time.Now()}
			}
		}
	}
	if len(o.refusals) > maxRefusals {
		return fmt.Errorf("%w: too many of its partitions were refused at once", errReorder)
	}
	return nil
}
