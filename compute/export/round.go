package export

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sluice/gateway/client"
	"sluice/gateway/record"
	"sluice/gateway/schema"
	"sluice/internal/id"
)

const (
	fetchBytes = 4 << 20
	// maxCopyBytes is how much of one batch is copied out of its reader at a time.
	maxCopyBytes = 32 << 20
	// maxRoundTime gives other exports their turns.
	maxRoundTime = time.Minute
)

// round exports what it can of the records up to the goal, in one commit.
func (r *runner) round(ctx context.Context, ts *tables, extents []client.Extent) error {
	began := time.Now()
	// Every record up to the goal is written by now, and so is its schema.
	out, err := newOutput(ctx, ts, r.cfg.Gateway.Schemas(), schema.OfTopic(r.current.Name), r.state.FileBytes)
	if err != nil {
		return err
	}
	defer out.abort()
	in := input{client: r.cfg.Client, out: out}
	positions := r.state.positions(len(extents))
	// Partitions take turns, in this round and from one to the next, so that none falls far behind the others.
	for idle := 0; idle < len(r.goal) && !out.full() && (in.bytes == 0 || time.Since(began) < maxRoundTime); r.first++ {
		i := r.first % len(r.goal)
		if idle++; positions[i].Next < r.goal[i] {
			if err := in.read(ctx, client.Ref{Topic: r.current, Partition: int32(i)}, &positions[i], r.goal[i]); err != nil {
				return fmt.Errorf("exporting partition %d from offset %d: %w", i, positions[i].Next, err)
			}
			idle = 0
		}
	}
	changes, err := out.finish(ctx)
	if err != nil {
		return err
	}
	limitBegun(positions)
	var files int
	var written int64
	for _, c := range changes {
		c.Summary, files = summary(positions), files+len(c.Add)
		for _, f := range c.Add {
			written += f.Size
		}
	}
	if err := r.commit(ctx, ts, changes, positions); err != nil {
		return err
	}
	r.metrics.read.Add(float64(in.bytes))
	if written > 0 {
		r.shrinkage = min(max(float64(in.bytes)/float64(written), 1), maxShrinkage)
	}
	r.committed, r.look = began, 0
	r.upkeep.added(files, r.cfg.Keep)
	return nil
}

// input reads partitions into an output.
type input struct {
	client *client.Client
	out    *output
	bytes  int64
	copied []byte // a batch's records, packed
	record record.Record
}

// read fetches once, and moves p on over all that the output has taken.
func (in *input) read(ctx context.Context, ref client.Ref, p *position, goal id.Offset) error {
	got, err := in.client.Fetch(ctx, ref, client.Fetch{From: p.Next, MaxBytes: fetchBytes})
	if err != nil {
		return err
	}
	defer got.Release()
	switch {
	case p.Next < got.Start:
		p.skip(got.Start)
	case got.Stable <= p.Next:
		return fmt.Errorf("%w: it gives %d as the stable offset, which was %d", client.ErrUnavailable, got.Stable, goal)
	case len(got.List) == 0:
		p.cross(min(got.Stable, goal))
	}
	for _, b := range got.List {
		if p.cross(min(b.Base, goal)); b.Base >= goal {
			break
		}
		for p.Next < b.End() {
			if in.out.full() {
				return nil
			}
			if err := in.batch(ctx, ref, got.Start, b, p); err != nil {
				return err
			}
		}
		in.bytes += int64(len(b.Payload))
	}
	return nil
}

// batch gives the output some of a batch's records, from p on.
func (in *input) batch(ctx context.Context, ref client.Ref, start id.Offset, b record.Batch, p *position) error {
	p.abandon(b.AppendTime)
	if b.Marker != 0 || b.Aborted {
		p.Next = b.End()
		return nil
	}
	var m record.PulsarMessage
	if b.Format == record.Pulsar && m.Open(b.Payload) == nil && m.Chunked() {
		if p.chunk(begun{m.ChunkGroup(), b.Base, b.AppendTime}, !m.EarlyChunk()); m.EarlyChunk() {
			p.Next = b.End()
			return nil
		}
	}
	// They are copied because the output may wait for its store, and a reader may not be kept waiting.
	whole := true
	in.copied = in.copied[:0]
	err := in.client.Records(ctx, ref, start, b, func(records *record.Reader) {
		in.copied = slices.Grow(in.copied, min(records.Bytes(), maxCopyBytes))
		for whole && records.Next() {
			if records.Record.Offset >= p.Next {
				in.copied = pack(in.copied, ref.Partition, &records.Record)
				whole = len(in.copied) < maxCopyBytes
			}
		}
	})
	if err != nil {
		return err
	}
	for rest := in.copied; len(rest) > 0; {
		if in.out.full() {
			return nil
		}
		_, rest = unpack(rest, &in.record)
		if err := in.out.add(ctx, ref.Partition, &in.record); err != nil {
			return err
		}
		p.cross(in.record.Offset)
		p.Next++
	}
	if whole {
		p.cross(b.End())
	}
	return nil
}
