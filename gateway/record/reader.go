package record

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"sync"

	"sluice/internal/id"
)

// maxKept bounds, in elements, the scratch space that an idle reader keeps.
const maxKept = 1 << 10

var readers = sync.Pool{New: func() any { return new(Reader) }}

// Reader decodes a batch to records. It cannot fail part of the way: what cannot
// be decoded comes out as placeholders, so that every offset is accounted for.
type Reader struct {
	// Record is the current one. It is the caller's to change, and valid until Next or Close.
	Record Record

	format Format
	base   id.Offset
	span   int32
	cursor
	inflater *inflater // holds body, if that was compressed
	lost     Reason    // why the remaining records cannot be read
	logTime  int64
	logTimed bool
	lostTime int64

	firstTimestamp int64 // of a Kafka batch
	pulsar         PulsarMessage
	presence       []byte // of a thinned batch
	key            []byte // decoded from base64

	raw   []byte // the current record of a batch, as it is stored
	keyed Keyed

	falseNull bool
}

// cursor is how far a Reader has come.
type cursor struct {
	index int32  // the least offset, less the base, that the next record can have
	left  int32  // records
	body  []byte // uncompressed and not yet read
}

// Read opens a batch, and fails only for a format that it does not know. A reader
// may hold one of the few turns to decompress, so close it before blocking.
//
// A chunk is not a record. The last of a message's gives a placeholder, and the
// others give nothing: see ReadJoined.
func Read(b Batch) (*Reader, error) {
	if b.Format != Kafka && b.Format != Pulsar && b.Format != Thinned {
		return nil, fmt.Errorf("batch at offset %d has format %d, which is newer than this version of Sluice", b.Base, b.Format)
	}
	r := newReader(&b)
	if b.Format == Kafka {
		r.openKafka(b.Payload)
		return r, nil
	}
	presence, payload := b.pulsar()
	r.presence = presence
	r.openPulsar(payload, nil)
	return r, nil
}

// ReadJoined is Read for the last chunk of a Pulsar message, given the bodies of
// all its chunks end to end, or nil if they are not to be had.
func ReadJoined(last Batch, joined []byte) *Reader {
	r := newReader(&last)
	r.openPulsar(last.Payload, joined)
	return r
}

func newReader(b *Batch) *Reader {
	r := readers.Get().(*Reader)
	r.format, r.base, r.span, r.left, r.lostTime = b.Format, b.Base, b.Count, Held(*b), b.MaxTimestamp
	r.logTime, r.logTimed = b.LogTime()
	return r
}

// Bytes is about how many bytes the records that are left take, uncompressed.
func (r *Reader) Bytes() int { return len(r.body) + len(r.pulsar.metadata) }

// Next moves to the next record, if there is one.
func (r *Reader) Next() bool {
	if r.left <= 0 {
		return false
	}
	r.skipAbsent()
	r.blank()
	switch {
	case r.pulsar.metadata != nil && !r.pulsar.Batched:
		r.nextUnbatched()
	case r.lost != "":
	case r.format == Kafka && !r.nextKafka(), r.format != Kafka && !r.nextBatched():
		r.blank()
		r.lost = Undecodable
	}
	switch {
	case r.lost != "":
		r.Record.Withhold(r.lost)
	case r.Record.Placeholder != "": // it has too many properties
		r.Record.Properties = r.Record.Properties[:0]
		r.Record.Withhold(TooLarge)
	}
	r.applyLogTime()
	r.index, r.left = r.index+1, r.left-1
	return true
}

// FalseNull reports whether the current record is marked as null and has a payload
// all the same, which a Pulsar client that ignores the mark delivers.
func (r *Reader) FalseNull() bool { return r.falseNull }

// moveTo goes to a Kafka record's place, if that leaves room for those after it.
func (r *Reader) moveTo(offsetDelta int32) bool {
	if offsetDelta < r.index || offsetDelta > r.span-r.left {
		return false
	}
	r.index = offsetDelta
	return true
}

// skipAbsent goes to the place of a thinned batch's next message.
func (r *Reader) skipAbsent() {
	for r.presence != nil && r.index < r.span-r.left && r.presence[r.index/8]>>(r.index%8)&1 == 0 {
		r.index++
	}
}

