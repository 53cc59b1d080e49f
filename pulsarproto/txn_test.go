package pulsarproto

import (
	"fmt"
	"testing"

	"sluice/gateway/catalog"
	"sluice/gateway/txn"
	"sluice/metadata"
	"sluice/pulsarproto/wire"
)

const coordinators = "persistent://pulsar/system/transaction_coordinator_assign"

// transaction is one that a test drives, over a connection of its own.
type transaction struct {
	*peer
	head wire.TxnHead
}

func (r *rig) begin(milliseconds uint64) transaction {
	r.Helper()
	p := r.connect(javaClient)
	got := ask[wire.TxnResponse](p, &wire.NewTxn{TcID: 3, TxnTTLSeconds: milliseconds})
	r.equal(got.Message, []any{got.Error.Set, got.TxnIDMostBits}, []any{false, int64(3)})
	return transaction{p, wire.TxnHead{TxnIDMostBits: 3, TxnIDLeastBits: got.TxnIDLeastBits}}
}

func (r *rig) open() transaction { return r.begin(600_000) }

func (x transaction) end(action int32) wire.Optional[wire.Code] {
	x.Helper()
	return ask[wire.TxnResponse](x.peer, &wire.EndTxn{TxnHead: x.head, TxnAction: wire.Some(action)}).Error
}

func (x transaction) ends(action int32) {
	x.Helper()
	x.equal("the end's error", x.end(action), wire.Optional[wire.Code]{})
}

func (x transaction) sendOn(p *peer, sequence uint64, payload []byte) {
	x.Helper()
	p.write(frame(&wire.Send{SequenceID: sequence, TxnIDMostBits: x.head.TxnIDMostBits, TxnIDLeastBits: x.head.TxnIDLeastBits}, payload))
}

func (x transaction) ack(kind int32, ids ...wire.MessageID) *wire.Ack {
	return &wire.Ack{
		AckType: kind, MessageID: ids, RequestID: wire.Some[uint64](7), TxnIDMostBits: x.head.TxnIDMostBits, TxnIDLeastBits: x.head.TxnIDLeastBits,
	}
}

func (x transaction) acksOn(c *peer, kind int32, ids ...wire.MessageID) {
	x.Helper()
	x.equal("answer to an ack", ask[wire.AckResponse](c, x.ack(kind, ids...)), &wire.AckResponse{RequestID: 7})
}

func (x transaction) refusedOn(c *peer, code wire.Code, cause string, kind int32, ids ...wire.MessageID) {
	x.Helper()
	got := ask[wire.AckResponse](c, x.ack(kind, ids...))
	x.equal(got.Message, got.Error, wire.Some(code))
	x.contains(got.Message, cause)
}

func (r *rig) unload() {
	r.Helper()
	r.OK(r.Gateway.Unload(r.Context(), r.Partition()))
}

func TestCoordinatorsAreFoundByATopicThatHoldsNothing(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	p, last := r.connect(goClient), fmt.Sprint(coordinators, "-partition-", txn.Lanes-1)
	r.equal("lanes", ask[wire.PartitionedMetadataResponse](p, &wire.PartitionedMetadata{Topic: coordinators}).Partitions, uint32(txn.Lanes))
	r.equal("owner", ask[wire.LookupResponse](p, &wire.Lookup{Topic: last}).BrokerServiceURL, "pulsar://"+r.addr)
	r.equal("a lane too far", ask[wire.LookupResponse](p, &wire.Lookup{Topic: fmt.Sprint(coordinators, "-partition-", txn.Lanes)}).Error.Set, true)
	r.equal("connect", ask[wire.CoordinatorConnectResponse](p, &wire.CoordinatorConnect{TcID: txn.Lanes - 1}).Error.Set, false)
	r.contains(ask[wire.CoordinatorConnectResponse](p, &wire.CoordinatorConnect{TcID: txn.Lanes}).Message, "no number 16")
	p.refused(&wire.Producer{Topic: last}, wire.NotAllowedError, "has no messages")
	_, err := r.Gateway.Catalog().Make(t.Context(), catalog.Spec{Name: txn.LaneTopic()})
	r.Is(err, catalog.ErrInvalidName)
}

