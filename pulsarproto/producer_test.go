package pulsarproto

import (
	"strings"
	"testing"
	"time"

	"sluice/gateway/catalog"
	"sluice/gateway/record/recordtest"
	"sluice/metadata"
	"sluice/pulsarproto/wire"
)

const exclusiveAccess, waitingAccess, fencingAccess = 1, 2, 3

var deduplicating = metadata.Policies{Deduplicate: new(true)}

func TestReceiptsComeInOrderWithDuplicatesInTheirTurn(t *testing.T) {
	r := newRig(t, deduplicating)
	p, create := r.connect(javaClient), &wire.Producer{Topic: orders, ProducerName: "test"}
	r.equal("last sequence id", ask[wire.ProducerSuccess](p, create).LastSequenceID, int64(-1))
	p.send(0, message(0).Bytes())
	p.receipt(0, 0)

	resume := r.stallDisk()
	p.write(frame(&wire.Send{SequenceID: 5, HighestSequenceID: 7}, batch(5, 3).With(recordtest.Proto{}.Int(24, 7)).Bytes()))
	p.send(0, message(0).Bytes())
	p.send(7, message(7).Bytes())
	p.send(8, message(8).Bytes())
	p.put(&wire.CloseProducer{})
	p.quiet()
	resume()
	r.equal("receipt", next[wire.SendReceipt](p), &wire.SendReceipt{SequenceID: 5, HighestSequenceID: 7, MessageID: r.id(1)})
	r.equal("a duplicate's id", next[wire.SendReceipt](p).MessageID, wire.MessageID{LedgerID: -1, EntryID: -1, Partition: -1, BatchIndex: -1})
	p.receipt(7, -1)
	p.receipt(8, 4)
	next[wire.Success](p)

	r.OK(r.Gateway.Unload(t.Context(), r.Partition()))
	r.equal("last sequence id", ask[wire.ProducerSuccess](p, create).LastSequenceID, int64(8))
}

func spoiled(payload []byte) []byte {
	payload[len(payload)-1] ^= 1
	return payload
}

func TestBadSendIsRefusedWithItsCauseAndTheNextIsStored(t *testing.T) {
	r := newRig(t, metadata.Policies{MaxMessageBytes: new(int64(100_000))})
	p, stored := r.producing(javaClient), int64(0)
	with := func(fields recordtest.Proto) []byte { return batch(0, 2).With(fields).Bytes() }
	for cause, c := range map[string]struct {
		cmd     wire.Send
		payload []byte
		code    wire.Code
	}{
		"checksum":                  {payload: spoiled(message(0).Bytes()), code: wire.ChecksumError},
		"of the 3 that it counts":   {payload: with(recordtest.Proto{}.Int(11, 3))},
		"follow the 1 messages":     {payload: with(recordtest.Proto{}.Int(11, 1))},
		"command counts 5 messages": {cmd: wire.Send{NumMessages: wire.Some[int32](5)}, payload: with(nil)},
		"the topic allows 100000":   {payload: recordtest.NewPulsar("test", 0, 1, make([]byte, 100_001)).Bytes()},
		"no such transaction":       {cmd: wire.Send{TxnIDLeastBits: 1}, payload: with(nil)},
		"different transactions":    {payload: with(recordtest.Proto{}.Int(22, 1))},
		"marker":                    {cmd: wire.Send{Marker: true}, payload: with(nil)},
		"corrupt":                   {},
	} {
		if c.code == 0 {
			c.code = wire.NotAllowedError
		}
		c.cmd.SequenceID = 40
		p.write(frame(&c.cmd, c.payload))
		p.send(41, message(41).Bytes())
		got := next[wire.SendError](p)
		r.equal(got.Message, []any{got.SequenceID, got.Error}, []any{uint64(40), c.code})
		r.contains(got.Message, cause)
		p.receipt(41, stored)
		stored++
	}
}

