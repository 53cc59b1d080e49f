package record

import (
	"fmt"

	"sluice/internal/id"
)

// FindTime finds the first record of b whose offset is at least from and whose
// time is at least timestamp.
func FindTime(b Batch, from id.Offset, timestamp int64) (offset id.Offset, at int64, found bool, err error) {
	if b.MaxTimestamp < timestamp {
		return 0, 0, false, nil
	}
	err = eachTime(b, func(o id.Offset, t int64) bool {
		if o >= from && t >= timestamp {
			offset, at, found = o, t, true
		}
		return !found
	})
	return offset, at, found, err
}

// MaxTime is the largest timestamp among the records of b whose offset is at
// least from, or -1 if there is none.
func MaxTime(b Batch, from id.Offset) (int64, error) {
	largest := int64(noTimestamp)
	err := eachTime(b, func(o id.Offset, t int64) bool {
		if o >= from {
			largest = max(largest, t)
		}
		return true
	})
	return largest, err
}

// eachTime visits the records of b until visit returns false.
func eachTime(b Batch, visit func(id.Offset, int64) bool) error {
	switch {
	case b.Format == Table:
		return nil // changes to a table have no times
	case b.Format != Kafka:
		r, err := Read(b)
		if err != nil {
			return err
		}
		defer r.Close()
		for r.Next() && visit(r.Record.Offset, r.Record.Timestamp) {
		}
		return nil
	case len(b.Payload) < recordsAt:
		return fmt.Errorf("%w: %d bytes at offset %d are too few for a header", ErrCorrupt, len(b.Payload), b.Base)
	}
	logTime, logTimed := b.LogTime()
	return kafkaBatch(b.Payload).each(func(offsetDelta int32, timestamp int64, _ bool) bool {
		if logTimed {
			timestamp = logTime
		}
		return visit(b.Base+id.Offset(offsetDelta), timestamp)
	})
}
