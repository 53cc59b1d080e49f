package convert

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"sluice/gateway/record"
	"sluice/internal/buffers"
	"sluice/internal/id"
)

const (
	// defaultPulsarLimit is the largest message that a client expects unless told otherwise.
	defaultPulsarLimit = 5 << 20

	// Where the fields before each converted message begin.
	deltaAt   = 0
	hashAt    = 4
	sizeAt    = 6
	messageAt = 10

	// pulsarGrowth is about how much larger a record is as a message of its own.
	pulsarGrowth = messageAt + 48
)

// PulsarView is a log as Pulsar's consumers see it.
type PulsarView struct {
	converter *Converter
	limit     int
}

// Pulsar returns the view for clients that take messages of up to 5 MiB.
func (c *Converter) Pulsar() PulsarView { return PulsarView{converter: c, limit: defaultPulsarLimit} }

// Limit returns the view for clients that were told of another largest message.
// They would drop the connection at a larger record, so that becomes a placeholder.
func (v PulsarView) Limit(maxMessageBytes int) PulsarView {
	if maxMessageBytes > 0 {
		v.limit = maxMessageBytes
	}
	return v
}

// Split appends a batch's messages to dst. A Pulsar batch is one message, which
// shares its payload. Each record of any other is a message in the returned
// buffer, which the caller must release. read is when the log gave the batch.
func (v PulsarView) Split(log id.Log, b record.Batch, read time.Time, dst []record.Message) ([]record.Message, *buffers.Buffer, error) {
	if b.Format == record.Pulsar {
		return append(dst, native(&b)), nil, nil
	}
	// Whoever else is converting this batch only computes, so the wait is short.
	k := key{log: log, base: b.Base, held: record.Held(b), pulsarLimit: v.limit}
	out, err := v.converter.cached(context.Background(), k, read, func(t *translator) (*buffers.Buffer, error) {
		return v.convert(b, t)
	})
	if err != nil {
		return dst, nil, err
	}
	dst = slices.Grow(dst, int(record.Held(b)))
	for rest := out.B; len(rest) > 0; {
		end := messageAt + int(binary.BigEndian.Uint32(rest[sizeAt:]))
		dst = append(dst, record.Message{
			Offset: b.Base + id.Offset(binary.BigEndian.Uint32(rest[deltaAt:])),
			Count:  1,
			Hash:   binary.BigEndian.Uint16(rest[hashAt:]),
			Data:   rest[messageAt:end:end],
		})
		rest = rest[end:]
	}
	return dst, out, nil
}

func native(b *record.Batch) record.Message {
	message := record.Message{Offset: b.Base, Count: b.Count, Data: b.Payload}
	// It was checked when it was written. If it fails now, it is the client's to judge.
	var m record.PulsarMessage
	if m.Open(b.Payload) == nil {
		message.Hash, message.Chunks, message.LastChunk = m.Hash(), m.ChunkGroup(), m.Chunked() && !m.EarlyChunk()
	}
	return message
}

func (v PulsarView) convert(b record.Batch, t *translator) (*buffers.Buffer, error) {
	r, err := record.Read(b)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	const lastReservation = 512 // the bound on the last message is above its size
	out := buffers.Get(r.Bytes() + int(record.Held(b))*pulsarGrowth + lastReservation)
	out.B = out.B[:0]
	if b.Format != record.Kafka {
		t = nil // Pulsar's own messages keep their bytes
	}
	for r.Next() {
		if err := t.strip(&r.Record); err != nil {
			out.Release()
			return nil, err
		}
		start, hash := len(out.B), r.Record.PulsarHash()
		if b.Format == record.Thinned && r.Record.Placeholder == "" {
			out = out.Grow(messageAt + r.MaxSurvivorBytes())
			out.B, hash = r.AppendSurvivor(out.B[:start+messageAt])
		} else {
			out = v.appendMessage(out, &r.Record, b.AppendTime)
		}
		binary.BigEndian.PutUint32(out.B[start+deltaAt:], uint32(r.Record.Offset-b.Base))
		binary.BigEndian.PutUint16(out.B[start+hashAt:], hash)
		binary.BigEndian.PutUint32(out.B[start+sizeAt:], uint32(len(out.B)-start-messageAt))
		v.converter.countPlaceholder(&r.Record)
	}
	v.converter.toPulsar.Inc()
	return out, nil
}

// appendMessage leaves room for the fields before the message. Of a record that
// is too large it gives up the value, then the properties, then the key.
func (v PulsarView) appendMessage(out *buffers.Buffer, r *record.Record, publishTime int64) *buffers.Buffer {
	start := len(out.B)
	for {
		if len(r.Value) <= v.limit+record.PulsarSlack {
			out.B = out.B[:start]
			out = out.Grow(messageAt + r.MaxPulsarBytes())
			out.B = record.AppendPulsar(out.B[:start+messageAt], r, publishTime)
			if len(out.B)-start-messageAt <= v.limit+record.PulsarSlack {
				return out
			}
		}
		if r.Placeholder != "" {
			if len(r.Properties) <= 1 && len(r.Key) > 0 { // only the mark is left
				r.Key = nil
			}
			r.Properties = r.Properties[:0]
		}
		r.Withhold(record.TooLarge)
	}
}
