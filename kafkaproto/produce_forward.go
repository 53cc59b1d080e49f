package kafkaproto

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/geo/migrate"
	"sluice/metadata"
)

// forwarded is a batch for a topic that follows a source.
type forwarded struct {
	part *producePart
	migrate.Write
}

// setAside sets a batch aside for forward, if its topic follows a source.
func (c *produceCall) setAside(part *producePart, batch record.Batch) bool {
	if part.topic.Mode != metadata.WriteForward {
		return false
	}
	c.forwards = append(c.forwards, &forwarded{part, migrate.Write{Topic: part.topic, Partition: part.lane.partition, Batch: batch, Done: c.completion(part)}})
	return true
}

// forward sends the batches that were set aside to their source. The reader waits for that, which
// keeps the connection's order, but not for their copies to come back and be confirmed.
func (s *session) forward(ctx context.Context, call *produceCall) {
	if len(call.forwards) == 0 {
		return
	}
	writes := make([]*migrate.Write, len(call.forwards))
	for i, f := range call.forwards {
		writes[i], f.Err = &f.Write, managedlog.ModeError(metadata.WriteForward)
	}
	call.pending.Add(int32(len(writes)))
	if m := s.server.migrations; m != nil {
		m.Forward(ctx, writes)
	}
	for _, f := range call.forwards {
		if f.Err == nil {
			continue
		}
		switch f.part.err = f.Err; {
		case errors.Is(f.Err, migrate.ErrPromoted):
			f.part.err = s.store(ctx, call, f.part, f.Batch)
		case errors.Is(f.Err, migrate.ErrNotYet):
			f.part.err = refuse(kerr.NotEnoughReplicas, "%v", f.Err)
		}
		call.settle()
		s.order.note(call, f.part, s.socket.listened)
	}
	call.forwards = nil
}

// modeIsChanging reports whether a log refused a batch only because it has yet to hear that its topic was promoted.
func (s *session) modeIsChanging(part *producePart, err error) bool {
	if !errors.Is(err, managedlog.ErrWriteMode) {
		return false
	}
	t := s.server.gateway.Catalog().ByID(part.topic.ID)
	return t != nil && t.Mode == metadata.WriteLocal
}
