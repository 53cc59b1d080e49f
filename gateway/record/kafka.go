// Package record defines the batch, which is the unit that a log stores, and
// knows the formats that a batch's payload may have.
//
// A payload of the Kafka format is one record batch of magic 2, big-endian:
//
//	| base offset i64 | length i32 | leader epoch i32 | magic i8 | crc32c u32 |
//	| attributes i16 | last offset delta i32 | first timestamp i64 | max timestamp i64 |
//	| producer id i64 | producer epoch i16 | first sequence i32 | count i32 | records |
//
// The checksum covers all that follows it. The records may be compressed as a
// whole, and each is made of zigzag varints and the bytes that they count:
//
//	| length | attributes i8 | timestamp delta | offset delta | key | value | header count | (name | value) ... |
//
// A payload of the Pulsar format is what follows a Send command, always with its
// checksum, which covers all after it. The metadata are protocol buffers:
//
//	| 0x0e01 | crc32c u32 | metadata size u32 | MessageMetadata | body |
//
// The body may be compressed, and then encrypted or cut into chunks. That of a
// batch holds, for each message:
//
//	| metadata size u32 | SingleMessageMetadata | value |
//
// A payload of the Thinned format has a bit for each offset that the batch spans,
// the lowest first, and then a Pulsar batch of the messages whose bits are set:
//
//	| presence | 0x0e01 | ... |
//
// Each format is decoded to a Record by a Reader, and encoded from one by
// KafkaBuilder or AppendPulsar. Compaction reads it with Keys and thins it with a Sieve.
//
// Invariants:
//  1. Every record of a batch that ParseKafka or ParsePulsar accepts has been
//     read to its end, so no producer can store bytes that stop a consumer. The
//     exceptions are the bodies of chunks and of encrypted messages.
//  2. Records are stored as they came. Only a Kafka batch's base offset, leader
//     epoch, max timestamp and type of timestamp are ever written over. A Sieve
//     copies the records that it keeps, byte for byte.
//  3. Reading a batch allocates nothing for each record, and the memory spent on
//     decompression is bounded however many callers there are.
package record

import (
	"encoding/binary"

	"sluice/internal/id"
)

// Where the fields of a Kafka batch begin.
const (
	baseOffsetAt      = 0
	lengthAt          = 8
	leaderEpochAt     = 12
	magicAt           = 16
	crcAt             = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	firstTimestampAt  = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	firstSequenceAt   = 53
	countAt           = 57
	recordsAt         = 61
)

// The bits of a Kafka batch's attributes.
const (
	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20

	producerBits = codecBits | transactionalBit // those that a client may set
)

const (
	kafkaMagic  = 2
	noTimestamp = -1
)

// kafkaBatch is a payload that is at least recordsAt long.
type kafkaBatch []byte

func (k kafkaBatch) int16(at int) int16 { return int16(binary.BigEndian.Uint16(k[at:])) }
func (k kafkaBatch) int32(at int) int32 { return int32(binary.BigEndian.Uint32(k[at:])) }
func (k kafkaBatch) int64(at int) int64 { return int64(binary.BigEndian.Uint64(k[at:])) }
func (k kafkaBatch) codec() codec       { return codec(k.int16(attributesAt) & codecBits) }

// Stamp writes the place that the log gave a batch into its payload, where the
// format has room for it. The payload's checksum stays valid.
func Stamp(f Format, payload []byte, base id.Offset, epoch id.Epoch) {
	if f != Kafka || len(payload) < recordsAt {
		return
	}
	binary.BigEndian.PutUint64(payload[baseOffsetAt:], uint64(base))
	binary.BigEndian.PutUint32(payload[leaderEpochAt:], uint32(epoch))
}

// IsZstd reports whether a Kafka payload is compressed with zstd, which clients
// older than Kafka 2.1 may not send.
func IsZstd(payload []byte) bool {
	return len(payload) >= recordsAt && payload[magicAt] == kafkaMagic && kafkaBatch(payload).codec() == codecZstd
}

// KafkaRecords is how many records a stored Kafka batch holds, which compaction leaves fewer than its offsets.
func KafkaRecords(payload []byte) int32 { return kafkaBatch(payload).int32(countAt) }
