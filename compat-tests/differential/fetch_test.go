package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func fetch(t topic, partition int32, offset int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.SessionEpoch = -1
	return also(req, t, partition, offset)
}

func also(req *kmsg.FetchRequest, t topic, partition int32, offset int64) *kmsg.FetchRequest {
	part := kmsg.NewFetchRequestTopicPartition()
	part.Partition, part.FetchOffset, part.PartitionMaxBytes = partition, offset, 1<<20
	if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != t.name {
		req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: t.name, TopicID: t.id})
	}
	last := &req.Topics[len(req.Topics)-1]
	last.Partitions = append(last.Partitions, part)
	return req
}

func committed(req *kmsg.FetchRequest) *kmsg.FetchRequest {
	req.IsolationLevel = 1
	return req
}

func listOffsets(t topic, partition int32, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, TimeoutMillis: timeout, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: t.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}}
}

func deleteRecords(t topic, partition int32, offset int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{TimeoutMillis: timeout, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: t.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}},
	}}}
}

func playFetch(p *player) {
	t, none := p.create("t", 3), p.missing()
	for _, b := range []*batch{p.batch(2, 4, 6), p.batch(20, 8).flag(gzipped), p.batch(10)} {
		p.prepare(produce(t, 0, b.bytes()))
		p.prepare(produce(t, 1, b.bytes()))
	}
	part := func(offset int64, edit func(*kmsg.FetchRequestTopicPartition)) kmsg.Request {
		return edited(fetch(t, 0, offset), func(r *kmsg.FetchRequest) { edit(&r.Topics[0].Partitions[0]) })
	}
	for _, offset := range []int64{-1, 0, 1, 3, 6, 7} {
		p.ask(fmt.Sprint("from ", offset), fetch(t, 0, offset))
	}
	p.ask("committed", committed(fetch(t, 0, 0)))
	p.ask("committed, at the end", committed(fetch(t, 0, 6)))
	p.ask("empty", fetch(t, 2, 0))
	p.ask("missing", also(fetch(t, 9, 0), none, 0, 0))
	p.ask("nothing", edited(fetch(t, 0, 0), func(r *kmsg.FetchRequest) { r.Topics = nil }))
	p.ask("small partition limit", part(0, func(p *kmsg.FetchRequestTopicPartition) { p.PartitionMaxBytes = 1 }))
	p.ask("small limit", edited(also(fetch(t, 1, 0), t, 0, 0), func(r *kmsg.FetchRequest) { r.MaxBytes = 1 }))
	p.ask("wait in vain", edited(fetch(t, 0, 6), func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = 1, 20 }))
	p.askFrom(9, "this epoch", part(5, func(f *kmsg.FetchRequestTopicPartition) { f.CurrentLeaderEpoch = p.firstEpoch }))
	p.askFrom(9, "a later epoch", part(5, func(f *kmsg.FetchRequestTopicPartition) { f.CurrentLeaderEpoch = p.firstEpoch + 1 }))
	p.askFrom(12, "in step", part(5, func(f *kmsg.FetchRequestTopicPartition) { f.LastFetchedEpoch = p.firstEpoch }))
	p.askFrom(12, "diverged", part(9, func(f *kmsg.FetchRequestTopicPartition) { f.LastFetchedEpoch = p.firstEpoch }))
	p.askFrom(12, "read in a later epoch", part(5, func(f *kmsg.FetchRequestTopicPartition) { f.LastFetchedEpoch = p.firstEpoch + 1 }))
	woken := p.park("woken", edited(fetch(t, 1, 6), func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = 1, timeout }))
	p.prepare(produce(t, 1, p.batch(1).bytes()))
	woken()

	for special := int64(-1); special >= -7; special-- {
		p.ask(fmt.Sprint("special ", special), listOffsets(t, 0, special))
		p.ask(fmt.Sprint("special ", special, ", empty"), listOffsets(t, 2, special))
	}
	for _, at := range []int64{0, 3, 6, 7, 20, 21} {
		p.ask(fmt.Sprint("at ", at), listOffsets(t, 0, p.past(at)))
	}
	p.ask("missing topic", listOffsets(none, 0, -1))
	p.ask("missing partition", listOffsets(t, 9, -1))
	p.ask("twice", edited(listOffsets(t, 0, -1), func(r *kmsg.ListOffsetsRequest) {
		r.Topics[0].Partitions = append(r.Topics[0].Partitions, r.Topics[0].Partitions[0])
	}))
	p.askFrom(4, "a later epoch", edited(listOffsets(t, 0, -1), func(r *kmsg.ListOffsetsRequest) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = p.firstEpoch + 1 }))

	epochEnd := func(t topic, partition, current, epoch int32) kmsg.Request {
		return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: t.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: current, LeaderEpoch: epoch}},
		}}}
	}
	p.ask("this epoch", epochEnd(t, 0, -1, p.firstEpoch))
	p.ask("empty", epochEnd(t, 2, -1, p.firstEpoch))
	p.ask("no epoch", epochEnd(t, 0, -1, -1))
	p.ask("a later epoch", epochEnd(t, 0, -1, p.firstEpoch+1))
	p.ask("a later leader", epochEnd(t, 0, p.firstEpoch+1, p.firstEpoch))
	p.ask("missing", epochEnd(none, 0, -1, p.firstEpoch))

	for _, offset := range []int64{1, 0, 7, -2} {
		p.ask(fmt.Sprint("before ", offset), deleteRecords(t, 0, offset))
	}
	p.ask("missing", deleteRecords(none, 0, 0))
	p.ask("compacted", deleteRecords(p.create("compacted", 1, "cleanup.policy=compact"), 0, 0))
	p.ask("trimmed", also(fetch(t, 0, 0), t, 2, 0))
	p.ask("in a trimmed batch", fetch(t, 0, 1))
	p.ask("in a trimmed batch", listOffsets(t, 0, p.past(0)))
	p.ask("all", deleteRecords(t, 0, -1))
	p.ask("all trimmed", listOffsets(t, 0, -2))
	p.ask("all trimmed, by time", listOffsets(t, 0, p.past(0)))
}