func (r *Reader) blank() {
	r.Record = Record{Offset: r.base + id.Offset(r.index), Timestamp: r.lostTime, Properties: r.Record.Properties[:0]}
}

// Close gives up the reader and its records.
func (r *Reader) Close() {
	r.inflater.close()
	properties, key := r.Record.Properties, r.key
	*r = Reader{}
	if cap(properties) <= maxKept && cap(key) <= maxKept {
		clear(properties[:cap(properties)]) // they would keep a payload alive
		r.Record.Properties, r.key = properties, key
	}
	readers.Put(r)
}

func (r *Reader) openKafka(k kafkaBatch) {
	if len(k) < recordsAt {
		r.lost = Undecodable
		return
	}
	r.firstTimestamp, r.body = k.int64(firstTimestampAt), k[recordsAt:]
	if k.codec() == codecNone {
		return
	}
	var err error
	if r.inflater, err = openInflater(k.codec(), r.body); err == nil {
		r.body, err = r.inflater.readAll(len(r.body))
	}
	if err != nil {
		r.lost = Undecodable
	}
}

func (r *Reader) nextKafka() bool {
	s, out := scanner{buf: r.body}, &r.Record
	s.varint() // the length, which the fields imply
	s.skip(1)
	out.Timestamp = r.firstTimestamp + s.varlong(binary.MaxVarintLen64)
	offsetDelta := s.varint()
	out.Key, out.Value = s.nullable(), s.nullable()
	for headers := s.varint(); headers > 0 && s.err == nil; headers-- {
		out.addProperty(Property{Name: s.nullable(), Value: s.nullable()})
	}
	r.body, out.Offset = s.buf, r.base+id.Offset(offsetDelta)
	return s.err == nil && r.moveTo(offsetDelta)
}

func (r *Reader) openPulsar(payload, joined []byte) {
	m := &r.pulsar
	err := m.Open(payload)
	switch {
	case err != nil || m.Count != r.left || r.format == Thinned && (!m.Batched || m.Encrypted || m.Chunked()):
		*m, r.lost = PulsarMessage{}, Undecodable
	case m.EarlyChunk():
		r.left = 0
	case m.Encrypted:
		r.lost = Encrypted
	case m.Chunked() && (m.ChunkedBytes > MaxInflatedBytes || m.UncompressedSize > MaxInflatedBytes):
		r.lost = TooLarge
	case m.Chunked() && joined == nil:
		r.lost = MissingChunks
	default:
		if joined == nil {
			joined = m.Body
		}
		if r.body, r.inflater, err = m.inflate(joined); err != nil {
			r.lost = Undecodable
		}
	}
}

// nextUnbatched needs only the metadata for all but the value.
func (r *Reader) nextUnbatched() {
	m := &r.pulsar
	for f := metadataFields(m.metadata); m.seen.has(metaProperties) && f.next(); {
		if f.number == metaProperties {
			p, err := parseKeyValue(f.bytes)
			if err != nil {
				r.lost = Undecodable
				break
			}
			r.Record.addProperty(p)
		}
	}
	r.setSingle(&single{key: m.Key, keyBase64: m.KeyBase64, nullKey: m.NullKey, value: r.body, nullValue: m.NullValue, eventTime: m.EventTime})
}

func (r *Reader) nextBatched() bool {
	var (
		s   single
		err error
	)
	before := r.body
	r.body, err = s.next(r.body, &r.Record)
	r.raw = before[:len(before)-len(r.body)]
	r.setSingle(&s)
	return err == nil
}

func (r *Reader) setSingle(s *single) {
	out := &r.Record
	out.Timestamp, out.SchemaVersion = r.pulsar.timestamp(s.eventTime), r.pulsar.SchemaVersion
	if out.SchemaVersion == nil {
		out.SchemaVersion = []byte{}
	}
	if r.falseNull = s.nullValue && len(s.value) > 0; !s.nullValue {
		out.Value = s.value
	}
	out.Key = r.keyOf(s)
}

// keyOf is a Pulsar message's key as its producer's application gave it.
func (r *Reader) keyOf(s *single) []byte {
	if s.nullKey {
		return nil
	}
	if s.keyBase64 && len(s.key) > 0 {
		var err error
		if r.key, err = base64.StdEncoding.AppendDecode(r.key[:0], s.key); err == nil && len(r.key) > 0 {
			return r.key
		}
	}
	return s.key
}
