package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	pulseTopic = "bench"
	// A pulse writes pulseRecords at each pulseBeat: 10,000 a second.
	pulseBeat, pulseRecords = 10 * time.Millisecond, 100
	// pulsePatience bounds each wait for the servers. Kafka needs minutes to make 30,000 replicas.
	pulsePatience = 6 * time.Minute
)

// A pulse is an idempotent producer that writes to each partition in turn, at a
// fixed rate. A pause is the time from a record's send to its acknowledgement.
type pulse struct {
	stop func()

	mu      sync.Mutex
	sent    int64
	pending map[int64]int // records not yet acknowledged, by beat
	longest time.Duration
	err     error
}

func startPulse(ctx context.Context, seeds []string, f fault) (*pulse, error) {
	if err := createPulseTopic(ctx, seeds, f.partitions); err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.DefaultProduceTopic(pulseTopic), kgo.DisableClientMetrics(), kgo.ProducerLinger(0),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MaxBufferedRecords(1 << 20), kgo.UnknownTopicRetries(-1), kgo.StopProducerOnDataLossDetected(),
	}, f.client...)...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	p, done := &pulse{pending: map[int64]int{}}, make(chan struct{})
	p.stop = func() {
		cancel()
		<-done
		client.Close()
	}
	go func() {
		defer close(done)
		p.write(ctx, client, f)
	}()
	return p, nil
}

func createPulseTopic(ctx context.Context, seeds []string, partitions int) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(seeds...))
	if err != nil {
		return err
	}
	defer client.Close()
	// Kafka's controller takes fewer than 10,000 partitions in one change.
	const step = 5000
	admin := kadm.NewClient(client)
	_, err = admin.CreateTopic(ctx, int32(min(partitions, step)), -1, nil, pulseTopic)
	for made := step; err == nil && made < partitions; made += step {
		var grown kadm.CreatePartitionsResponses
		if grown, err = admin.UpdatePartitions(ctx, min(made+step, partitions), pulseTopic); err == nil {
			err = grown.Error()
		}
	}
	if err != nil {
		return fmt.Errorf("creating the topic: %w", err)
	}
	return poll(ctx, "every broker knows the topic", func() bool {
		return !slices.ContainsFunc(seeds, func(seed string) bool { return partitionsInSync(ctx, seed) < partitions })
	})
}

// partitionsInSync counts the topic's partitions, as one broker sees them, if all
// have a leader and every copy in step. Otherwise it returns 0.
func partitionsInSync(ctx context.Context, seed string) int {
	client, err := kgo.NewClient(kgo.SeedBrokers(seed))
	if err != nil {
		return 0
	}
	defer client.Close()
	metadata, err := kadm.NewClient(client).Metadata(ctx, pulseTopic)
	if err != nil {
		return 0
	}
	for _, p := range metadata.Topics[pulseTopic].Partitions {
		if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
			return 0
		}
	}
	return len(metadata.Topics[pulseTopic].Partitions)
}

func awaitInSync(ctx context.Context, seeds []string) error {
	return errors.Join(sleep(ctx, time.Second), poll(ctx, "every copy is in step", func() bool { return partitionsInSync(ctx, seeds[0]) > 0 }))
}

func (p *pulse) write(ctx context.Context, client *kgo.Client, f fault) {
	value, partition := make([]byte, f.recordBytes), 0
	beats := time.NewTicker(pulseBeat)
	defer beats.Stop()
	for ; ctx.Err() == nil; <-beats.C {
		p.mu.Lock()
		p.sent++
		beat, began := p.sent, time.Now()
		p.pending[beat] = pulseRecords
		p.mu.Unlock()
		promise := func(_ *kgo.Record, err error) {
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.longest = max(p.longest, time.Since(began)); err != nil && p.err == nil {
				p.err = fmt.Errorf("the producer saw an error: %w", err)
			}
			if p.pending[beat]--; p.pending[beat] == 0 {
				delete(p.pending, beat)
			}
		}
		for range pulseRecords {
			client.Produce(ctx, &kgo.Record{Partition: int32(partition), Value: value}, promise)
			partition = (partition + 1) % f.partitions
		}
	}
}

// watch returns the longest pause among the records answered until all of those
// sent within d are.
func (p *pulse) watch(ctx context.Context, d time.Duration) (longest time.Duration, err error) {
	if err := sleep(ctx, d); err != nil {
		return 0, err
	}
	p.mu.Lock()
	through := p.sent
	p.mu.Unlock()
	waitErr := poll(ctx, "the records are acknowledged", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		for beat := range p.pending {
			if beat <= through {
				return false
			}
		}
		longest, err, p.longest = p.longest, p.err, 0
		return true
	})
	return longest, errors.Join(err, waitErr)
}

// awaitCalm warms the servers up, waits for two seconds in which no pause is as
// long as one, and returns the longest pause in those.
func (p *pulse) awaitCalm(ctx context.Context, warmup time.Duration) (time.Duration, error) {
	_, err := p.watch(ctx, warmup)
	for deadline := time.Now().Add(pulsePatience); err == nil; {
		var longest time.Duration
		if longest, err = p.watch(ctx, 2*time.Second); err == nil && longest < time.Second {
			return longest, nil
		}
		if time.Now().After(deadline) {
			return 0, fmt.Errorf("with no fault, records still wait for %v", longest)
		}
	}
	return 0, err
}

// awaitRecovery returns the longest pause since awaitCalm, once the servers keep up again.
func (p *pulse) awaitRecovery(ctx context.Context) (longest time.Duration, err error) {
	for deadline := time.Now().Add(pulsePatience); time.Now().Before(deadline); {
		latest, err := p.watch(ctx, 2*time.Second)
		if longest = max(longest, latest); err != nil || latest < max(time.Second, longest/2) {
			return longest, err
		}
	}
	return 0, fmt.Errorf("records still wait for seconds, and one did for %v", longest)
}

func poll(ctx context.Context, what string, holds func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, pulsePatience)
	defer cancel()
	for !holds() {
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return fmt.Errorf("waiting until %s: %w", what, err)
		}
	}
	return nil
}
