package kafkaproto

import (
	"encoding/binary"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/record"
	"sluice/internal/budget"
)

func (s *session) writeFetch(req *request, f *fetchResponse) error {
	s.server.metrics.countError(kmsg.Fetch, f.ErrorCode)
	for i := range f.parts {
		s.server.metrics.countError(kmsg.Fetch, errorCode(f.parts[i].err))
	}
	e := fetchEncoder{version: f.Version, flexible: f.IsFlexible()}
	e.buf = appendReplyHeader(s.out, req.correlation, e.flexible)
	e.response(f)
	s.out = e.buf
	binary.BigEndian.PutUint32(s.out, uint32(len(s.out)-sizeBytes+e.recordBytes))

	var held *budget.Budget
	if size := len(s.out) + e.recordBytes; size > unreservedBytes {
		held = f.memory.Budget
		f.memory.Resize(int64(size))
	}
	return s.write(e.vector(), held)
}

// fetchEncoder writes what kmsg's encoder would, but leaves the records where
// they are, for the kernel to gather.
type fetchEncoder struct {
	version  int16
	flexible bool

	buf         []byte // all but the records
	splices     []splice
	batches     int
	recordBytes int
}

// splice is records that belong at a place in buf.
type splice struct {
	at      int
	batches []record.Batch
}

func (e *fetchEncoder) vector() net.Buffers {
	vector, from := make(net.Buffers, 0, len(e.splices)+e.batches+1), 0
	for _, s := range e.splices {
		vector, from = append(vector, e.buf[from:s.at]), s.at
		for i := range s.batches {
			vector = append(vector, s.batches[i].Payload)
		}
	}
	return append(vector, e.buf[from:])
}

func (e *fetchEncoder) response(f *fetchResponse) {
	e.int32(f.ThrottleMillis)
	if e.version >= 7 {
		e.int16(f.ErrorCode)
		e.int32(f.SessionID)
	}
	e.length(len(f.topics))
	for _, t := range f.topics {
		switch {
		case e.version >= 13:
			e.buf = append(e.buf, t.id[:]...)
		case e.flexible:
			e.length(len(t.name))
			e.buf = append(e.buf, t.name...)
		default:
			e.int16(int16(len(t.name)))
			e.buf = append(e.buf, t.name...)
		}
		e.length(len(t.parts))
		for i := range t.parts {
			e.partition(&t.parts[i])
		}
		e.noTags()
	}
	e.endpoints(f.leaders)
}

// endpoints writes the reply's tags: where the leaders that it hints at are.
func (e *fetchEncoder) endpoints(leaders []broker) {
	if len(leaders) == 0 {
		e.noTags()
		return
	}
	tag := fetchEncoder{flexible: true}
	tag.length(len(leaders))
	for _, b := range leaders {
		tag.int32(b.node)
		tag.length(len(b.host))
		tag.buf = append(tag.buf, b.host...)
		tag.int32(b.port)
		tag.length(-1) // no rack
		tag.noTags()
	}
	const count, endpointsTag = 1, 0
	e.buf = append(binary.AppendUvarint(append(e.buf, count, endpointsTag), uint64(len(tag.buf))), tag.buf...)
}

func (e *fetchEncoder) partition(p *fetchPart) {
	start, end, stable := int64(p.start), int64(p.end), int64(p.stable)
	if p.err != nil {
		start, end, stable = -1, -1, -1
	}
	e.int32(p.index)
	code := errorCode(p.err)
	if code == kerr.KafkaStorageError.Code && e.version < 6 {
		code = kerr.NotLeaderForPartition.Code // the other is newer than such a client
	}
	e.int16(code)
	e.int64(end)
	e.int64(stable)
	if e.version >= 5 {
		e.int64(start)
	}
	var aborted []abortedTxn
	if p.committed {
		aborted = abortedTxns(p.batches.List)
	}
	if p.log == nil || p.committed && p.err == nil {
		e.length(len(aborted))
	} else {
		e.length(-1) // as in Kafka
	}
	for _, a := range aborted {
		e.int64(int64(a.producer))
		e.int64(int64(a.first))
		e.noTags()
	}
	if e.version >= 11 {
		e.int32(-1) // no preferred replica
	}

	size := 0
	for i := range p.batches.List {
		size += len(p.batches.List[i].Payload)
	}
	e.length(size) // never null, which librdkafka cannot read
	if size > 0 {
		e.splices = append(e.splices, splice{at: len(e.buf), batches: p.batches.List})
		e.batches += len(p.batches.List)
		e.recordBytes += size
	}

	if e.flexible && p.diverged && p.err == nil {
		const count, divergingEpochTag, tagBytes = 1, 0, 4 + 8 + 1
		e.buf = append(e.buf, count, divergingEpochTag, tagBytes)
		e.int32(int32(p.lastEpoch))
		e.int64(int64(p.epochEnd))
	} else if p.leader != nil {
		const count, currentLeaderTag, tagBytes = 1, 1, 4 + 4 + 1
		e.buf = append(e.buf, count, currentLeaderTag, tagBytes)
		e.int32(p.leader.leader)
		e.int32(p.leader.epoch)
	}
	e.noTags() // of the partition, or else of its one tag, which ends it
}

func (e *fetchEncoder) int16(v int16) { e.buf = binary.BigEndian.AppendUint16(e.buf, uint16(v)) }
func (e *fetchEncoder) int32(v int32) { e.buf = binary.BigEndian.AppendUint32(e.buf, uint32(v)) }
func (e *fetchEncoder) int64(v int64) { e.buf = binary.BigEndian.AppendUint64(e.buf, uint64(v)) }

func (e *fetchEncoder) length(n int) {
	if e.flexible {
		e.buf = binary.AppendUvarint(e.buf, uint64(n)+1)
	} else {
		e.int32(int32(n))
	}
}

func (e *fetchEncoder) noTags() {
	if e.flexible {
		e.buf = append(e.buf, 0)
	}
}
