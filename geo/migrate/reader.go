package migrate

import (
	"bytes"
	"context"
	"slices"

	"sluice/gateway/convert"
	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
)

const readBytes = 1 << 20

// reader gives the committed records of one side of a partition, in order.
type reader struct {
	from, end id.Offset
	// fill returns the next records, and where to go on. It may return none.
	fill    func(ctx context.Context, from id.Offset) ([]record.Record, id.Offset, error)
	records []record.Record
}

// peek returns nil at the end.
func (r *reader) peek(ctx context.Context) (*record.Record, error) {
	for len(r.records) == 0 && r.from < r.end {
		records, next, err := r.fill(ctx, r.from)
		if err != nil {
			return nil, err
		}
		if next == r.from && !sleep(ctx, retryPause, nil) {
			return nil, ctx.Err()
		}
		r.records, r.from = records, next
	}
	if len(r.records) == 0 || r.records[0].Offset >= r.end {
		return nil, nil
	}
	return &r.records[0], nil
}

func (r *reader) skip() { r.records = r.records[1:] }

// readHere reads a log as a Kafka consumer does.
func (l *link) readHere(name id.Log, log *managedlog.Log, from, end id.Offset) *reader {
	return &reader{from: from, end: end, fill: func(ctx context.Context, from id.Offset) (records []record.Record, next id.Offset, err error) {
		stored, err := log.Committed().Read(ctx, from, readBytes)
		defer stored.Release()
		if err != nil || len(stored.List) == 0 {
			return nil, max(from, stored.Stable), err
		}
		batches, err := l.cfg.Gateway.Converter().Kafka(ctx, convert.KafkaRead{
			ID: name, Log: log, Batches: stored.List, MaxBytes: readBytes, AtLeastOne: true, Committed: true,
		})
		defer batches.Release()
		next, size := from, 0
		for i := 0; err == nil && i < len(batches.List) && size < 4*readBytes; i++ {
			var in *record.Reader
			if in, err = record.Read(batches.List[i]); err != nil {
				break
			}
			for size += in.Bytes(); in.Next(); {
				if in.Record.Offset >= from {
					records = append(records, detach(in.Record))
				}
			}
			in.Close()
			next = batches.List[i].End()
		}
		return records, next, err
	}}
}

func detach(r record.Record) record.Record {
	r.Key, r.Value, r.Properties = bytes.Clone(r.Key), bytes.Clone(r.Value), slices.Clone(r.Properties)
	for i, p := range r.Properties {
		r.Properties[i] = record.Property{Name: bytes.Clone(p.Name), Value: bytes.Clone(p.Value)}
	}
	return r
}

// at is where a topic's partition is at the source, as far as is known.
func (l *link) at(t topic, index int32) source.Partition {
	p := l.layout.Load().Partition(t.name, index)
	p.TopicID = t.Source
	return p
}

// bound asks the source for a bound of one partition.
func (l *link) bound(ctx context.Context, bound source.Bound, t topic, index int32) (offset id.Offset, err error) {
	err = l.persist(ctx, func(ctx context.Context) error {
		offsets, err := l.source.Offsets(ctx, bound, []source.Partition{l.at(t, index)})
		if err == nil {
			offset = offsets[0]
		}
		return err
	})
	return offset, err
}
