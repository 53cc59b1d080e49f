package record

import (
	"encoding/binary"
	"fmt"
	"math"

	"sluice/internal/id"
)

// CutKafka splits the first batch, of any magic, from what a Kafka broker sent. It
// returns nil for one that is cut short, as the last of a Fetch may be.
func CutKafka(records []byte) (batch, rest []byte, err error) {
	if len(records) <= magicAt {
		return nil, nil, nil
	}
	switch size := leaderEpochAt + int64(kafkaBatch(records).int32(lengthAt)); {
	case size <= magicAt:
		return nil, nil, fmt.Errorf("%w: its length of %d bytes is too short for a header", ErrCorrupt, size)
	case size > int64(len(records)):
		return nil, nil, nil
	default:
		return records[:size:size], records[size:], nil
	}
}

// IsLegacy reports whether a batch from CutKafka is a message of Kafka before 0.11.
func IsLegacy(batch []byte) bool { return batch[magicAt] < kafkaMagic }

// KafkaChecksum is the checksum that a Kafka payload carries.
func KafkaChecksum(payload []byte) uint32 { return uint32(kafkaBatch(payload).int32(crcAt)) }

// IsControl reports whether a Kafka payload is a broker's and no producer's.
func IsControl(payload []byte) bool { return kafkaBatch(payload).int16(attributesAt)&controlBit != 0 }

// ParseCopied describes a batch that a Kafka broker has stored, and so has read to its
// end. It may be compacted, even to nothing, or be a marker. Its Txn is left to the caller.
func ParseCopied(payload []byte) (Batch, error) {
	if err := checkEnvelope(payload, math.MaxInt); err != nil {
		return Batch{}, err
	}
	k := kafkaBatch(payload)
	base, span, count := k.int64(baseOffsetAt), int64(k.int32(lastOffsetDeltaAt))+1, int64(k.int32(countAt))
	if base < 0 || span < 1 || span > math.MaxInt32 || base > math.MaxInt64-span || count < 0 || count > span {
		return Batch{}, fmt.Errorf("%w: it counts %d records in %d offsets from %d", ErrInvalid, count, span, base)
	}
	b := Batch{Payload: payload, Header: Header{
		Format: Kafka, Base: id.Offset(base), Count: int32(span), MaxTimestamp: k.int64(maxTimestampAt), Producer: KafkaProducer(payload),
	}}
	if !IsControl(payload) || count == 0 {
		return b, nil
	}
	s := scanner{buf: k[recordsAt:]}
	s.varint()                       // the length
	s.skip(1)                        // the attributes
	s.varlong(binary.MaxVarintLen64) // the time
	s.varint()                       // the offset
	key := s.nullable()              // a version, then the type
	if k.codec() != codecNone || len(key) < 4 || binary.BigEndian.Uint16(key[2:]) > uint16(Commit-Abort) {
		return Batch{}, fmt.Errorf("%w: the control batch at offset %d is neither a commit nor an abort", ErrInvalid, base)
	}
	b.Marker = Abort + Outcome(key[3])
	return b, nil
}
