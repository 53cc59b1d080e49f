package pulsarproto

import (
	"sluice/gateway/subscription"
	"sluice/internal/id"
	"sluice/pulsarproto/wire"
)

const (
	// maxReceipts bounds the acks of one connection that wait to be durable.
	maxReceipts = 1 << 16
	// keptAcks bounds the room for acks that a connection keeps.
	keptAcks = 4096
)

// ack serves Ack. With a request id, it is answered once it is durable.
func (s *session) ack(cmd *wire.Ack) {
	if !cmd.RequestID.Set {
		_ = s.acknowledge(cmd, nil) // nobody to tell: the messages will come again
		return
	}
	resp := &wire.AckResponse{ConsumerID: cmd.ConsumerID, RequestID: cmd.RequestID.Value}
	saved := func(err error) {
		if s.receipts.Add(-1); err != nil {
			resp.Error.Set = true
			resp.Error.Value, resp.Message = s.explain(wire.TypeAck, err)
		}
		s.out.put(resp)
	}
	if s.receipts.Add(1) > maxReceipts {
		saved(refuse(wire.TooManyRequests, "this connection already has %d acks waiting for storage", maxReceipts))
	} else if err := s.acknowledge(cmd, saved); err != nil {
		saved(err)
	}
}

func (s *session) acknowledge(cmd *wire.Ack, saved func(error)) error {
	c, core := s.subscribed(cmd.ConsumerID)
	cumulative := cmd.AckType == wire.Cumulative
	switch {
	case c == nil:
		return errNoConsumer
	case !cumulative && cmd.AckType != wire.Individual:
		return refuse(wire.NotAllowedError, "%d is not a type of ack", cmd.AckType)
	case cumulative && len(cmd.MessageID) != 1:
		return refuse(wire.NotAllowedError, "a cumulative ack names one message, not %d", len(cmd.MessageID))
	case cmd.ValidationError.Set:
		c.complain(cmd)
	}
	acks := s.acks[:0]
	for i := range cmd.MessageID {
		// The batch index is not looked at: with no ack set, an id is of its whole entry.
		if m := &cmd.MessageID[i]; c.place.holds(m) {
			ack := subscription.Ack{Offset: id.Offset(m.EntryID)}
			if len(m.AckSet) > 0 {
				ack.Unacked = m.AckSet
			}
			acks = append(acks, ack)
		}
	}
	if cap(acks) <= keptAcks {
		s.acks = acks
	}
	if of := txnOf(cmd.TxnIDLeastBits, cmd.TxnIDMostBits); of != (id.Txn{}) {
		if len(acks) == 0 || len(acks) < len(cmd.MessageID) {
			return refuse(wire.NotAllowedError, "an ack in a transaction must name messages of this topic, whose ledger id is %d", c.place.ledger)
		}
		// Go's ack set has all that the application has acknowledged of the batch so far.
		return c.stage(core, subscription.TxnAcks{Txn: of, Acks: acks, Cumulative: cumulative, Repeats: s.client.isGo()}, saved)
	}
	return core.Ack(acks, cumulative && len(acks) > 0, saved)
}

// complain reports a message that a client has discarded as unreadable. Each is
// counted, and a consumer's first is logged.
func (c *consumer) complain(cmd *wire.Ack) {
	s := c.session
	if s.server.metrics.invalidAcks.Inc(); c.complained || len(cmd.MessageID) == 0 {
		return
	}
	c.complained = true
	s.server.logger.Warn("a Pulsar client discarded a message that it could not read",
		"topic", c.topic, "subscription", c.subscription, "offset", cmd.MessageID[0].EntryID,
		"error", cmd.ValidationError.Value.String(), "client", s.remote())
}

// redeliver serves Redeliver.
func (s *session) redeliver(cmd *wire.Redeliver) {
	c, core := s.subscribed(cmd.ConsumerID)
	if c == nil {
		return
	}
	if len(cmd.MessageIDs) == 0 {
		c.epoch = max(c.epoch, uint64(max(cmd.ConsumerEpoch, 0)))
		core.RedeliverAll(c.epoch)
		return
	}
	var offsets []id.Offset
	for i := range cmd.MessageIDs {
		if m := &cmd.MessageIDs[i]; c.place.holds(m) {
			offsets = append(offsets, id.Offset(m.EntryID))
		}
	}
	if len(offsets) > 0 {
		core.Redeliver(offsets)
	}
}
