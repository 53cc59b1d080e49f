package differential

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// transactor is a transactional producer.
type transactor struct {
	*player
	name string
	producer
	sequence map[int32]int32 // by partition, in this epoch
}

func (p *player) transactor(short string) *transactor {
	x := &transactor{player: p, name: p.name(short)}
	x.init("new id", newProducer)
	return x
}

func (x *transactor) init(name string, was producer) {
	x.producer, x.sequence = x.initProducer(name, &x.name, was), map[int32]int32{}
}

// as is the same producer with another id or epoch.
func (x *transactor) as(other producer) *transactor {
	return &transactor{player: x.player, name: x.name, producer: other, sequence: map[int32]int32{}}
}

func (x *transactor) add(t topic, partitions ...int32) kmsg.Request {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.name, Partitions: partitions}},
	}
}

func (x *transactor) addGroup(group string) kmsg.Request {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Group: group}
}

func (x *transactor) commit(group string, t topic, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Group: group, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}}},
	}
}

func (x *transactor) write(name string, t topic, partition int32) {
	req := produce(t, partition, x.batch(1).from(x.producer, x.sequence[partition]).flag(transactional).bytes())
	req.TransactionID = &x.name
	if x.ask(name, req).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode == 0 {
		x.sequence[partition]++
	}
}

// end waits for the markers, and takes on the epoch that version 5 gives.
func (x *transactor) end(name string, commit bool) {
	resp := x.ask(name, &kmsg.EndTxnRequest{TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Commit: commit}).(*kmsg.EndTxnResponse)
	if resp.ErrorCode == 0 && resp.Version >= 5 {
		x.producer, x.sequence = producer{resp.ProducerID, resp.ProducerEpoch}, map[int32]int32{}
	}
	x.await(func() bool {
		return !strings.HasPrefix(x.prepare(x.describe()).(*kmsg.DescribeTransactionsResponse).TransactionStates[0].State, "Prepare")
	})
}

func (x *transactor) describe() kmsg.Request {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.name}}
}

func describeProducers(t topic, partitions ...int32) kmsg.Request {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: t.name, Partitions: partitions}}}
}

func stable(req *kmsg.OffsetFetchRequest) kmsg.Request {
	req.RequireStable = true
	return req
}

// useTransactions keeps a round to the versions of one of KIP-890's two protocols.
func (p *player) useTransactions(v2 bool) {
	for key, first := range map[kmsg.Key]int16{kmsg.Produce: 12, kmsg.EndTxn: 5, kmsg.TxnOffsetCommit: 5} {
		if v2 {
			p.narrow(key, first, 99)
		} else if key == kmsg.Produce {
			p.narrow(key, 3, first-1)
		} else {
			p.narrow(key, 0, first-1)
		}
	}
	p.narrow(kmsg.ListOffsets, 2, 99)
	p.narrow(kmsg.OffsetFetch, 7, 99)
}

func (p *player) observe(name string, t topic, group string, x *transactor) {
	p.ask(name, committed(also(fetch(t, 0, 0), t, 1, 0)))
	p.ask(name, edited(listOffsets(t, 0, -1), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 1 }))
	p.ask(name, stable(fetchOffsets(group, t, 0)))
	p.ask(name, x.describe())
}

func playTransactionsV1(p *player) {
	p.useTransactions(false)
	t, none, g := p.create("t", 2), p.missing(), p.name("g")
	p.ask("empty id", initProducer(new(""), 60_000, newProducer))
	p.ask("no timeout", initProducer(new(p.name("x")), 0, newProducer))
	p.ask("long timeout", initProducer(new(p.name("x")), 900_001, newProducer))
	x := p.transactor("x")
	unknown := &transactor{player: p, name: p.name("missing"), producer: x.producer}
	p.ask("unknown id", unknown.add(t, 0))
	p.ask("unknown id", unknown.addGroup(g))
	unknown.end("unknown id", true)
	p.ask("unknown id", unknown.describe())
	p.ask("new", x.describe())
	x.end("nothing begun", true)
	x.write("not added", t, 0)
	p.ask("not added", x.commit(g, t, 1))
	p.ask("another producer", x.as(producer{x.id + 1<<40, 0}).add(t, 0))
	p.ask("later epoch", x.as(producer{x.id, x.epoch + 1}).add(t, 0))
	p.ask("missing partition", x.add(t, 0, 9))
	p.ask("missing topic", x.add(none, 0))

	p.ask("begin", x.add(t, 0))
	x.write("first", t, 0)
	p.ask("outside the transaction", produce(t, 0, p.batch(1).from(x.producer, 1).bytes()))
	p.prepare(produce(t, 0, p.batch(2).bytes()))
	p.ask("group", x.addGroup(g))
	p.ask("staged", x.commit(g, t, 1))
	p.ask("missing topic", x.commit(g, none, 1))
	p.askFrom(3, "stranger", edited(x.commit(g, t, 1), func(r *kmsg.TxnOffsetCommitRequest) { r.MemberID, r.Generation = "stranger", 1 }))
	playOpenTransaction(p, x, t, g)
	x.end("commit", true)
	x.end("commit again", true)
	x.end("abort after commit", false)
	p.observe("committed", t, g, x)

	p.ask("second", x.add(t, 0))
	x.write("second", t, 0)
	p.ask("second", x.addGroup(g))
	p.ask("second", x.commit(g, t, 2))
	x.end("abort", false)
	p.observe("aborted", t, g, x)

	p.ask("third", x.add(t, 1))
	x.write("third", t, 1)
	playFencing(p, x, t, g)

	unused, y := p.create("unused", 1), p.transactor("y")
	p.ask("nothing written", y.add(unused, 0))
	y.end("nothing written", true)
	p.ask("nothing written", listOffsets(unused, 0, -1))
}

