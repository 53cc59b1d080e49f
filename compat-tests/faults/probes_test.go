package faults

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"sluice/compat-tests/faults/history"
	"sluice/compat-tests/harness"
)

// atEachGateway calls f again and again with a connection to each gateway. Unlike
// a client, it keeps asking one that has been replaced, or that says no.
func (r *run) atEachGateway(c *crew, pause time.Duration, begin func(node int32, gateway *kgo.Broker) func(context.Context)) {
	byName := kversion.Stable() // later versions name a topic by its id
	byName.SetMaxKeyVersion(int16(kmsg.Produce), 12)
	byName.SetMaxKeyVersion(int16(kmsg.OffsetFetch), 9)
	for _, node := range r.with(gateway) {
		client := r.newKafka(kgo.WithContext(c.ctx), kgo.MaxVersions(byName),
			kgo.SeedBrokers(harness.Front(r.process(node).KafkaAddr)), kgo.RequestTimeoutOverhead(3*leaseTTL))
		c.every(pause, begin(int32(node), client.SeedBrokers()[0]))
		c.start(func(ctx context.Context) {
			<-ctx.Done()
			client.Close()
		})
	}
}

// probe sends writes that have no producer id, once each, to every gateway. Here a
// refusal is final, and an acknowledgement is known to come from one node.
func (r *run) probe(logs []history.Log) {
	r.expectWrites("", logs)
	r.atEachGateway(r.writers, 2*pace, func(node int32, gateway *kgo.Broker) func(context.Context) {
		writer := r.newWriter(fmt.Sprint("probe-", node))
		return func(ctx context.Context) {
			req, writes := kmsg.NewPtrProduceRequest(), map[int32]*history.Write{}
			req.Topics = []kmsg.ProduceRequestTopic{{Topic: logs[0].Topic}}
			for _, log := range logs {
				w := writer.begin(history.Write{Log: log, Gateway: node})
				writes[log.Partition] = w
				req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: log.Partition, Records: batchOf(w)})
			}
			resp, err := req.RequestWith(ctx, gateway) // the client sets acks to all
			if err != nil {
				return
			}
			for _, p := range resp.Topics[0].Partitions {
				switch p.ErrorCode {
				case 0:
					r.end(writes[p.Partition], history.Done, p.BaseOffset)
				case kerr.RequestTimedOut.Code:
				default:
					r.end(writes[p.Partition], history.Refused, history.NoOffset)
				}
			}
		}
	})
}

func batchOf(w *history.Write) []byte {
	const lengthEnd, crcAt, crcEnd = 12, 17, 21
	key, value := contentOf(w.ID)
	record := kmsg.Record{Key: []byte(key), Value: value, Headers: []kmsg.Header{{Key: idHeader, Value: []byte(w.ID)}}}
	record.Length = int32(len(record.AppendTo(nil)) - 1) // a length of 0 takes one byte
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 1, Records: record.AppendTo(nil),
	}
	batch.Length = int32(len(batch.AppendTo(nil)) - lengthEnd)
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[crcAt:], crc32.Checksum(encoded[crcEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}

// watch asks every gateway for the leaders and ends of one topic's logs, and for groups' offsets in them.
func (r *run) watch(logs []history.Log, groups ...string) {
	r.atEachGateway(r.readers, 4*pace, func(node int32, gateway *kgo.Broker) func(context.Context) {
		return func(ctx context.Context) {
			r.askLeaders(ctx, gateway, node, logs[0].Topic)
			r.askEnds(ctx, gateway, logs, history.EndOffset)
			r.askEnds(ctx, gateway, logs, history.LastStable)
			for _, group := range groups {
				r.askCommitted(ctx, gateway, logs, group)
			}
		}
	})
}

func (r *run) mark(m history.Mark) {
	m.Ended = r.history.Now()
	r.history.With(func(h *history.History) { h.Marks = append(h.Marks, m) })
}

func (r *run) askLeaders(ctx context.Context, gateway *kgo.Broker, node int32, topic string) {
	req, began := kmsg.NewPtrMetadataRequest(), r.history.Now()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	resp, err := req.RequestWith(ctx, gateway)
	if err != nil {
		return
	}
	for _, p := range resp.Topics[0].Partitions {
		if p.ErrorCode == 0 {
			r.mark(history.Mark{
				Log: history.Log{Topic: topic, Partition: p.Partition}, Gauge: history.LeaderEpoch, View: fmt.Sprint("node ", node),
				Value: int64(p.LeaderEpoch), Leader: p.Leader, Began: began,
			})
		}
	}
}

func (r *run) askEnds(ctx context.Context, gateway *kgo.Broker, logs []history.Log, gauge history.Gauge) {
	const latest = -1
	req, began := kmsg.NewPtrListOffsetsRequest(), r.history.Now()
	req.TimeoutMillis, req.Topics = 2000, []kmsg.ListOffsetsRequestTopic{{Topic: logs[0].Topic}}
	if gauge == history.LastStable {
		req.IsolationLevel = 1
	}
	for _, log := range logs {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: log.Partition, CurrentLeaderEpoch: -1, Timestamp: latest})
	}
	resp, err := req.RequestWith(ctx, gateway)
	if err != nil {
		return
	}
	for _, p := range resp.Topics[0].Partitions {
		if p.ErrorCode == 0 {
			r.mark(history.Mark{Log: logs[p.Partition], Gauge: gauge, Value: p.Offset, Began: began})
		}
	}
}

func (r *run) askCommitted(ctx context.Context, gateway *kgo.Broker, logs []history.Log, group string) {
	topic := kmsg.OffsetFetchRequestGroupTopic{Topic: logs[0].Topic}
	for _, log := range logs {
		topic.Partitions = append(topic.Partitions, log.Partition)
	}
	req, began := kmsg.NewPtrOffsetFetchRequest(), r.history.Now()
	req.Groups = []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{topic}}}
	resp, err := req.RequestWith(ctx, gateway)
	if err != nil || resp.Groups[0].ErrorCode != 0 {
		return
	}
	r.history.With(func(h *history.History) {
		for _, p := range resp.Groups[0].Topics[0].Partitions {
			if p.ErrorCode == 0 {
				h.Lookups = append(h.Lookups, history.Lookup{Log: logs[p.Partition], Group: group, Offset: p.Offset, Began: began, Ended: r.history.Now()})
			}
		}
	})
}
