package schema

import (
	"encoding/binary"

	"sluice/gateway/schema/lang"
)

// Confluent's serializers put a prefix before a payload:
//
//	| 0 | id u32 | Protobuf only: count, index ... as zigzag varints | payload |
//
// The indexes lead to a message among those that the schema declares. A count of 0 is the first.
const (
	prefixBytes = 5
	// maxIndexes is deeper than any Protobuf parser lets messages nest.
	maxIndexes = 128
	// pulsarVersionBytes is the size of a version on Pulsar's wire.
	pulsarVersionBytes = 8
)

// Prefixable reports whether Confluent's serializers know a kind.
func Prefixable(kind lang.Kind) bool {
	return kind == lang.Avro || kind == lang.Protobuf || kind == lang.JSONSchema
}

// AppendPrefix appends Confluent's prefix, which for Protobuf names the first message.
func AppendPrefix(dst []byte, id ID, kind lang.Kind) []byte {
	dst = binary.BigEndian.AppendUint32(append(dst, 0), uint32(id))
	if kind == lang.Protobuf {
		dst = append(dst, 0)
	}
	return dst
}

// AppendStamp appends what a Pulsar message carries to name a subject's version.
func AppendStamp(dst []byte, version int32) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(version)-1)
}

// SeemsPrefixed reports whether data begins as a prefix would.
func SeemsPrefixed(data []byte) bool { return prefixID(data) != 0 }

// prefixID is the id that data begins with, or 0.
func prefixID(data []byte) ID {
	if len(data) < prefixBytes || data[0] != 0 {
		return 0
	}
	return max(ID(binary.BigEndian.Uint32(data[1:])), 0)
}

// cutIndexes appends to dst the indexes that data begins with, or none for the first message.
func cutIndexes(dst []int, data []byte) (indexes []int, rest []byte, ok bool) {
	count, n := binary.Varint(data)
	if n <= 0 || count < 0 || count > maxIndexes {
		return dst, nil, false
	}
	for data = data[n:]; count > 0; count, data = count-1, data[n:] {
		var index int64
		if index, n = binary.Varint(data); n <= 0 || index < 0 || index > MaxTextBytes {
			return dst, nil, false
		}
		dst = append(dst, int(index))
	}
	if len(dst) == 1 && dst[0] == 0 {
		dst = dst[:0]
	}
	return dst, data, true
}
