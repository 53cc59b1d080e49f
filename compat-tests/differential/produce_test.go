package differential

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func produce(t topic, partition int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: timeout, Topics: []kmsg.ProduceRequestTopic{{
		Topic: t.name, TopicID: t.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}},
	}}}
}

func initProducer(id *string, timeoutMillis int32, was producer) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionalID: id, TransactionTimeoutMillis: timeoutMillis, ProducerID: was.id, ProducerEpoch: was.epoch}
}

func (p *player) initProducer(name string, id *string, was producer) producer {
	resp := p.ask(name, initProducer(id, 60_000, was)).(*kmsg.InitProducerIDResponse)
	return producer{resp.ProducerID, resp.ProducerEpoch}
}

var newProducer = producer{-1, -1}

func playProduce(p *player) {
	t := p.create("t", 4, "max.message.bytes=1000", "message.timestamp.before.max.ms=7200000")
	p.ask("plain", produce(t, 0, p.batch(1, 2, 3).bytes()))
	if p.version(kmsg.Produce) < 3 {
		return
	}
	send := func(name string, partition int32, b *batch) { p.ask(name, produce(t, partition, b.bytes())) }
	send("compressed", 0, p.batch(4, 5).flag(gzipped))
	send("no largest timestamp", 0, p.batch(7, 6).with(func(b *batch) { b.MaxTimestamp = -1 }))
	send("headers and nulls", 0, p.batch(8).with(func(b *batch) {
		b.records[0] = kmsg.Record{Headers: []kmsg.Header{{Key: "h", Value: []byte("x")}, {Key: "null"}}}
	}))
	p.ask("leader's ack", edited(produce(t, 0, p.batch(9).bytes()), func(r *kmsg.ProduceRequest) { r.Acks = 1 }))
	p.ask("stored", fetch(t, 0, 0))

	good := p.batch(1).bytes()
	p.ask("bad acks", edited(produce(t, 1, good), func(r *kmsg.ProduceRequest) { r.Acks = 2 }))
	p.ask("missing topic", produce(p.missing(), 0, good))
	p.ask("missing partition", produce(t, 9, good))
	p.ask("negative partition", produce(t, -1, good))
	p.ask("empty", produce(t, 1, []byte{}))
	p.ask("cut short", produce(t, 1, good[:len(good)-3]))
	p.ask("two batches", produce(t, 1, slices.Concat(good, good)))
	p.ask("bad checksum", produce(t, 1, append(slices.Clone(good[:len(good)-1]), 1)))
	send("too large", 1, p.batch(1).with(func(b *batch) { b.records[0].Value = make([]byte, 1000) }))
	send("too old", 1, p.batch(1, -7_200_000))
	send("control", 1, p.batch(1).flag(control))
	send("wrong count", 1, p.batch(1, 2).with(func(b *batch) { b.NumRecords = 3 }))
	send("no records", 1, p.batch(1).with(func(b *batch) { b.NumRecords, b.LastOffsetDelta, b.records = 0, -1, nil }))
	send("old magic", 1, p.batch(1).with(func(b *batch) { b.Magic = 1 }))
	send("unknown codec", 1, p.batch(1).flag(7))
	send("negative sequence", 1, p.batch(1).from(producer{1 << 40, 0}, -1))
	p.ask("keyless, to a compacted topic", produce(p.create("compacted", 1, "cleanup.policy=compact"), 0, p.batch(1, 2).with(func(b *batch) { b.records[1].Key = nil }).bytes()))
	p.ask("nothing stored", fetch(t, 1, 0))

	// Each of these is taken by one server only, so has a topic of its own.
	odd := p.create("odd", 4)
	p.ask("base offset", produce(odd, 0, p.batch(1).with(func(b *batch) { b.FirstOffset = 5 }).bytes()))
	p.ask("offsets out of step", produce(odd, 1, p.batch(1, 2).flag(gzipped).with(func(b *batch) { b.records[1].OffsetDelta = 5 }).bytes()))
	p.ask("far in the future", produce(odd, 2, p.batch(36_000_000).bytes()))
	p.ask("claims append time", produce(odd, 3, p.batch(1).flag(appendTime).bytes()))
	playIdempotence(p, t)
}