func TestCoordinatorRefusesWithTheCause(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	open, committed, late := r.open(), r.open(), r.begin(1)
	committed.ends(wire.Commit)
	committed.ends(wire.Commit)
	r.Eventually("it has timed out", func() bool {
		return ask[wire.TxnResponse](late.peer, &wire.AddPartitionToTxn{TxnHead: late.head}).Error.Set
	})
	const fleeting = "non-persistent://public/default/fleeting"
	ask[wire.ProducerSuccess](open.peer, &wire.Producer{Topic: fleeting})
	open.sendOn(open.peer, 0, message(0).Bytes())
	r.contains(next[wire.SendError](open.peer).Message, "non-persistent")
	for cause, c := range map[string]struct {
		cmd  wire.Command
		code wire.Code
	}{
		"must be from 1ms":     {&wire.NewTxn{TxnTTLSeconds: 1<<64 - 1}, wire.NotAllowedError},
		"no number 99":         {&wire.NewTxn{TxnTTLSeconds: 1, TcID: 99}, wire.NotAllowedError},
		"no such transaction":  {&wire.AddPartitionToTxn{Partitions: []string{orders}}, wire.TransactionNotFound},
		"non-persistent":       {&wire.AddPartitionToTxn{TxnHead: open.head, Partitions: []string{fleeting}}, wire.NotAllowedError},
		"absent":               {&wire.AddSubscriptionToTxn{TxnHead: open.head, Subscription: []wire.Subscription{{Topic: "absent"}}}, wire.TopicNotFound},
		"ended with commit":    {&wire.EndTxn{TxnHead: committed.head, TxnAction: wire.Some[int32](wire.Abort)}, wire.InvalidTxnStatus},
		"ended with abort":     {&wire.EndTxn{TxnHead: late.head, TxnAction: wire.Some[int32](wire.Commit)}, wire.InvalidTxnStatus},
		"neither to commit":    {&wire.EndTxn{TxnHead: open.head}, wire.NotAllowedError},
		"only the coordinator": {&wire.EndTxnOn{Kind: wire.TypeEndTxnOnPartition, TxnHead: open.head}, wire.NotAllowedError},
	} {
		got := ask[wire.TxnResponse](open.peer, c.cmd)
		r.equal(got.Message, []any{got.Kind, got.Error}, []any{c.cmd.Type(), wire.Some(c.code)})
		r.contains(got.Message, cause)
	}
}

func TestSendsKeepTheirOrderWhileTransactionsAreJoined(t *testing.T) {
	r := newRig(t, deduplicating)
	kept, dropped, over := r.open(), r.open(), r.open()
	over.ends(wire.Abort)
	p, c := r.producing(javaClient), r.consuming(subscriptionOf(exclusive), 100)
	resume := r.stallDisk()
	kept.sendOn(p, 0, batch(0, 2).Bytes())
	p.send(1, message(1).Bytes())
	dropped.sendOn(p, 2, message(2).Bytes())
	over.sendOn(p, 3, message(3).Bytes())
	kept.sendOn(p, 4, message(4).Bytes())
	kept.sendOn(p, 4, message(4).Bytes())
	p.quiet() // the pong waits for no coordinator
	resume()
	p.receipt(0, 0)
	p.receipt(1, 2)
	p.receipt(2, 3)
	r.equal("a send after the end", next[wire.SendError](p).Error, wire.NotAllowedError)
	p.receipt(4, 4)
	p.receipt(4, -1)
	r.equal("the last message", ask[wire.GetLastMessageIDResponse](c, &wire.GetLastMessageID{}).LastMessageID.EntryID, int64(-1))
	dropped.ends(wire.Abort)
	kept.ends(wire.Commit)
	c.gets(0, 2, 4)
	c.acks(wire.Cumulative, r.id(4))
	r.equal("backlog", c.stats().MsgBacklog, uint64(0))
}

func TestNothingIsStoredBehindASendThatCouldNotJoin(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	over := r.open()
	over.ends(wire.Abort)
	p := r.producing(goClient) // which sends everything again
	over.sendOn(p, 0, message(0).Bytes())
	p.send(1, message(1).Bytes())
	next[wire.CloseProducer](p)
	r.expectEnd(0)
}

func singles(t *testing.T, n int) *rig {
	r := newRig(t, metadata.Policies{})
	for range n {
		r.Put(r.Pulsar(0, 1))
	}
	return r
}

func TestStagedAcksAreWithheldUntilTheOutcome(t *testing.T) {
	r := singles(t, 4)
	c, kept, dropped := r.consuming(subscriptionOf(shared), 100), r.open(), r.open()
	c.gets(0, 1, 2, 3)
	kept.acksOn(c, wire.Individual, r.id(0))
	dropped.acksOn(c, wire.Individual, r.id(1))
	c.acks(wire.Individual, r.id(2))
	dropped.refusedOn(c, wire.TransactionConflict, "another open transaction", wire.Individual, r.id(3), r.id(0))
	dropped.refusedOn(c, wire.TransactionConflict, "already acknowledged", wire.Individual, r.id(1))
	dropped.refusedOn(c, wire.TransactionConflict, "already acknowledged", wire.Individual, r.id(2))
	dropped.refusedOn(c, wire.NotAllowedError, "no message", wire.Individual, r.id(4))
	dropped.refusedOn(c, wire.NotAllowedError, "of this topic", wire.Individual, wire.MessageID{LedgerID: 1})
	r.equal("unacknowledged", c.stats().UnackedMessages, uint64(1))
	c.put(&wire.Redeliver{})
	c.gets(3)

	r.unload()
	c = r.consuming(subscriptionOf(shared), 100)
	c.gets(3)
	dropped.refusedOn(c, wire.TransactionConflict, "another open transaction", wire.Individual, r.id(0))
	kept.ends(wire.Commit)
	dropped.ends(wire.Abort)
	r.equal("redeliveries", c.gets(1).RedeliveryCount, uint32(1))
	dropped.refusedOn(c, wire.InvalidTxnStatus, "ended with abort", wire.Individual, r.id(1))
	r.unload()
	r.consuming(subscriptionOf(shared), 100).gets(1, 3)
}

