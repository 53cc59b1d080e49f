package kafkaproto

import (
	"errors"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/record"
	"sluice/internal/id"
)

const (
	// maxRefusals bounds what a connection remembers. Beyond it the connection is
	// closed, which keeps the order just as well.
	maxRefusals = 1 << 14
	// maxTopicNameBytes is Kafka's limit: a longer name is refused for good.
	maxTopicNameBytes = 249
)

var errTooManyRefusals = errors.New("too many of its partitions were refused at once")

// produceOrder keeps a connection's pipelined batches from overtaking one that
// failed for a passing reason and will be sent again. Sequence numbers do not
// suffice, since a log accepts any from a producer that it does not know.
//
// A refusal holds back only what was sent before the client heard of it:
//   - Without idempotence, that is what we had received when we replied.
//   - With it, that is any later sequence until the failed batch comes again.
//     It may go to another gateway instead, so the refusal also lapses.
type produceOrder struct {
	window   time.Duration
	refusals map[lane]refusal
	open     []*receipt // of calls with batches that were appended and may not be stored
	vouched  vouched
}

// lane is the batches that must stay in order.
type lane struct {
	topic     string
	partition int32
	producer  id.Producer // 0 without idempotence
}

type refusal struct {
	code     *kerr.Error
	producer record.Producer
	receipt  *receipt
	listened time.Duration // the reader's clock when it happened
}

// telling is the moment at which a Produce was answered.
type telling struct {
	at       time.Time
	received int64 // bytes, on the connection
}

// receipt is what the reader keeps of a Produce, and the responder brings up to date.
type receipt struct {
	call  atomic.Pointer[produceCall] // nil once nothing is in doubt, to free it
	reply atomic.Pointer[telling]
}

// answeredFor reports whether the reply left at least d ago.
func (r *receipt) answeredFor(d time.Duration) bool {
	reply := r.reply.Load()
	return reply != nil && time.Since(reply.at) >= d
}

// begin is called once a request has its logs, and before it appends. listened
// is how long the reader has spent on the socket: a clock that stops while the
// reader is held up and requests pile up unseen.
func (o *produceOrder) begin(call *produceCall, listened time.Duration) {
	maps.DeleteFunc(o.refusals, func(_ lane, r refusal) bool {
		return listened-r.listened >= o.window && r.receipt.answeredFor(o.window)
	})
	o.open = slices.DeleteFunc(o.open, func(r *receipt) bool {
		earlier := r.call.Load()
		return earlier == nil || o.review(earlier, listened)
	})
	call.receipt.call.Store(call)
	o.open = append(o.open, call.receipt)
}

// review treats a batch whose log closed under it as refused: it may be lost,
// and the log that is loaded in its place would not miss it. It reports whether
// the call can be forgotten.
func (o *produceOrder) review(call *produceCall, listened time.Duration) bool {
	doubtful := false
	for i := range call.parts {
		switch part := &call.parts[i]; {
		case part.err != nil, part.reviewed, part.stored():
		case isClosed(part.log.Done()):
			part.reviewed = true
			if _, earlier := o.refusals[part.lane]; !earlier {
				o.hold(call, part, kerr.NotLeaderForPartition, listened)
			}
		default:
			doubtful = true
		}
	}
	return !doubtful || call.receipt.answeredFor(o.window)
}

// admit refuses a batch that is behind a failed one. position is where its
// request began in the connection's stream.
func (o *produceOrder) admit(part *producePart, position int64) error {
	r, found := o.refusals[part.lane]
	if !found {
		return nil
	}
	reply := r.receipt.reply.Load()
	behind := reply == nil || position < reply.received
	if r.producer.Idempotent {
		behind = part.producer.Epoch == r.producer.Epoch && follows(part.producer.Sequence, r.producer.Sequence)
	}
	if behind {
		return refuse(r.code, "an earlier batch for this partition failed, and must be sent again first")
	}
	delete(o.refusals, part.lane)
	return nil
}

// follows compares sequences, which wrap to 0 after the largest int32.
func follows(a, b int64) bool {
	ahead := (a - b) & math.MaxInt32
	return ahead > 0 && ahead < math.MaxInt32/2
}

// note remembers a batch that was refused, if its client will send it again.
func (o *produceOrder) note(call *produceCall, part *producePart, listened time.Duration) {
	if part.err == nil || len(part.lane.topic) > maxTopicNameBytes {
		return
	}
	// Clients differ on a corrupt batch, and most give it up.
	if code := kerr.TypedErrorForCode(errorCode(part.err)); code.Retriable && code.Code != kerr.CorruptMessage.Code {
		o.hold(call, part, code, listened)
	}
}

func (o *produceOrder) hold(call *produceCall, part *producePart, code *kerr.Error, listened time.Duration) {
	if o.refusals == nil {
		o.refusals = make(map[lane]refusal)
	}
	o.refusals[part.lane] = refusal{code: code, producer: part.producer, receipt: call.receipt, listened: listened}
}

func (o *produceOrder) check() error {
	if len(o.refusals) > maxRefusals {
		return errTooManyRefusals
	}
	return nil
}
