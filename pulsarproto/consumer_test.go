package pulsarproto

import (
	"math"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"sluice/gateway/catalog"
	"sluice/gateway/record/recordtest"
	"sluice/metadata"
	"sluice/pulsarproto/wire"
)

// mixed has a Pulsar batch at 0 to 2, a Pulsar message at 3, a Pulsar batch at 4
// and 5, and Kafka records at 6 and 7.
func mixed(t *testing.T, tune ...func(*Server)) *rig {
	r := newRig(t, metadata.Policies{}, tune...)
	r.Put(r.Pulsar(3, 100), r.Pulsar(0, 200), r.Pulsar(2, 300), r.Kafka(2, 1))
	return r
}

func (p *peer) stats() *wire.ConsumerStatsResponse {
	p.Helper()
	return ask[wire.ConsumerStatsResponse](p, &wire.ConsumerStats{})
}

func TestPermitsCountMessagesAndABatchGoesWhole(t *testing.T) {
	r := mixed(t)
	c := r.connect(javaClient)
	c.write(append(frame(subscriptionOf(shared), nil), frame(&wire.Flow{MessagePermits: 1}, nil)...))
	next[wire.Success](c)
	c.gets(0)
	r.equal("payload", c.payload, r.Pulsar(3, 100).Payload)
	c.put(&wire.Flow{MessagePermits: 3})
	c.gets(3)
	got := c.stats()
	r.equal("permits, unacknowledged, backlog", []uint64{got.AvailablePermits, got.UnackedMessages, got.MsgBacklog}, []uint64{0, 4, 8})
}

func TestAcksOfEachKindLeaveOnlyTheRest(t *testing.T) {
	r := mixed(t)
	c := r.consuming(subscriptionOf(exclusive), 100)
	c.gets(0, 3, 4, 6, 7)
	foreign := r.id(7)
	foreign.LedgerID++
	c.acks(wire.Individual, r.id(0, 0b101), r.id(6), r.id(5), r.id(99), r.id(-1), foreign)
	c.closeConsumer()

	c = r.consuming(subscriptionOf(exclusive), 100)
	got := c.gets(0)
	r.equal("ack set and redeliveries", []any{got.AckSet, got.RedeliveryCount}, []any{[]uint64{0b101}, uint32(1)})
	r.equal("the ack set of a batch with no ack", len(c.gets(3, 4).AckSet), 0)
	c.gets(7)
	c.acks(wire.Cumulative, r.id(4, 0b10))
	c.closeConsumer()

	c = r.consuming(subscriptionOf(exclusive), 100)
	r.equal("ack set", c.gets(4).AckSet, []uint64{0b10})
	c.gets(7)
}

func TestAckReceiptWaitsForTheDisk(t *testing.T) {
	r := mixed(t)
	c := r.consuming(subscriptionOf(shared), 1)
	c.gets(0)
	resume := r.stallDisk()
	c.put(&wire.Ack{MessageID: []wire.MessageID{r.id(0)}, RequestID: wire.Some[uint64](0)})
	c.quiet()
	c.quiet()
	resume()
	r.equal("error", next[wire.AckResponse](c).Error.Set, false)
}

func TestBadAckIsAnsweredWithItsCause(t *testing.T) {
	r := mixed(t)
	c, one := r.consuming(subscriptionOf(shared), 0), []wire.MessageID{r.id(3)}
	for cause, cmd := range map[string]*wire.Ack{
		"no consumer":         {ConsumerID: 1, MessageID: one},
		"no such transaction": {TxnIDMostBits: 1, MessageID: one},
		"not a type":          {AckType: 2, MessageID: one},
		"names one message":   {AckType: wire.Cumulative},
		"Shared":              {AckType: wire.Cumulative, MessageID: one},
	} {
		cmd.RequestID.Set = true
		got := ask[wire.AckResponse](c, cmd)
		r.contains(got.Message, cause)
		r.equal("it has a code", got.Error.Set, true)
	}
	r.equal("backlog", c.stats().MsgBacklog, uint64(8))
}

func TestDiscardedMessageIsCounted(t *testing.T) {
	r := mixed(t)
	c := r.consuming(subscriptionOf(shared), 1)
	c.gets(0)
	c.put(&wire.Ack{MessageID: []wire.MessageID{r.id(0)}, ValidationError: wire.Some[wire.ValidationError](0)})
	r.equal("backlog", c.stats().MsgBacklog, uint64(5))
	r.equal("count", testutil.ToFloat64(r.server.metrics.invalidAcks), 1.0)
}

