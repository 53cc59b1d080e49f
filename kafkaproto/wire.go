package kafkaproto

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxProduceParts bounds the topics and partitions of one Produce, together.
const maxProduceParts = 1 << 16

var (
	errTruncated    = errors.New("it ends too soon")
	errTooManyParts = fmt.Errorf("it names more than %d topics and partitions", maxProduceParts)
)

// wire reads the protocol's primitive types. After an error it returns zeros.
type wire struct {
	rest     []byte
	flexible bool // lengths are varints, and structs end in tags
	err      error
}

func (w *wire) fail(err error) {
	if w.err == nil {
		w.err = err
	}
	w.rest = nil
}

// take returns the next n bytes, or nil for the negative length of a null.
func (w *wire) take(n int) []byte {
	if n > len(w.rest) {
		w.fail(errTruncated)
	}
	if n < 0 || w.err != nil {
		return nil
	}
	taken := w.rest[:n:n]
	w.rest = w.rest[n:]
	return taken
}

func (w *wire) int16() int16 {
	if b := w.take(2); b != nil {
		return int16(binary.BigEndian.Uint16(b))
	}
	return 0
}

func (w *wire) int32() int32 {
	if b := w.take(4); b != nil {
		return int32(binary.BigEndian.Uint32(b))
	}
	return 0
}

func (w *wire) uvarint() int {
	v, n := binary.Uvarint(w.rest)
	if n <= 0 || n > binary.MaxVarintLen32 || v > math.MaxInt32 {
		w.fail(errTruncated)
		return 0
	}
	w.rest = w.rest[n:]
	return int(v)
}

// length is that of an array or of bytes.
func (w *wire) length() int {
	if w.flexible {
		return w.uvarint() - 1
	}
	return int(w.int32())
}

func (w *wire) string() []byte {
	if w.flexible {
		return w.take(w.length())
	}
	return w.take(int(w.int16()))
}

func (w *wire) skipTags() {
	if !w.flexible {
		return
	}
	for n := w.uvarint(); n > 0 && w.err == nil; n-- {
		w.uvarint()
		w.take(w.uvarint())
	}
}

// decodeProduce does what kmsg's ReadFrom does, up to version 13, but counts
// before it allocates and keeps no tags: in a frame as large as a Produce may
// be, either could take gigabytes.
func decodeProduce(w *wire, req *kmsg.ProduceRequest) error {
	parts := 0
	count := func() int {
		n := max(w.length(), 0)
		if n > len(w.rest) {
			w.fail(errTruncated)
		} else if parts += n; parts > maxProduceParts {
			w.fail(errTooManyParts)
		}
		if w.err != nil {
			return 0
		}
		return n
	}
	if req.Version >= 3 {
		if id := w.string(); id != nil {
			req.TransactionID = new(string(id[:min(len(id), math.MaxInt16)]))
		}
	}
	req.Acks, req.TimeoutMillis = w.int16(), w.int32()
	req.Topics = make([]kmsg.ProduceRequestTopic, count())
	for i := range req.Topics {
		topic := &req.Topics[i]
		if req.Version >= 13 {
			copy(topic.TopicID[:], w.take(len(topic.TopicID)))
		} else if name := w.string(); name != nil && len(name) <= math.MaxInt16 {
			topic.Topic = string(name)
		} else {
			w.fail(errors.New("a topic's name is null or too long"))
			break
		}
		topic.Partitions = make([]kmsg.ProduceRequestTopicPartition, count())
		for j := range topic.Partitions {
			topic.Partitions[j].Partition = w.int32()
			topic.Partitions[j].Records = w.take(w.length())
			w.skipTags()
		}
		w.skipTags()
	}
	w.skipTags()
	return w.err
}
