package kafkaproto

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/internal/budget"
)

// writeShareFetch leaves the records where they are, as writeFetch does.
func (s *session) writeShareFetch(req *request, f *shareFetchResponse) error {
	for _, p := range f.parts {
		s.server.metrics.countError(kmsg.ShareFetch, errorCode(p.err))
		s.server.metrics.countError(kmsg.ShareFetch, errorCode(p.ackErr))
	}
	e := fetchEncoder{flexible: true, buf: appendReplyHeader(s.out, req.correlation, true)}
	e.shareResponse(f)
	s.out = e.buf
	binary.BigEndian.PutUint32(s.out, uint32(len(s.out)-sizeBytes+e.recordBytes))

	var held *budget.Budget
	if size := len(s.out) + e.recordBytes; size > unreservedBytes {
		held = f.read.memory.Budget
		f.read.memory.Resize(int64(size))
	}
	return s.write(e.vector(), held)
}

func (e *fetchEncoder) shareResponse(f *shareFetchResponse) {
	e.int32(f.ThrottleMillis)
	e.outcome(nil)
	e.int32(f.AcquisitionLockTimeoutMillis)
	topics := byTopic(f.parts)
	e.length(len(topics))
	for _, parts := range topics {
		e.buf = append(e.buf, parts[0].id.Topic[:]...)
		e.length(len(parts))
		for _, p := range parts {
			e.sharePartition(p)
		}
		e.noTags()
	}
	e.length(len(f.leaders))
	for _, b := range f.leaders {
		e.int32(b.node)
		e.length(len(b.host))
		e.buf = append(e.buf, b.host...)
		e.int32(b.port)
		e.length(-1) // no rack
		e.noTags()
	}
	e.noTags()
}

func (e *fetchEncoder) sharePartition(p *sharePart) {
	e.int32(p.id.Partition)
	e.outcome(p.err)
	e.outcome(p.ackErr)
	e.int32(p.leader.leader)
	e.int32(p.leader.epoch)
	e.noTags()

	size := 0
	for i := range p.batches {
		size += len(p.batches[i].Payload)
	}
	if e.length(size); size > 0 {
		e.splices = append(e.splices, splice{at: len(e.buf), batches: p.batches})
		e.batches += len(p.batches)
		e.recordBytes += size
	}
	e.length(len(p.acquired))
	for _, a := range p.acquired {
		e.int64(int64(a.From))
		e.int64(int64(a.To - 1))
		e.int16(int16(a.Delivery))
		e.noTags()
	}
	e.noTags()
}

// outcome writes an error's code and its message.
func (e *fetchEncoder) outcome(err error) {
	e.int16(errorCode(err))
	if message := errorMessage(err); message == nil {
		e.length(-1)
	} else {
		e.length(len(*message))
		e.buf = append(e.buf, *message...)
	}
}