func TestRedeliveryRaisesTheCountAndCarriesTheEpoch(t *testing.T) {
	r := mixed(t)
	cmd := subscriptionOf(shared)
	cmd.ConsumerEpoch = 4
	c := r.consuming(cmd, 100)
	r.equal("epoch", c.gets(0, 3, 4, 6, 7).ConsumerEpoch, int64(4))
	c.acks(wire.Individual, r.id(0), r.id(6), r.id(7))
	c.put(&wire.Redeliver{MessageIDs: []wire.MessageID{r.id(4), r.id(6)}, ConsumerEpoch: -1})
	r.equal("count", c.gets(4).RedeliveryCount, uint32(1))
	c.put(&wire.Redeliver{ConsumerEpoch: 5})
	got := c.gets(3, 4)
	r.equal("count and epoch", []any{got.RedeliveryCount, got.ConsumerEpoch}, []any{uint32(2), int64(5)})
}

func TestEntryMetadataGoesOnlyToClientsThatAsk(t *testing.T) {
	r := mixed(t)
	c := r.dial()
	ask[wire.Connected](c, &wire.Connect{FeatureFlags: wire.FeatureFlags{SupportsBrokerEntryMetadata: true}})
	ask[wire.Success](c, subscriptionOf(exclusive))
	c.put(&wire.Flow{MessagePermits: 1})
	c.gets(0)
	lastOffset := recordtest.Proto{}.Int(2, 2)
	r.equal("payload", c.payload, append(append([]byte{0x0e, 0x02, 0, 0, 0, 2}, lastOffset...), r.Pulsar(3, 100).Payload...))
}

var earliest, latest = wire.MessageID{LedgerID: -1, EntryID: -1}, wire.MessageID{LedgerID: math.MaxInt64, EntryID: math.MaxInt64}

func TestReaderStartsAtItsEntryOrTheNext(t *testing.T) {
	r := mixed(t)
	inBatch := r.id(4)
	inBatch.BatchIndex = 1
	for _, c := range []struct {
		start wire.MessageID
		want  int64
	}{{earliest, 0}, {r.id(-1), 0}, {r.id(0), 0}, {r.id(1), 3}, {inBatch, 4}, {r.id(7), 7}, {wire.MessageID{LedgerID: 5, EntryID: 3}, 0}} {
		reader := r.consuming(readerAt(c.start), 1)
		reader.gets(c.want)
		reader.closeConsumer()
	}
	for i, start := range []wire.MessageID{latest, r.id(1000)} {
		reader := r.consuming(readerAt(start), 1)
		r.Put(r.Pulsar(0, 400))
		reader.gets(int64(8 + i))
		reader.closeConsumer()
	}
	r.equal("subscriptions that readers left", len(r.Partition().Subscriptions().List()), 0)
}

func TestReaderRollsBackByTime(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	now := time.Now()
	r.Put(r.Pulsar(0, now.Add(-2*time.Hour).UnixMilli()), r.Pulsar(0, now.Add(-time.Minute).UnixMilli()))
	cmd := readerAt(latest)
	cmd.StartMessageRollbackDurationSec = 3600
	r.consuming(cmd, 1).gets(1)
}

func TestSeekClosesTheConsumerFirstAndAReaderKeepsItsNewPlace(t *testing.T) {
	r := mixed(t)
	c := r.consuming(readerAt(latest), 0)
	for want, seek := range map[int64]*wire.Seek{
		0: {MessageID: wire.Some(earliest)}, 6: {MessageID: wire.Some(r.id(5))}, 4: {MessagePublishTime: wire.Some[int64](201)},
	} {
		ask[wire.CloseConsumer](c, seek)
		next[wire.Success](c)
		ask[wire.Success](c, readerAt(latest))
		c.put(&wire.Flow{MessagePermits: 1})
		c.gets(want)
	}
	c.refused(&wire.Seek{}, wire.NotAllowedError, "id or a time")
	c.refused(&wire.Seek{MessageID: wire.Some(wire.MessageID{LedgerID: 5})}, wire.NotAllowedError, "not of this topic")
	c.refused(&wire.Seek{ConsumerID: 1}, wire.ConsumerNotFound, "no consumer")
}

func TestLastMessageIDComesWithTheMarkDeletePosition(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	c := r.consuming(subscriptionOf(exclusive), 0)
	expect := func(last, acknowledged wire.MessageID) {
		t.Helper()
		r.equal("answer", ask[wire.GetLastMessageIDResponse](c, &wire.GetLastMessageID{}),
			&wire.GetLastMessageIDResponse{LastMessageID: last, ConsumerMarkDeletePosition: acknowledged})
	}
	expect(wire.MessageID{LedgerID: -1, EntryID: -1, Partition: -1, BatchIndex: -1}, r.id(-1))
	r.Put(r.Pulsar(2, 1), r.Pulsar(3, 1))
	c.acks(wire.Cumulative, r.id(2, 0b100))
	last := r.id(2)
	last.BatchIndex = 2
	expect(last, r.id(0))
}

