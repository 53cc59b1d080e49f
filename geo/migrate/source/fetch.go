package source

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/record"
	"sluice/internal/id"
)

// Fetch asks for the batches of some partitions, each from an offset.
type Fetch struct {
	Partitions []Partition
	From       []id.Offset
	// The first batch may exceed both limits.
	MaxBytes, PartitionBytes int
	Wait                     time.Duration
}

// Fetched is a leader's answer for a partition. With no Err and no Records it may
// have run out of room, or be throttled.
type Fetched struct {
	Start, Stable, End id.Offset
	Records            []byte
	Err                error

	answer *kmsg.FetchResponseTopicPartition
}

// Fetch reads all that is replicated, whatever becomes of its transactions. The
// calls to one broker take turns.
func (c *Cluster) Fetch(ctx context.Context, f Fetch) []Fetched { return fetch(ctx, c.main, f, 0) }

func fetch(ctx context.Context, client *kgo.Client, f Fetch, isolation int8) []Fetched {
	fetched := make([]Fetched, len(f.Partitions))
	errs := byLeader(f.Partitions, func(broker int32, share *share) error {
		req := kmsg.NewPtrFetchRequest()
		req.MaxWaitMillis, req.MinBytes, req.MaxBytes, req.IsolationLevel = int32(f.Wait.Milliseconds()), 1, int32(f.MaxBytes), isolation
		for _, indexes := range share.byTopic {
			first := f.Partitions[indexes[0]]
			t := kmsg.FetchRequestTopic{Topic: first.Topic, TopicID: first.TopicID}
			for _, i := range indexes {
				p := kmsg.NewFetchRequestTopicPartition()
				p.Partition, p.CurrentLeaderEpoch = f.Partitions[i].Index, f.Partitions[i].Leader.Epoch
				p.FetchOffset, p.PartitionMaxBytes = int64(f.From[i]), int32(f.PartitionBytes)
				t.Partitions = append(t.Partitions, p)
			}
			req.Topics = append(req.Topics, t)
		}
		resp, err := send[*kmsg.FetchResponse](ctx, client, broker, req)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for j := range t.Partitions {
				p := &t.Partitions[j]
				if i, asked := share.answer(t.Topic, t.TopicID, p.Partition, kerr.ErrorForCode(p.ErrorCode)); asked {
					fetched[i] = Fetched{
						Start: id.Offset(p.LogStartOffset), Stable: id.Offset(p.LastStableOffset), End: id.Offset(p.HighWatermark),
						Records: p.RecordBatches, answer: p,
					}
				}
			}
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	for i, err := range errs {
		fetched[i].Err = err
	}
	return fetched
}

// Skipped reports whether the broker left the partition out, as it does when it throttles.
func (f *Fetched) Skipped() bool { return errors.Is(f.Err, errUnanswered) }

// Read returns the next batches of one partition. It does not wait for the copy's turn.
func (c *Cluster) Read(ctx context.Context, p Partition, from id.Offset, maxBytes int) ([]record.Batch, error) {
	f := fetch(ctx, c.lane(), Fetch{Partitions: []Partition{p}, From: []id.Offset{from}, MaxBytes: maxBytes, PartitionBytes: maxBytes}, 0)[0]
	if f.Err != nil {
		return nil, f.Err
	}
	return Batches(f.Records)
}

// Committed returns the next records that a consumer of committed ones gets, as a
// client library decodes them, and where to go on. It does not wait for the copy's turn.
func (c *Cluster) Committed(ctx context.Context, p Partition, from id.Offset, maxBytes int) (records []*kgo.Record, next id.Offset, err error) {
	f := fetch(ctx, c.lane(), Fetch{Partitions: []Partition{p}, From: []id.Offset{from}, MaxBytes: maxBytes, PartitionBytes: maxBytes}, 1)[0]
	if f.Err != nil {
		return nil, from, f.Err
	}
	if first, _, _ := record.CutKafka(f.Records); first != nil && record.IsLegacy(first) { // for the times that modernize gives
		batches, err := Batches(f.Records)
		if err != nil {
			return nil, from, err
		}
		f.answer.RecordBatches = nil
		for _, b := range batches {
			f.answer.RecordBatches = append(f.answer.RecordBatches, b.Payload...)
		}
	}
	opts := kgo.ProcessFetchPartitionOpts{Offset: int64(from), IsolationLevel: kgo.ReadCommitted(), Topic: p.Topic, Partition: p.Index}
	decoded, after := kgo.ProcessFetchPartition(opts, f.answer, kgo.DefaultDecompressor(), nil)
	return decoded.Records, id.Offset(after), decoded.Err
}

// Batches parses the whole batches of a Fetch, which they share. A message of Kafka
// before 0.11 becomes a batch with the same offsets, since only those are stored.
func Batches(records []byte) (batches []record.Batch, err error) {
	for {
		var payload []byte
		if payload, records, err = record.CutKafka(records); payload == nil {
			return batches, err
		}
		if record.IsLegacy(payload) {
			if payload, err = modernize(payload); err != nil {
				return batches, err
			}
		}
		b, err := record.ParseCopied(payload)
		if err != nil {
			return batches, err
		}
		batches = append(batches, b)
	}
}

const logTimeBit = 0x08

func modernize(message []byte) ([]byte, error) {
	decoded, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: message}, kgo.DefaultDecompressor(), nil)
	if decoded.Err != nil || len(decoded.Records) == 0 {
		return nil, fmt.Errorf("%w: a message of magic 0 or 1 has no records: %v", record.ErrCorrupt, decoded.Err) //nolint:errorlint // it may be nil
	}
	builder, end := record.NewKafkaBuilder(id.Offset(decoded.Records[0].Offset), len(message)), id.Offset(0)
	var wrapper kmsg.MessageV1
	logTimed := wrapper.ReadFrom(message) == nil && wrapper.Magic == 1 && wrapper.Attributes&logTimeBit != 0
	for _, r := range decoded.Records {
		out := Neutral(r)
		if logTimed { // the library leaves the times of the messages within
			out.Timestamp, out.LogTimed = wrapper.Timestamp, true
		}
		builder.Add(&out)
		end = id.Offset(r.Offset) + 1
	}
	built := builder.Finish(end, 0)
	defer built.Release()
	return append([]byte(nil), built.B...), nil
}

// Neutral is a client's record in the core's terms. They share their bytes.
func Neutral(r *kgo.Record) record.Record {
	out := record.Record{Offset: id.Offset(r.Offset), Timestamp: -1, LogTimed: r.Attrs.TimestampType() == 1, Key: r.Key, Value: r.Value}
	if r.Attrs.TimestampType() >= 0 {
		out.Timestamp = r.Timestamp.UnixMilli()
	}
	for _, h := range r.Headers {
		out.Properties = append(out.Properties, record.Property{Name: []byte(h.Key), Value: h.Value})
	}
	return out
}
