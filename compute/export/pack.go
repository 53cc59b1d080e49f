package export

import (
	"encoding/binary"

	"sluice/gateway/record"
	"sluice/internal/id"
)

// pack appends a copy of a record, in about as many bytes as it had in its batch. It never leaves memory.
func pack(b []byte, partition int32, r *record.Record) []byte {
	b = binary.LittleEndian.AppendUint32(b, uint32(partition))
	b = binary.LittleEndian.AppendUint64(b, uint64(r.Offset))
	b = binary.LittleEndian.AppendUint64(b, uint64(r.Timestamp))
	b = packBytes(packBytes(packBytes(b, r.Key), r.Value), r.SchemaVersion)
	b = append(binary.AppendUvarint(b, uint64(len(r.Placeholder))+1), r.Placeholder...)
	b = binary.AppendUvarint(b, uint64(len(r.Properties)))
	for _, p := range r.Properties {
		b = packBytes(packBytes(b, p.Name), p.Value)
	}
	return b
}

// packBytes tells nil from empty.
func packBytes(b, field []byte) []byte {
	if field == nil {
		return append(b, 0)
	}
	return append(binary.AppendUvarint(b, uint64(len(field))+1), field...)
}

// unpack reads the first record of what pack wrote into r, which then shares b.
func unpack(b []byte, r *record.Record) (partition int32, rest []byte) {
	partition = int32(binary.LittleEndian.Uint32(b))
	r.Offset, r.Timestamp = id.Offset(binary.LittleEndian.Uint64(b[4:])), int64(binary.LittleEndian.Uint64(b[12:]))
	r.Key, b = unpackBytes(b[20:])
	r.Value, b = unpackBytes(b)
	r.SchemaVersion, b = unpackBytes(b)
	reason, b := unpackBytes(b)
	properties, n := binary.Uvarint(b)
	r.Placeholder, r.Properties, b = record.Reason(reason), r.Properties[:0], b[n:]
	for range properties {
		var p record.Property
		p.Name, b = unpackBytes(b)
		p.Value, b = unpackBytes(b)
		r.Properties = append(r.Properties, p)
	}
	return partition, b
}

func unpackBytes(b []byte) (field, rest []byte) {
	size, n := binary.Uvarint(b)
	if size == 0 {
		return nil, b[n:]
	}
	end := n + int(size) - 1
	return b[n:end:end], b[end:]
}