func playIdempotence(p *player, t topic) {
	by := p.initProducer("idempotent", nil, newProducer)
	send := func(name string, by producer, sequence int32, times ...int64) {
		p.ask(name, produce(t, 2, p.batch(times...).from(by, sequence).bytes()))
	}
	for i := range int32(7) {
		send("in sequence", by, 2*i, 1, 2)
	}
	send("latest again", by, 12, 1, 2)
	send("fifth latest again", by, 4, 1, 2)
	send("sixth latest again", by, 2, 1, 2)
	send("overlap", by, 13, 1, 2)
	send("gap", by, 15, 1)
	bumped := producer{by.id, by.epoch + 1}
	send("new epoch, not from 0", bumped, 14, 1)
	send("new epoch", bumped, 0, 1)
	send("old epoch", by, 14, 1)
	other := p.initProducer("idempotent, with an id", nil, by)
	send("unknown producer, not from 0", other, 5, 1)
	p.ask("stored once", fetch(t, 2, 12))
	p.ask("producers", describeProducers(t, 2, 3, 9))
}

func playAppendTime(p *player) {
	p.narrow(kmsg.Produce, 3, 99)
	t := p.create("t", 1, "message.timestamp.type=LogAppendTime", "message.timestamp.before.max.ms=1000")
	by := p.initProducer("idempotent", nil, newProducer)
	p.ask("plain", produce(t, 0, p.batch(1, 3, 2).bytes()))
	p.ask("compressed", produce(t, 0, p.batch(4, 5).flag(gzipped).bytes()))
	p.ask("idempotent", produce(t, 0, p.batch(6).from(by, 0).bytes()))
	p.ask("duplicate", produce(t, 0, p.batch(6).from(by, 0).bytes()))
	p.ask("stamped", fetch(t, 0, 0))
	for _, at := range []int64{2, 100, 36_000_000} {
		p.ask(fmt.Sprint("at ", at), listOffsets(t, 0, p.past(at)))
	}
	p.prepare(alterIncrementally(topicResource, t.name, "message.timestamp.type", "message.timestamp.before.max.ms"))
	p.settle()
	p.ask("no longer", produce(t, 0, p.batch(7).bytes()))
	p.ask("mixed", fetch(t, 0, 5))
}

// playRandomLog writes, trims, reads and searches two partitions, often out of range.
func playRandomLog(p *player) {
	p.narrow(kmsg.Produce, 3, 99)
	t, by := p.create("t", 2), p.initProducer("idempotent", nil, newProducer)
	var next [3]int32
	var end [3]int64
	for i := range 60 {
		partition := int32(p.rand.IntN(21) / 10)
		name, offset := fmt.Sprintf("%d.%d", p.round, i), p.rand.Int64N(end[partition]+3)
		b := p.batch([]int64{p.rand.Int64N(100), p.rand.Int64N(100), p.rand.Int64N(100)}[:1+p.rand.IntN(3)]...).flag(int16(p.rand.IntN(2)) * gzipped)
		switch p.rand.IntN(10) {
		case 0, 1:
			p.ask(name, produce(t, partition, b.bytes()))
			end[partition] += int64(b.NumRecords)
		case 2, 3:
			req := produce(t, partition, b.from(by, next[partition]).bytes())
			p.ask(name, req)
			next[partition], end[partition] = next[partition]+b.NumRecords, end[partition]+int64(b.NumRecords)
			if p.rand.IntN(2) == 0 {
				p.ask(name+" again", req)
			}
		case 4:
			p.ask(name, deleteRecords(t, partition, offset/3))
		case 5:
			p.ask(name, listOffsets(t, partition, -1-p.rand.Int64N(2)))
		case 6:
			p.ask(name, listOffsets(t, partition, p.past(p.rand.Int64N(110))))
		default:
			p.ask(name, edited(fetch(t, partition, offset), func(r *kmsg.FetchRequest) { r.Topics[0].Partitions[0].PartitionMaxBytes = 1 << p.rand.IntN(20) }))
		}
	}
}
