package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/backoff"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"

	"sluice/compat-tests/faults/history"
	"sluice/compat-tests/harness"
)

// promptly is a back-off that does not grow.
type promptly struct{}

func (promptly) Next() time.Duration       { return 200 * time.Millisecond }
func (promptly) IsMaxBackoffReached() bool { return false }
func (promptly) Reset()                    {}

func retryPromptly() backoff.Policy { return promptly{} }

func (r *run) newPulsar(name string) pulsar.Client {
	client, err := pulsar.NewClient(r.pulsarOptions(name))
	if err != nil {
		panic(err) // only options are checked, and those are ours
	}
	return client
}

func (r *run) pulsarOptions(name string) pulsar.ClientOptions {
	var addrs []string
	for _, node := range r.with(gateway) {
		addrs = append(addrs, harness.Front(r.process(node).PulsarAddr))
	}
	return pulsar.ClientOptions{
		URL: "pulsar://" + strings.Join(addrs, ","), Logger: pulsarlog.NewLoggerWithSlog(r.log.With("client", name)),
		ConnectionTimeout: 2 * time.Second, OperationTimeout: 3 * time.Second, KeepAliveInterval: 2 * time.Second,
	}
}

func pulsarTopic(log history.Log) string {
	return fmt.Sprintf("%s-partition-%d", log.Topic, log.Partition)
}

func offsetOf(id pulsar.MessageID) int64 { return id.EntryID() + int64(max(id.BatchIdx(), 0)) }

func fromPulsar(m pulsar.Message) history.Record {
	return observed(offsetOf(m.ID()), m.Properties()[idHeader], m.Key(), m.Payload())
}

// A batching is how long a producer gathers messages.
type batching time.Duration

const unbatched, batched batching = 0, batching(3 * pace)

// publish starts a deduplicating producer that retries without end, so no write may fail.
func (r *run) publish(name string, logs []history.Log, delay batching, pause time.Duration) {
	r.expectWrites(name, logs)
	r.writers.start(func(ctx context.Context) {
		client, writer := r.newPulsar(name), r.newWriter(name)
		defer client.Close()
		var producer pulsar.Producer
		r.await("producer "+name, func(context.Context) (err error) {
			producer, err = client.CreateProducer(pulsar.ProducerOptions{
				Topic: logs[0].Topic, Name: name, SendTimeout: -1, MaxPendingMessages: 10_000, BackOffPolicyFunc: retryPromptly,
				DisableBatching: delay == unbatched, BatchingMaxPublishDelay: time.Duration(delay),
				MessageRouter: func(*pulsar.ProducerMessage, pulsar.TopicMetadata) int { return (writer.count - 1) % len(logs) },
			})
			return err
		})
		var unanswered atomic.Int64
		for sleep(ctx, pause) {
			for _, log := range logs {
				w := writer.begin(history.Write{Log: log, Producer: name})
				key, value := contentOf(w.ID)
				unanswered.Add(1)
				producer.SendAsync(r.ctx, &pulsar.ProducerMessage{Key: key, Payload: value, Properties: map[string]string{idHeader: w.ID}},
					func(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
						defer unanswered.Add(-1)
						switch {
						case err == nil && id.EntryID() < 0: // known as a duplicate
							r.end(w, history.Done, history.NoOffset)
						case err == nil:
							r.end(w, history.Done, offsetOf(id))
						case r.ctx.Err() == nil:
							r.failf("%s was refused %s in %s: %v", name, w.ID, log, err)
						}
					})
			}
		}
		r.await("the last writes of "+name, func(context.Context) error {
			if left := unanswered.Load(); left > 0 {
				return fmt.Errorf("%d have no answer", left)
			}
			return nil
		})
		if r.ctx.Err() == nil {
			producer.Close()
		}
	})
}

// consumeShared starts consumers of a Shared subscription for each log. Each
// lasts a few seconds and leaves some messages unacknowledged, so that the
// cursor has holes, and what it forgot would reach the next one.
func (r *run) consumeShared(subscription string, logs []history.Log, consumers int) {
	r.expectReads(subscription, logs)
	for _, log := range logs {
		for range consumers {
			r.readers.start(func(ctx context.Context) {
				client := r.newPulsar(subscription)
				defer client.Close()
				for sleep(ctx, 2*pace) {
					r.consume(ctx, client, subscription, log)
				}
			})
		}
	}
}

func (r *run) consume(ctx context.Context, client pulsar.Client, subscription string, log history.Log) {
	subscribed := r.history.Now()
	consumer, err := client.Subscribe(pulsar.ConsumerOptions{
		Topic: pulsarTopic(log), SubscriptionName: subscription, Type: pulsar.Shared, SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest,
		AckWithResponse: true, EnableBatchIndexAcknowledgment: true, BackOffPolicyFunc: retryPromptly, MessageChannel: make(chan pulsar.ConsumerMessage, 1000),
	})
	if err != nil {
		return
	}
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second+rand.N(6*time.Second))
	defer cancel()
	var ids []pulsar.MessageID
	var acked []*history.Delivery
	flush := func() {
		if len(ids) > 0 && consumer.AckIDList(ids) == nil {
			r.history.With(func(*history.History) {
				for _, d := range acked {
					d.Acked = r.history.Now()
				}
			})
		}
		ids, acked = nil, nil
	}
	for sleep(ctx, 2*pace) {
		for last := int64(-1); len(consumer.Chan()) > 0; {
			m := (<-consumer.Chan()).Message
			d := &history.Delivery{Log: log, Subscription: subscription, Record: fromPulsar(m), Subscribed: subscribed}
			r.history.With(func(h *history.History) { h.Deliveries = append(h.Deliveries, d) })
			// If one list has two deliveries of a batch, the client sends only the later one's acks.
			if d.Offset <= last {
				flush()
			}
			if last = d.Offset; rand.N(10) > 0 {
				ids, acked = append(ids, m.ID()), append(acked, d)
			}
		}
		flush()
	}
}
