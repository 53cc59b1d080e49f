package source

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/record"
	"sluice/internal/id"
)

// Where the checksum lies in a batch, and what it covers.
const lengthEnd, checksumAt, checkedFrom = 12, 17, 21

// Encode makes one batch of some records, as an idempotent producer would that had already sent so many.
func Encode(records []record.Record, producer id.Producer, sent int64) []byte {
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)),
		FirstTimestamp: records[0].Timestamp, MaxTimestamp: records[0].Timestamp, ProducerID: int64(producer), FirstSequence: int32(sent & math.MaxInt32),
	}
	var one []byte
	for i := range records {
		r := &records[i]
		out := kmsg.Record{TimestampDelta64: r.Timestamp - batch.FirstTimestamp, OffsetDelta: int32(i), Key: r.Key, Value: r.Value}
		for _, p := range r.Properties {
			out.Headers = append(out.Headers, kmsg.Header{Key: string(p.Name), Value: p.Value})
		}
		one = out.AppendTo(one[:0])[1:] // without its length, which is 0
		batch.Records = append(binary.AppendVarint(batch.Records, int64(len(one))), one...)
		batch.MaxTimestamp = max(batch.MaxTimestamp, r.Timestamp)
	}
	// A record may have fitted the source's limit only compressed.
	if compressor, err := kgo.DefaultCompressor(kgo.Lz4Compression()); err == nil {
		if packed, codec := compressor.Compress(new(bytes.Buffer), batch.Records); codec > 0 && len(packed) < len(batch.Records) {
			batch.Records, batch.Attributes = packed, int16(codec)
		}
	}
	payload := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(payload[lengthEnd-4:], uint32(len(payload)-lengthEnd))
	binary.BigEndian.PutUint32(payload[checksumAt:], crc32.Checksum(payload[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))
	return payload
}