func TestNothingIsStoredBehindABadChecksumUnderDeduplication(t *testing.T) {
	r := newRig(t, deduplicating)
	p := r.producing(javaClient)
	p.write(append(frame(&wire.Send{}, spoiled(message(0).Bytes())), frame(&wire.Send{SequenceID: 1}, message(1).Bytes())...))
	r.equal("code", next[wire.SendError](p).Error, wire.ChecksumError)
	next[wire.CloseProducer](p)
	p.send(2, message(2).Bytes())
	p.quiet()
	r.expectEnd(0)
}

func TestRefusalTakesTheFormThatEachClientActsOn(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	miscounted := frame(&wire.Send{SequenceID: 1, HighestSequenceID: 2, NumMessages: wire.Some[int32](9)}, batch(1, 2).Bytes())
	java, cpp, golang := r.producing(javaClient), r.producing(cppClient), r.producing(goClient)
	for _, p := range []*peer{java, cpp, golang} {
		p.write(miscounted)
	}
	r.equal("the id by which Java knows a batch", next[wire.SendError](java).SequenceID, uint64(2))
	r.equal("the only code on which C++ drops a message", next[wire.SendError](cpp).Error, wire.ChecksumError)
	next[wire.CloseProducer](golang)
	r.equal("what Go logs", next[wire.SendError](golang).Error, wire.NotAllowedError)
}

func TestMessageWithoutAChecksumIsGivenOne(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	p, sealed := r.producing(javaClient), recordtest.NewPulsar("test", 0, 1, make([]byte, 100_000)).Bytes()
	p.send(0, sealed[6:])
	p.receipt(0, 0)
	c := r.consuming(subscriptionOf(exclusive), 1)
	c.gets(0)
	r.equal("payload", c.payload, sealed)
}

func TestSendThatMayBeStoredIsNeverRefused(t *testing.T) {
	r := newRig(t, deduplicating, func(s *Server) { s.timeouts.confirm = 50 * time.Millisecond })
	p := r.producing(javaClient)
	resume := r.stallDisk()
	p.send(0, message(0).Bytes())
	next[wire.CloseProducer](p)
	p.send(1, message(1).Bytes())
	p.quiet()
	resume()
	r.expectEnd(1)
	p.quiet()
}

func TestProducerIsClosedWhenSendsHaveNoMemoryLeft(t *testing.T) {
	r := newRig(t, metadata.Policies{}, func(s *Server) { s.timeouts.patience = 500 * time.Millisecond })
	p, large := r.producing(javaClient), recordtest.NewPulsar("test", 0, 1, make([]byte, 1<<20)).Bytes()
	resume := r.stallDisk()
	const sent = 12 // the rig has 8 MiB for sends
	for i := range uint64(sent) {
		p.send(i, large)
	}
	p.quiet()
	resume()
	for i := uint64(0); ; i++ {
		cmd, err := p.read()
		r.OK(err)
		if receipt, ok := cmd.(*wire.SendReceipt); ok && i < sent-1 {
			r.equal("sequence id", receipt.SequenceID, i)
			continue
		}
		r.equal("what ends the receipts", cmd.Type(), wire.TypeCloseProducer)
		return
	}
}

// answersPing has a client prove that it is alive.
func (p *peer) answersPing() {
	p.Helper()
	next[wire.Ping](p)
	p.put(&wire.Pong{})
}

func TestProducerNameIsKeptByALiveHolderUntilItReconnects(t *testing.T) {
	r := newRig(t, metadata.Policies{}, func(s *Server) { s.timeouts.probe = patience })
	holder, other := r.producing(javaClient), r.connect(javaClient)
	create := &wire.Producer{Topic: orders, ProducerName: javaClient}
	other.put(create)
	holder.answersPing()
	r.equal("code", next[wire.Error](other).Error, wire.ProducerBusy)

	create.Epoch = 1
	ask[wire.ProducerSuccess](other, create)
	next[wire.CloseProducer](holder)
	r.equal("a repeated request", ask[wire.ProducerSuccess](other, create).ProducerName, javaClient)
}

func TestSilentHolderLosesItsNameAndItsSubscription(t *testing.T) {
	r := newRig(t, metadata.Policies{}, func(s *Server) { s.timeouts.probe = 50 * time.Millisecond })
	producer, consumer := r.producing(javaClient), r.consuming(subscriptionOf(exclusive), 0)
	consumer.quiet()
	r.producing(javaClient)
	r.consuming(subscriptionOf(exclusive), 0)
	producer.hungUp()
	consumer.hungUp()
}

