package proxied

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/sync/errgroup"
)

func (w *Tenant) kafkaOptions(more ...kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{
		kgo.SeedBrokers(w.Kafka), kgo.DialTLSConfig(w.tls), kgo.SASL(scram.Auth{User: User, Pass: Password}.AsSha256Mechanism()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }), kgo.RequestRetries(1000), kgo.AlwaysRetryEOF(),
	}, more...)
}

// kafkaFlow has a producer write one topic, a group copy it to another in transactions, and a reader check that.
func (w *Tenant) kafkaFlow() *flow {
	w.CreateTopic("orders")
	w.CreateTopic("copies")
	producer, err := kgo.NewClient(w.kafkaOptions(kgo.DefaultProduceTopic("orders"), kgo.ProducerLinger(0))...)
	w.must(err)
	w.t.Cleanup(producer.Close)
	reader, err := kgo.NewClient(w.kafkaOptions(kgo.ConsumeTopics("copies"))...)
	w.must(err)
	w.t.Cleanup(reader.Close)

	return &flow{name: "Kafka", run: func(ctx context.Context, stop <-chan struct{}, arrived *atomic.Int64) error {
		all, ctx := errgroup.WithContext(ctx)
		ctx, finish := context.WithCancel(ctx)
		defer finish()
		all.Go(func() error { return w.copyRecords(ctx) })
		all.Go(func() error {
			var seen tally
			for ctx.Err() == nil {
				for r := range reader.PollFetches(ctx).RecordsAll() {
					if err := seen.add(r.Partition, r.Value); err != nil {
						return err
					}
					arrived.Add(1)
				}
			}
			return nil
		})
		all.Go(func() error {
			first := kgo.AbortingFirstErrPromise(producer)
			sent := pace(ctx, stop, func(n int) {
				producer.Produce(ctx, &kgo.Record{Partition: int32(n % Partitions), Value: fmt.Append(nil, n)}, first.Promise())
			})
			if err := first.Err(); err != nil {
				return fmt.Errorf("producing: %w", err)
			}
			for ; arrived.Load() < int64(sent); time.Sleep(5 * time.Millisecond) {
				if ctx.Err() != nil {
					return fmt.Errorf("%d were sent", sent)
				}
			}
			finish()
			return nil
		})
		return all.Wait()
	}}
}

func (w *Tenant) copyRecords(ctx context.Context) error {
	session, err := kgo.NewGroupTransactSession(w.kafkaOptions(
		kgo.ConsumerGroup("copiers"), kgo.ConsumeTopics("orders"), kgo.TransactionalID("copier"), kgo.DefaultProduceTopic("copies"),
		kgo.HeartbeatInterval(200*time.Millisecond), kgo.FetchMaxWait(200*time.Millisecond))...)
	if err != nil {
		return err
	}
	defer session.Close()
	for {
		records := session.PollFetches(ctx).Records()
		if ctx.Err() != nil {
			return nil
		}
		if err := session.Begin(); err != nil {
			return fmt.Errorf("beginning a transaction: %w", err)
		}
		first := kgo.AbortingFirstErrPromise(session.Client())
		for _, r := range records {
			session.Produce(ctx, &kgo.Record{Partition: r.Partition, Value: r.Value}, first.Promise())
		}
		if _, err := session.End(ctx, first.Err() == nil); err != nil && ctx.Err() == nil {
			return fmt.Errorf("ending a transaction: %w", err)
		}
	}
}
