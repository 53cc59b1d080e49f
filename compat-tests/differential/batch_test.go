package differential

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A batch's attributes.
const (
	gzipped       = 1
	appendTime    = 1 << 3
	transactional = 1 << 4
	control       = 1 << 5
)

const (
	lengthEnd = 12 // a batch's length counts what follows this
	crcEnd    = 21 // and so does its checksum
)

func checksum(encoded []byte) uint32 {
	return crc32.Checksum(encoded[crcEnd:], crc32.MakeTable(crc32.Castagnoli))
}

type producer struct {
	id    int64
	epoch int16
}

type batch struct {
	kmsg.RecordBatch
	records []kmsg.Record
}

// batch has a record at each of the times, which count from past(0).
func (p *player) batch(times ...int64) *batch {
	b := &batch{RecordBatch: kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		FirstTimestamp: p.past(times[0]), NumRecords: int32(len(times)), LastOffsetDelta: int32(len(times) - 1),
	}}
	for i, at := range times {
		b.MaxTimestamp = max(b.MaxTimestamp, p.past(at))
		b.records = append(b.records, kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: at - times[0], Key: []byte("k"), Value: fmt.Append(nil, "v", at)})
	}
	return b
}

func (b *batch) with(edit func(*batch)) *batch {
	edit(b)
	return b
}

func (b *batch) flag(attributes int16) *batch {
	b.Attributes |= attributes
	return b
}

func (b *batch) from(by producer, sequence int32) *batch {
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = by.id, by.epoch, sequence
	return b
}

func (b *batch) bytes() []byte {
	b.Records = nil
	for _, r := range b.records {
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	if b.Attributes&7 == gzipped {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(b.Records) // a buffer takes all
		_ = w.Close()
		b.Records = packed.Bytes()
	}
	encoded := b.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[lengthEnd-4:], uint32(len(encoded)-lengthEnd))
	binary.BigEndian.PutUint32(encoded[crcEnd-4:], checksum(encoded))
	return encoded
}

// wholeBatches leaves out a part of one more, which Kafka may add and clients ignore.
func wholeBatches(data []byte) (batches []kmsg.RecordBatch) {
	for len(data) >= lengthEnd {
		var b kmsg.RecordBatch
		size := lengthEnd + int(binary.BigEndian.Uint32(data[lengthEnd-4:]))
		if size > len(data) || b.ReadFrom(data[:size]) != nil {
			break
		}
		batches, data = append(batches, b), data[size:]
	}
	return batches
}

// dropIdleAborts takes out the aborted transactions that Kafka lists though the reply has no batch of theirs.
func dropIdleAborts(resp *kmsg.FetchResponse) {
	for _, t := range resp.Topics {
		for i, p := range t.Partitions {
			batches := wholeBatches(p.RecordBatches)
			t.Partitions[i].AbortedTransactions = slices.DeleteFunc(p.AbortedTransactions, func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
				return !slices.ContainsFunc(batches, func(b kmsg.RecordBatch) bool { return b.ProducerID == a.ProducerID && b.FirstOffset >= a.FirstOffset })
			})
		}
	}
}

func (n *normaliser) batches(data []byte) string {
	var all []string
	for _, b := range wholeBatches(data) {
		text := fmt.Sprintf("%d+%d", b.FirstOffset, b.LastOffsetDelta)
		if uint32(b.CRC) != checksum(b.AppendTo(nil)) {
			text += " corrupt"
		}
		if b.PartitionLeaderEpoch != n.firstEpoch {
			text += fmt.Sprint(" epoch ", b.PartitionLeaderEpoch)
		}
		if b.ProducerID >= 0 {
			text += fmt.Sprintf(" %s/%d/%d", n.alias(producerID, b.ProducerID), b.ProducerEpoch, b.FirstSequence)
		}
		text += fmt.Sprintf(" a%d %s..%s", b.Attributes, n.number("Timestamp", b.FirstTimestamp), n.number("Timestamp", b.MaxTimestamp))
		var marker kmsg.Record
		if b.Attributes&control != 0 && marker.ReadFrom(b.Records) == nil {
			text += fmt.Sprintf(" marker %x", marker.Key) // its value has the coordinator's epoch
		} else {
			text += fmt.Sprintf(" %d:%08x", b.NumRecords, crc32.ChecksumIEEE(b.Records))
		}
		all = append(all, text)
	}
	return "{" + strings.Join(all, "; ") + "}"
}