func TestAccessModes(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	create := func(mode int32) *wire.Producer {
		return &wire.Producer{Topic: orders, RequestID: 5, ProducerAccessMode: mode}
	}
	first, second, third := r.connect(javaClient), r.connect(javaClient), r.connect(javaClient)
	r.equal("epoch", ask[wire.ProducerSuccess](first, create(exclusiveAccess)).TopicEpoch, wire.Some[uint64](0))
	second.refused(create(0), wire.ProducerBusy, "exclusive access")
	second.refused(create(exclusiveAccess), wire.ProducerFenced, "exclusive access")
	second.refused(create(4), wire.NotAllowedError, "access mode")

	r.equal("ready", ask[wire.ProducerSuccess](second, create(waitingAccess)).ProducerReady, false)
	ask[wire.Success](first, &wire.CloseProducer{})
	turn := next[wire.ProducerSuccess](second)
	r.equal("the second answer", []any{turn.RequestID, turn.ProducerReady, turn.TopicEpoch.Value}, []any{uint64(5), true, uint64(1)})

	ask[wire.ProducerSuccess](first, create(waitingAccess))
	ask[wire.ProducerSuccess](third, create(fencingAccess))
	r.equal("what one that waited is told", next[wire.Error](first).Error, wire.ProducerFenced)
	next[wire.CloseProducer](second)
	ask[wire.Success](third, &wire.CloseProducer{})
	again := create(waitingAccess)
	again.TopicEpoch = turn.TopicEpoch
	second.refused(again, wire.ProducerFenced, "from 1 to 2")
}

func TestInitialSubscriptionHoldsWhatAProducerSends(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	p := r.connect(javaClient)
	ask[wire.ProducerSuccess](p, &wire.Producer{Topic: orders, InitialSubscriptionName: "sub"})
	p.send(0, message(0).Bytes())
	p.receipt(0, 0)
	late := subscriptionOf(shared)
	late.InitialPosition = wire.Latest
	r.consuming(late, 1).gets(0)
}

func TestTerminatedTopicRefusesProducersAndEndsForConsumers(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	r.Put(r.Pulsar(0, 1))
	p, c := r.producing(javaClient), r.consuming(subscriptionOf(shared), 5)
	c.gets(0)
	r.Update(func(t *catalog.Topic) { t.Mode = metadata.WriteTerminated })
	next[wire.CloseProducer](p)
	p.refused(&wire.Producer{Topic: orders}, wire.TopicTerminatedError, "terminated")
	c.quiet()
	c.put(&wire.Ack{MessageID: []wire.MessageID{r.id(0)}})
	next[wire.ReachedEndOfTopic](c)
}

func TestNamesAndPropertiesAreBounded(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	p, subscribe := r.connect(javaClient), subscriptionOf(shared)
	p.refused(&wire.Producer{Topic: orders, ProducerName: strings.Repeat("n", maxNameBytes+1)}, wire.NotAllowedError, "the limit is 512")
	subscribe.Metadata = []wire.KeyValue{{Key: "k", Value: strings.Repeat("v", maxPropertyBytes)}}
	p.refused(subscribe, wire.NotAllowedError, "the limit is 65536")
}

func TestSendsKeepTheirOrderWhenNoBookieTakesWritesForAWhile(t *testing.T) {
	r := newRig(t, metadata.Policies{Deduplicate: new(true), HotClass: new("hdd")}) // a class that no bookie has
	p := r.producing(javaClient)
	p.send(0, message(0).Bytes())
	next[wire.CloseProducer](p)
	r.Update(func(t *catalog.Topic) { t.Overrides.HotClass = nil })
	p.send(1, message(1).Bytes()) // which was on its way
	r.equal("last sequence id", ask[wire.ProducerSuccess](p, &wire.Producer{Topic: orders, ProducerName: "test"}).LastSequenceID, int64(-1))
	for i := range int64(2) {
		p.send(uint64(i), message(i).Bytes())
		p.receipt(uint64(i), i)
	}
}