func playSessions(p *player) {
	p.narrow(kmsg.Fetch, 7, 99)
	t, other, none := p.create("t", 3), p.create("other", 1), p.missing()
	write := func(t topic, partition int32) { p.prepare(produce(t, partition, p.batch(1).bytes())) }
	var id, epoch int32
	in := func(req *kmsg.FetchRequest, id, epoch int32) *kmsg.FetchRequest {
		req.SessionID, req.SessionEpoch = id, epoch
		return req
	}
	open := func(name string, req *kmsg.FetchRequest) {
		id, epoch = p.ask(name, in(req, id, 0)).(*kmsg.FetchResponse).SessionID, 0
	}
	next := func(name string, req *kmsg.FetchRequest) {
		epoch++
		p.ask(name, in(req, id, epoch))
	}
	same := kmsg.NewPtrFetchRequest
	forget := func(t topic, partitions ...int32) *kmsg.FetchRequest {
		return edited(same(), func(r *kmsg.FetchRequest) {
			r.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: t.name, TopicID: t.id, Partitions: partitions}}
		})
	}
	write(t, 0)
	open("open", also(fetch(t, 0, 0), t, 1, 0))
	next("not moved on", same())
	next("moved on", fetch(t, 0, 1))
	write(t, 1)
	next("new records", same())
	next("added", also(fetch(t, 1, 1), other, 0, 0))
	p.prepare(deleteRecords(t, 0, 1))
	next("new start", same())
	next("forgotten", forget(t, 1, 2))
	write(t, 1)
	next("idle", edited(same(), func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = 1, 20 }))
	next("out of range", fetch(t, 0, 9))
	next("still out of range", same())
	next("back in range", fetch(t, 0, 1))
	next("missing", fetch(none, 0, 0))
	next("still missing", same())
	next("missing is forgotten", forget(none, 0))

	write(t, 0)
	write(other, 0)
	for range 3 {
		next("in turn", edited(same(), func(r *kmsg.FetchRequest) { r.MaxBytes = 1 }))
	}
	p.ask("epoch again", in(same(), id, epoch))
	p.ask("epoch skipped", in(same(), id, epoch+2))
	p.ask("unknown session", in(same(), id^1<<20, 1))
	p.ask("no session", in(same(), 0, 1))
	p.prepare(deleteTopics(other.name))
	p.settle()
	next("deleted", fetch(t, 0, 2))

	replaced := id
	open("open again", fetch(t, 2, 0))
	p.ask("replaced", in(same(), replaced, 1))
	next("all forgotten", forget(t, 2))
	next("after the last partition", same())
	open("open a third", fetch(t, 2, 0))
	p.ask("close", in(fetch(t, 2, 0), id, -1))
	next("closed", same())
	open("open with nothing", same())
	open("open a fourth", fetch(t, 2, 0))
	if p.version(kmsg.Fetch) >= 13 {
		p.narrow(kmsg.Fetch, 12, 12)
	} else {
		p.narrow(kmsg.Fetch, 13, 13)
	}
	next("names and ids mixed", same())
}