func TestSubscribeIsRefusedWithItsCause(t *testing.T) {
	r := mixed(t, func(s *Server) { s.timeouts.probe = patience })
	sticky := func(ranges ...wire.IntRange) func(*wire.Subscribe) {
		return func(s *wire.Subscribe) {
			s.KeySharedMeta = wire.KeySharedMeta{KeySharedMode: wire.Sticky, HashRanges: ranges}
		}
	}
	first := subscriptionOf(keyShared)
	sticky(wire.IntRange{End: 100})(first)
	c := r.consuming(first, 0)
	for cause, bad := range map[string]struct {
		edit func(*wire.Subscribe)
		code wire.Code
	}{
		"needs a name":         {func(s *wire.Subscribe) { s.Subscription = "" }, wire.NotAllowedError},
		"not a type":           {func(s *wire.Subscribe) { s.SubType = 4 }, wire.NotAllowedError},
		"is Key_Shared":        {func(s *wire.Subscribe) { s.SubType = shared }, wire.ConsumerBusy},
		"cannot share a name":  {func(s *wire.Subscribe) { s.Durable = false }, wire.NotAllowedError},
		"another subscription": {func(s *wire.Subscribe) { s.ConsumerID, s.Subscription = 0, "other" }, wire.NotAllowedError},
		"another policy":       {func(*wire.Subscribe) {}, wire.ConsumerBusy},
		"at least one":         {sticky(), wire.ConsumerAssignError},
		"not a range":          {sticky(wire.IntRange{Start: 200, End: 1 << 16}), wire.ConsumerAssignError},
		"overlaps":             {sticky(wire.IntRange{Start: 100, End: 200}), wire.ConsumerAssignError},
	} {
		cmd := subscriptionOf(keyShared)
		cmd.ConsumerID = 1
		bad.edit(cmd)
		c.refused(cmd, bad.code, cause)
	}
	ask[wire.Success](c, first) // as after a client's timeout
}

func TestExclusiveSubscriptionIsKeptByALiveConsumer(t *testing.T) {
	r := mixed(t, func(s *Server) { s.timeouts.probe = patience })
	holder, other := r.consuming(subscriptionOf(exclusive), 0), r.connect(javaClient)
	other.put(subscriptionOf(exclusive))
	holder.answersPing()
	r.equal("code", next[wire.Error](other).Error, wire.ConsumerBusy)
}

func TestFailoverConsumersAreToldWhichIsActive(t *testing.T) {
	r := mixed(t)
	first := r.consuming(subscriptionOf(failover), 0)
	r.equal("the first is active", next[wire.ActiveConsumerChange](first).IsActive, true)
	first.put(&wire.Flow{MessagePermits: 1})
	first.gets(0)
	second := r.consuming(subscriptionOf(failover), 1)
	r.equal("the second is active", next[wire.ActiveConsumerChange](second).IsActive, false)
	r.OK(first.conn.Close())
	r.equal("the second is active", next[wire.ActiveConsumerChange](second).IsActive, true)
	second.gets(0)
}

func TestUnsubscribeNeedsForceWhileOthersConsume(t *testing.T) {
	r := mixed(t)
	leaver, other := r.consuming(subscriptionOf(shared), 0), r.consuming(subscriptionOf(shared), 0)
	leaver.refused(&wire.Unsubscribe{}, wire.ConsumerBusy, "has a consumer")
	ask[wire.Success](leaver, &wire.Unsubscribe{Force: true})
	next[wire.CloseConsumer](other)
	leaver.quiet()
	r.equal("subscriptions", len(r.Partition().Subscriptions().List()), 0)
}

func TestDeletedTopicClosesItsClients(t *testing.T) {
	r := mixed(t)
	p, c := r.producing(javaClient), r.consuming(subscriptionOf(shared), 0)
	_, err := r.Gateway.Catalog().Delete(t.Context(), r.Name)
	r.OK(err)
	next[wire.CloseProducer](p)
	next[wire.CloseConsumer](c)
}

func TestNonPersistentTopicReachesOnlyThoseWhoListen(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	p, cmd := r.connect(javaClient), subscriptionOf(shared)
	cmd.Topic = "non-persistent://public/default/orders"
	ask[wire.ProducerSuccess](p, &wire.Producer{Topic: cmd.Topic})
	p.send(0, message(0).Bytes())
	p.receipt(0, 0)
	c := r.consuming(cmd, 5)
	p.send(1, message(1).Bytes())
	next[wire.Message](c)
	r.equal("payload", c.payload, message(1).Bytes())
	r.expectEnd(0) // of the persistent topic with the same name
}

func TestTTLSparesReaders(t *testing.T) {
	r := mixed(t)
	r.Update(func(t *catalog.Topic) { t.Overrides.MessageTTLMs = new(int64(1)) })
	c := r.consuming(subscriptionOf(exclusive), 0)
	r.Eventually("the backlog expires", func() bool { return c.stats().MsgBacklog == 0 })
	r.consuming(readerAt(earliest), 1).gets(0)
}