func TestTransactionsShareABatch(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	r.Put(r.Pulsar(3, 1), r.Pulsar(0, 1))
	// With no permits, the extent of the batch has to be read.
	c, kept, dropped := r.consuming(subscriptionOf(keyShared), 0), r.open(), r.open()
	kept.acksOn(c, wire.Individual, r.id(0, 0b110))
	dropped.acksOn(c, wire.Individual, r.id(0, 0b101))
	kept.refusedOn(c, wire.TransactionConflict, "already acknowledged", wire.Individual, r.id(0, 0b010))
	kept.refusedOn(c, wire.TransactionConflict, "another open transaction", wire.Individual, r.id(0))
	c.put(&wire.Flow{MessagePermits: 100})
	c.gets(3)
	kept.ends(wire.Commit)
	c.quiet()
	dropped.ends(wire.Abort)
	r.equal("what is left", c.gets(0).AckSet, []uint64{0b110})

	// Part of it is given back while the consumer holds the rest.
	again := r.open()
	again.acksOn(c, wire.Individual, r.id(0, 0b101))
	again.ends(wire.Abort)
	r.equal("what is left", c.gets(0).AckSet, []uint64{0b110})
	c.acks(wire.Individual, r.id(0), r.id(3))
	stats := c.stats()
	r.equal("unacknowledged and backlog", []uint64{stats.UnackedMessages, stats.MsgBacklog}, []uint64{0, 0})
}

func TestCumulativeAckInATransaction(t *testing.T) {
	r := singles(t, 4)
	c, dropped, kept := r.consuming(subscriptionOf(exclusive), 100), r.open(), r.open()
	c.gets(0, 1, 2, 3)
	dropped.acksOn(c, wire.Cumulative, r.id(0))
	dropped.acksOn(c, wire.Cumulative, r.id(1))
	dropped.refusedOn(c, wire.TransactionConflict, "already acknowledged", wire.Cumulative, r.id(1))
	kept.refusedOn(c, wire.TransactionConflict, "another open transaction", wire.Cumulative, r.id(2))
	dropped.ends(wire.Abort)
	c.gets(0, 1)
	kept.acksOn(c, wire.Cumulative, r.id(2))
	r.unload()
	kept.ends(wire.Commit)
	r.unload()
	r.consuming(subscriptionOf(exclusive), 100).gets(3)
}

func TestStagedAcksOutliveASeekAndGoWithTheirSubscription(t *testing.T) {
	r := singles(t, 3)
	c, first, second := r.consuming(subscriptionOf(exclusive), 0), r.open(), r.open()
	first.acksOn(c, wire.Individual, r.id(0))
	second.acksOn(c, wire.Individual, r.id(1))
	ask[wire.CloseConsumer](c, &wire.Seek{MessageID: wire.Some(r.id(0))})
	next[wire.Success](c)
	r.unload()
	c = r.consuming(subscriptionOf(exclusive), 100)
	c.gets(2)
	first.ends(wire.Commit)
	r.equal("backlog", c.stats().MsgBacklog, uint64(2))

	ask[wire.Success](c, &wire.Unsubscribe{})
	r.Create("sub")
	r.unload()
	second.ends(wire.Commit)
	c = r.consuming(subscriptionOf(exclusive), 100)
	c.gets(0, 1, 2)

	third := r.open()
	reader := r.consuming(readerAt(r.id(0)), 0)
	third.refusedOn(reader, wire.NotAllowedError, "durable", wire.Individual, r.id(0))
	third.acksOn(c, wire.Individual, r.id(0))
	_, err := r.Gateway.Catalog().Delete(t.Context(), r.Name)
	r.OK(err)
	third.ends(wire.Commit)
}

func TestStagedAckIsAnsweredOnlyOnceItIsDurable(t *testing.T) {
	r := singles(t, 2)
	c, x := r.consuming(subscriptionOf(shared), 0), r.open()
	for entry := range int64(2) { // the first waits for the coordinator, and the second for its own write
		resume := r.stallDisk()
		c.put(x.ack(wire.Individual, r.id(entry)))
		c.quiet()
		c.stats()
		resume()
		r.equal("error", next[wire.AckResponse](c).Error.Set, false)
	}
}