func playTransactionsV2(p *player) {
	p.useTransactions(true)
	t, g := p.create("t", 2), p.name("g")
	x := p.transactor("x")
	x.end("commit nothing", true)
	x.end("abort nothing", false)
	x.write("first", t, 0)
	x.write("another partition", t, 1)
	x.write("missing partition", t, 9)
	p.ask("staged", x.commit(g, t, 1))
	playOpenTransaction(p, x, t, g)
	old := x.producer
	x.end("commit", true)
	x.as(old).end("commit again", true)
	x.as(old).end("abort after commit", false)
	x.as(old).write("late", t, 0)
	p.observe("committed", t, g, x)

	x.write("second", t, 0)
	x.as(old).end("late commit", true)
	p.ask("second", x.commit(g, t, 2))
	x.end("abort", false)
	p.observe("aborted", t, g, x)
	x.write("third", t, 1)
	playFencing(p, x, t, g)
}

func playOpenTransaction(p *player, x *transactor, t topic, g string) {
	list := func(edit func(*kmsg.ListTransactionsRequest)) kmsg.Request {
		return edited(&kmsg.ListTransactionsRequest{DurationFilterMillis: -1}, edit)
	}
	p.observe("open", t, g, x)
	p.ask("open, uncommitted", fetch(t, 0, 0))
	p.ask("open, not stable", fetchOffsets(g, t, 0))
	p.ask("open", describeProducers(t, 0, 1, 9))
	p.ask("missing topic", describeProducers(p.missing(), 0))
	p.ask("all", list(func(*kmsg.ListTransactionsRequest) {}))
	p.ask("by state", list(func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"Ongoing", "no such"} }))
	p.ask("by another state", list(func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"Empty"} }))
	p.ask("by producer", list(func(r *kmsg.ListTransactionsRequest) { r.ProducerIDFilters = []int64{x.id + 1<<40} }))
	p.askFrom(1, "by age", list(func(r *kmsg.ListTransactionsRequest) { r.DurationFilterMillis = 600_000 }))
	p.askFrom(2, "by pattern", list(func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new(".*-x") }))
	p.askFrom(2, "by part of the id", list(func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new("-x") }))
	p.askFrom(2, "bad pattern", list(func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new("(") }))
}

// playFencing starts with a transaction that is open on partition 1.
func playFencing(p *player, x *transactor, t topic, g string) {
	zombie := x.as(x.producer)
	zombie.sequence = x.sequence
	x.init("successor", newProducer)
	zombie.write("fenced", t, 1)
	p.ask("fenced", zombie.add(t, 0))
	p.ask("fenced", zombie.addGroup(g))
	p.ask("fenced", zombie.commit(g, t, 3))
	zombie.end("fenced", true)
	p.observe("fenced", t, g, x)
	if p.version(kmsg.InitProducerID) >= 3 {
		was := x.producer
		x.init("bump", was)
		x.init("bump again", was)
		p.ask("fenced", initProducer(&x.name, 60_000, zombie.producer))
	}

	// An operator aborts a transaction by hand.
	p.ask("last", x.add(t, 1))
	x.write("last", t, 1)
	abort := func(t topic, by producer) kmsg.Request {
		return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: by.id, ProducerEpoch: by.epoch, CoordinatorEpoch: 1 << 20, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: t.name, Partitions: []int32{1}}},
		}}}
	}
	p.ask("missing topic", abort(p.missing(), x.producer))
	p.ask("old epoch", abort(t, zombie.producer))
	p.ask("by hand", abort(t, x.producer))
	p.ask("aborted by hand", edited(listOffsets(t, 1, -1), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 1 }))
}

// playRandomTransactions interleaves those of two producers, and reads from anywhere.
func playRandomTransactions(p *player) {
	v2 := p.round%2 == 1
	p.useTransactions(v2)
	t := p.create("t", 2)
	producers := []*transactor{p.transactor("x"), p.transactor("y")}
	for i := range 50 {
		name, x, partition := fmt.Sprintf("%d.%d", p.round, i), producers[p.rand.IntN(2)], int32(p.rand.IntN(2))
		switch p.rand.IntN(12) {
		case 0, 1, 2, 3:
			if !v2 {
				p.ask(name, x.add(t, partition))
			}
			x.write(name, t, partition)
		case 4:
			p.ask(name, produce(t, partition, p.batch(1).bytes()))
		case 5, 6, 7:
			x.end(name, p.rand.IntN(2) == 0)
		case 8:
			x.init(name, newProducer)
		default:
			p.ask(name, committed(fetch(t, partition, p.rand.Int64N(int64(i/5+1)))))
		}
	}
}
