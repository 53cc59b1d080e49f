package kafkaproto

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/conform"
	"sluice/gateway/record"
)

// maxRecordErrors bounds those of one reply, beyond the first of each batch.
const maxRecordErrors = 256

// checkSchema holds a batch to its topic's schema.
func (c *produceCall) checkSchema(ctx context.Context, checker *conform.Checker, part *producePart, batch record.Batch) error {
	err := checker.Check(ctx, part.topic.Name, batch)
	refusal, refused := errors.AsType[*conform.RefusalError](err)
	switch {
	case refused:
		if c.faults += len(refusal.Faults); c.faults > maxRecordErrors {
			return &conform.RefusalError{Faults: []conform.Fault{refusal.Faults[0]}}
		}
	case err != nil: // the one code that every producer retries, and takes for "not stored"
		return refuse(kerr.NotEnoughReplicas, "%v", err)
	}
	return err
}

// recordErrors names the records for which a batch was refused.
func recordErrors(err error) (out []kmsg.ProduceResponseTopicPartitionErrorRecord) {
	if refusal, refused := errors.AsType[*conform.RefusalError](err); refused {
		for _, f := range refusal.Faults {
			out = append(out, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: f.Index, ErrorMessage: &f.Text})
		}
	}
	return out
}
