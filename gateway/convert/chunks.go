package convert

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/internal/buffers"
	"sluice/internal/id"
)

const (
	// maxJoining bounds memory: a message may be held three times over as it is joined.
	maxJoining = 2
	// maxSearchBytes is how much of a log is searched for one message's chunks.
	maxSearchBytes = 256 << 20
	// searchOverhead is charged for each batch, so that small ones also end a search.
	searchOverhead = 256

	minSearchRead = 16 << 10
	maxSearchRead = 4 << 20
)

// joinable reports whether a last chunk's message is worth searching for.
func joinable(m *record.PulsarMessage) bool {
	return m.Chunked() && !m.Encrypted && m.ChunkedBytes <= record.MaxInflatedBytes && m.UncompressedSize <= record.MaxInflatedBytes
}

// search collects the latest copy of each of a message's chunks. A producer that
// reconnects sends some again, and other producers' batches lie between them.
type search struct {
	log    Source
	last   *record.PulsarMessage
	found  map[int32]chunk
	bytes  int // of the chunks found, and the last
	budget int
}

type chunk struct {
	offset id.Offset
	body   *buffers.Buffer
}

// join returns the bodies of a message's chunks end to end, given the last and
// its offset, or nil if they are not all there.
func join(ctx context.Context, log Source, at id.Offset, last *record.PulsarMessage) (*buffers.Buffer, error) {
	s := search{log: log, last: last, found: map[int32]chunk{}, bytes: len(last.Body), budget: maxSearchBytes}
	defer func() {
		for _, c := range s.found {
			c.body.Release()
		}
	}()
	// A log is read forwards, so go back in steps that double. The first is enough
	// if nobody else was writing.
	earlier := int(last.Chunks - 1)
	for to, step := at, id.Offset(earlier); len(s.found) < earlier; step *= 2 {
		start, _ := log.Bounds()
		if to <= start || s.hopeless() {
			return nil, nil
		}
		from := max(to-step, start)
		switch err := s.scan(ctx, from, to); {
		case errors.Is(err, managedlog.ErrOutOfRange):
			// Retention overtook the search. The reader's own offset may still be good.
			if now, _ := log.Bounds(); now <= from {
				return nil, nil
			}
		case err != nil:
			return nil, fmt.Errorf("reading the chunks of the message at offset %d: %w", at, err)
		default:
			to = from
		}
	}
	if s.bytes != int(last.ChunkedBytes) {
		return nil, nil
	}
	joined := buffers.Get(s.bytes)
	joined.B = joined.B[:0]
	for i := range last.Chunks - 1 {
		joined.B = append(joined.B, s.found[i].body.B...)
	}
	joined.B = append(joined.B, last.Body...)
	return joined, nil
}

func (s *search) hopeless() bool { return s.budget <= 0 || s.bytes > int(s.last.ChunkedBytes) }

// scan looks at the batches that begin before to, from the one that holds from.
func (s *search) scan(ctx context.Context, from, to id.Offset) error {
	for from < to && !s.hopeless() {
		batches, err := s.log.Read(ctx, from, min(max(2*int(s.last.ChunkedBytes), minSearchRead), maxSearchRead))
		if err != nil {
			return err
		}
		from = to // unless there is a batch to go on from
		for i := range batches.List {
			b := &batches.List[i]
			if b.Base >= to {
				from = to
				break
			}
			from = b.End()
			s.consider(b)
		}
		batches.Release()
	}
	return nil
}

func (s *search) consider(b *record.Batch) {
	s.budget -= len(b.Payload) + searchOverhead
	var m record.PulsarMessage
	if b.Format != record.Pulsar || m.Open(b.Payload) != nil || !m.EarlyChunk() || m.ChunkID < 0 ||
		!bytes.Equal(m.UUID, s.last.UUID) || m.Chunks != s.last.Chunks || m.ChunkedBytes != s.last.ChunkedBytes {
		return
	}
	if other, ok := s.found[m.ChunkID]; ok {
		if other.offset >= b.Base {
			return
		}
		s.bytes -= len(other.body.B)
		other.body.Release()
	}
	s.found[m.ChunkID] = chunk{offset: b.Base, body: buffers.Copy(m.Body)}
	s.bytes += len(m.Body)
}
