package pulsarproto

import (
	"net"

	"sluice/internal/budget"
	"sluice/internal/buffers"
	"sluice/pulsarproto/wire"
)

const (
	// copyBytes is the size under which copying costs less than one more part of a write.
	copyBytes = 2 << 10
	// gatherBytes is the room for copies in one write, and slackBytes what is
	// kept free of it for the next message.
	gatherBytes = 256 << 10
	slackBytes  = 2 * copyBytes
	// writeBytes is the size at which a write is made, so that memory is given back as it goes.
	writeBytes = 1 << 20
	// keptBytes bounds the room for commands that an idle connection keeps.
	keptBytes = 32 << 10
)

// writer gathers a session's mail into few, vectored writes.
type writer struct {
	session *session
	codec   wire.Codec
	message wire.Message

	copied []byte // small things, end to end
	cut    int    // how much of copied is already in parts
	parts  net.Buffers
	size   int         // of parts
	rest   net.Buffers // what a write has left of parts
}

func newWriter(s *session) *writer { return &writer{session: s} }

// writeAll returns nil once the outbox is closed and all in it is written.
func (w *writer) writeAll() error {
	out := w.session.out
	var m mail
	for open := true; open; {
		<-out.filled
		m, open = out.take(m)
		if err := w.write(m); err != nil {
			return err
		}
		clear(m.parcels)
		if m = (mail{commands: m.commands[:0], parcels: m.parcels[:0]}); cap(m.commands) > keptBytes {
			m.commands = nil
		}
	}
	return nil
}

// write sends one lot of mail, and releases its parcels whatever happens.
func (w *writer) write(m mail) error {
	if len(m.parcels) == 0 {
		w.refer(m.commands)
		return w.flush()
	}
	room := buffers.Get(gatherBytes)
	w.copied = room.B[:0]
	out, released, sent := w.session.out, 0, 0
	defer func() {
		out.release(m.parcels[released:])
		room.Release()
		w.copied = nil
	}()
	for i, p := range m.parcels {
		w.add(m.commands[sent:p.after])
		sent = p.after
		// What a closed consumer held has gone back to its subscription.
		for j := 0; j < len(p.deliveries.List) && !p.consumer.closed.Load(); j++ {
			if w.addMessage(p, j); len(w.copied) < gatherBytes-slackBytes && w.size < writeBytes {
				continue
			}
			if err := w.flush(); err != nil {
				return err
			}
			out.release(m.parcels[released:i])
			released = i
		}
	}
	w.add(m.commands[sent:])
	return w.flush()
}

func (w *writer) addMessage(p parcel, i int) {
	c, d := p.consumer, &p.deliveries.List[i]
	w.message = wire.Message{
		ConsumerID: c.id, MessageID: c.place.messageID(d.Offset),
		RedeliveryCount: d.Redeliveries, AckSet: d.Unacked, ConsumerEpoch: -1,
	}
	if c.stamped {
		w.message.ConsumerEpoch = int64(p.deliveries.Epoch)
	}
	if w.session.client.entryMetadata {
		entry := wire.BrokerEntryMetadata{Index: int64(d.Offset) + int64(d.Count) - 1}
		w.copied = w.codec.AppendIndexed(w.copied, &w.message, entry, len(d.Data))
	} else {
		w.copied = w.codec.Append(w.copied, &w.message, len(d.Data))
	}
	w.add(d.Data)
}

func (w *writer) add(p []byte) {
	if len(p) < copyBytes {
		w.copied = append(w.copied, p...)
		return
	}
	w.refer(p)
}

// refer adds p to the write without copying it, after all copied so far.
func (w *writer) refer(p []byte) {
	for _, part := range [...][]byte{w.copied[w.cut:], p} {
		if len(part) > 0 {
			w.parts = append(w.parts, part)
			w.size += len(part)
		}
	}
	w.cut = len(w.copied)
}

func (w *writer) flush() error {
	if w.refer(nil); w.size == 0 {
		return nil
	}
	s, holding := w.session, w.copied != nil
	inTheWay := func() bool { return holding && s.server.messageMemory.Scarce() }
	w.rest = w.parts
	n, err := budget.Write(s.conn, &w.rest, inTheWay, s.server.timeouts.patience, s.server.timeouts.stall)
	s.server.metrics.bytesOut.Add(float64(n))
	clear(w.parts)
	w.copied, w.cut, w.parts, w.size = w.copied[:0], 0, w.parts[:0], 0
	return err
}
