package faults

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/faults/history"
)

const kafkaAuditor, pulsarAuditor = "the audit by Kafka", "the audit by Pulsar"

// replay reads the logs from their start again and again, by each protocol in turn.
func (r *run) replay(logs []history.Log) {
	r.readers.start(func(ctx context.Context) {
		client := r.newPulsar("replay")
		defer client.Close()
		for turn := 0; sleep(ctx, time.Second); turn++ {
			for _, log := range logs {
				ctx, cancel := context.WithTimeout(ctx, 4*time.Second)
				bounds, err := r.bounds(ctx, log)
				if err == nil && turn%2 == 0 {
					_, _ = r.scanByKafka(ctx, "a replay by Kafka", log, bounds.End)
				} else if err == nil {
					_, _ = r.scanByPulsar(ctx, client, "a replay by Pulsar", log, bounds.End)
				}
				cancel()
			}
		}
	})
}

// endLogs appends to each log that is not in ends a record that nothing can compact, so
// that a reader knows when it has all, and notes there the offset after it.
func (r *run) endLogs(producer string, logs []history.Log, ends map[history.Log]int64) {
	client, writer := r.newKafka(), r.newWriter(producer)
	defer client.Close()
	for _, log := range logs {
		if _, ended := ends[log]; ended {
			continue
		}
		r.await("the last record of "+log.String(), func(ctx context.Context) error {
			w := writer.begin(history.Write{Log: log, Key: "last"})
			record, err := produceWithin(ctx, client, kafkaRecord(w))
			if err == nil {
				r.end(w, history.Done, record.Offset)
				ends[log] = record.Offset + 1
			}
			return err
		})
	}
}

// audit reads every log back by each protocol.
func (r *run) audit(ends map[history.Log]int64) {
	client := r.newPulsar("audit")
	defer client.Close()
	for _, log := range r.logs {
		var bounds history.Bounds
		r.await("the end of "+log.String(), func(ctx context.Context) (err error) {
			bounds, err = r.bounds(ctx, log)
			bounds.End, bounds.LastStable = min(bounds.End, ends[log]), min(bounds.LastStable, ends[log]) // a probe may land late
			return err
		})
		for _, scan := range []func(context.Context) (*history.Scan, error){
			func(ctx context.Context) (*history.Scan, error) {
				return r.scanByKafka(ctx, kafkaAuditor, log, bounds.LastStable)
			},
			func(ctx context.Context) (*history.Scan, error) {
				return r.scanByPulsar(ctx, client, pulsarAuditor, log, bounds.LastStable)
			},
		} {
			r.await("all of "+log.String(), func(ctx context.Context) error {
				s, err := scan(ctx)
				if err == nil {
					r.history.With(func(*history.History) { s.Final = &bounds })
				}
				return err
			})
		}
	}
}

// produceWithin is ProduceSync, which outlasts ctx once its record has been sent.
func produceWithin(ctx context.Context, client *kgo.Client, record *kgo.Record) (*kgo.Record, error) {
	outcome := make(chan error, 1)
	client.Produce(ctx, record, func(_ *kgo.Record, err error) { outcome <- err })
	select {
	case err := <-outcome:
		return record, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *run) bounds(ctx context.Context, log history.Log) (history.Bounds, error) {
	ends, err := r.admin.ListEndOffsets(ctx, log.Topic)
	stable, stableErr := r.admin.ListCommittedOffsets(ctx, log.Topic)
	end, hasEnd := ends.Lookup(log.Topic, log.Partition)
	lastStable, hasStable := stable.Lookup(log.Topic, log.Partition)
	if err = errors.Join(err, stableErr, end.Err, lastStable.Err); err == nil && (!hasEnd || !hasStable) {
		err = fmt.Errorf("%s has no end offset", log)
	}
	return history.Bounds{End: end.Offset, LastStable: lastStable.Offset}, err
}

func (r *run) scanByKafka(ctx context.Context, reader string, log history.Log, end int64) (*history.Scan, error) {
	client := r.newKafka(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{log.Topic: {log.Partition: kgo.NewOffset().At(0)}}))
	defer client.Close()
	scan := r.newScan(reader, log, 0)
	for next := int64(0); next < end; {
		if ctx.Err() != nil {
			return nil, fmt.Errorf("%s is at %d of %d", reader, next, end)
		}
		for _, record := range r.poll(ctx, reader, client) {
			if _, seen := fromKafka(record); next < end {
				r.extend(scan, seen)
				next = seen.Offset + 1
			}
		}
	}
	return scan, nil
}

func (r *run) scanByPulsar(ctx context.Context, client pulsar.Client, name string, log history.Log, end int64) (*history.Scan, error) {
	scan := r.newScan(name, log, 0)
	reader, err := client.CreateReader(pulsar.ReaderOptions{Topic: pulsarTopic(log), StartMessageID: pulsar.EarliestMessageID(), BackoffPolicyFunc: retryPromptly})
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for next := int64(0); next < end; {
		m, err := reader.Next(ctx)
		if err != nil {
			return nil, fmt.Errorf("%s is at %d of %d: %w", name, next, end, err)
		}
		seen := fromPulsar(m)
		r.extend(scan, seen)
		next = seen.Offset + 1
	}
	return scan, nil
}
