package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	loneCommits  quantity = "commits/s of one producer"
	crowdCommits quantity = "commits/s of many producers"

	// A small transaction writes one record to each of txnRecords partitions.
	txnPartitions, txnRecords, txnRecordBytes = 16, 2, 100
	txnCrowd                                  = 16
)

func transactionRows() []row {
	of := func(name string, nodes int, setting string) row {
		title := "Kafka's defaults, " + setting + ": small transactions committed a second by "
		return row{name: name, nodes: nodes, measure: (*trial).transactions, goals: []goal{
			{title + "one producer", loneCommits, kafka, 1},
			{fmt.Sprint(title, txnCrowd, " producers"), crowdCommits, kafka, 1},
		}}
	}
	return []row{of("txn-one-node", 1, "one node"), of("txn-three-nodes", 3, "three nodes")}
}

// transactions warms up with all its producers, and then measures them, and one alone.
func (t *trial) transactions(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pulsePatience+t.warmup+2*t.duration)
	defer cancel()
	if err := t.cluster.Start(ctx); err != nil {
		return err
	}
	seeds := t.cluster.KafkaAddrs()
	if err := createPulseTopic(ctx, seeds, txnPartitions); err != nil {
		return err
	}
	var producers []*kgo.Client
	for i := range txnCrowd {
		client, err := kgo.NewClient(hasty(kgo.WithContext(ctx), kgo.SeedBrokers(seeds...), kgo.DisableClientMetrics(), kgo.TransactionalID(fmt.Sprint("bench-", i)),
			kgo.DefaultProduceTopic(pulseTopic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
			kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.RequestRetries(1000))...) // Kafka first makes its topic for transactions
		if err != nil {
			return err
		}
		defer client.Close()
		producers = append(producers, client)
	}
	total, _, err := commitFor(ctx, producers, t.warmup)
	if err != nil {
		return err
	}
	crowd, crowdTook, crowdErr := commitFor(ctx, producers, t.duration)
	lone, loneTook, loneErr := commitFor(ctx, producers[:1], t.duration)
	if err := errors.Join(crowdErr, loneErr); err != nil {
		return err
	}
	if err := readCommitted(ctx, seeds, (total+crowd+lone)*txnRecords); err != nil {
		return err
	}
	if u, err := readUsage(ctx, t.cluster.Nodes); err != nil {
		return err
	} else if u.membersLost > 0 {
		return fmt.Errorf("ledgers lost %g members during the run", u.membersLost)
	}
	t.record(crowdCommits, float64(crowd)/crowdTook.Seconds())
	t.record(loneCommits, float64(lone)/loneTook.Seconds())
	return nil
}

// commitFor has each producer commit one transaction after another, and at least one.
func commitFor(ctx context.Context, producers []*kgo.Client, span time.Duration) (commits int, took time.Duration, err error) {
	var (
		all         sync.WaitGroup
		count       atomic.Int64
		errs, began = make([]error, len(producers)), time.Now()
	)
	for i, client := range producers {
		all.Go(func() {
			for more := true; more; more = errs[i] == nil && time.Since(began) < span {
				errs[i] = commitOne(ctx, client, count.Add(1))
			}
		})
	}
	all.Wait()
	return int(count.Load()), time.Since(began), errors.Join(errs...)
}

func commitOne(ctx context.Context, client *kgo.Client, number int64) error {
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	var records []*kgo.Record
	for i := range int64(txnRecords) {
		records = append(records, &kgo.Record{Partition: int32((number + i) % txnPartitions), Value: make([]byte, txnRecordBytes)})
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	return client.EndTransaction(ctx, kgo.TryCommit)
}

// readCommitted makes sure that the commits which were counted took effect.
func readCommitted(ctx context.Context, seeds []string, want int) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(seeds...), kgo.DisableClientMetrics(), kgo.ConsumeTopics(pulseTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer client.Close()
	got := 0
	for got < want && err == nil {
		fetches := client.PollFetches(ctx)
		got, err = got+fetches.NumRecords(), fetches.Err()
	}
	if got != want {
		return errors.Join(fmt.Errorf("%d records were committed, and %d can be read", want, got), err)
	}
	return nil
}
