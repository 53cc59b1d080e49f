package proxied

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/backoff"
	"github.com/apache/pulsar-client-go/pulsar/log"
	"golang.org/x/sync/errgroup"
)

// pulsarFlow has a producer and a consumer work together. A consumer may be sent again what
// it acknowledged just before a crash, so a second one checks afterwards what is stored.
func (w *Tenant) pulsarFlow() *flow {
	const topic = "persistent://" + namespace + "/events"
	w.CreateTopic("events")
	client, err := pulsar.NewClient(pulsar.ClientOptions{
		URL: "pulsar+ssl://" + w.Pulsar, TLSTrustCertsFilePath: w.CAFile, TLSValidateHostname: true,
		Authentication: pulsar.NewAuthenticationToken(w.token), Logger: log.DefaultNopLogger(),
	})
	w.must(err)
	w.t.Cleanup(client.Close)
	soon := func() backoff.Policy { return backoff.NewDefaultBackoffWithInitialBackOff(20 * time.Millisecond) }
	subscribe := func(name string) (pulsar.Consumer, error) {
		return client.Subscribe(pulsar.ConsumerOptions{
			Topic: topic, SubscriptionName: name, SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest, BackOffPolicyFunc: soon,
		})
	}
	live, err := subscribe("live")
	w.must(err)
	producer, err := client.CreateProducer(pulsar.ProducerOptions{
		Topic: topic, Name: "shop", SendTimeout: -1, DisableBatching: true, BackOffPolicyFunc: soon,
		MessageRouter: func(m *pulsar.ProducerMessage, _ pulsar.TopicMetadata) int {
			n, _ := strconv.Atoi(string(m.Payload)) // it is ours
			return n % Partitions
		},
	})
	w.must(err)

	return &flow{name: "Pulsar", run: func(ctx context.Context, stop <-chan struct{}, arrived *atomic.Int64) error {
		defer producer.Close()
		defer live.Close()
		all, working := errgroup.WithContext(ctx)
		working, finish := context.WithCancel(working)
		defer finish()
		all.Go(func() error {
			for seen := map[string]bool{}; ; arrived.Store(int64(len(seen))) {
				m, err := live.Receive(working)
				if err != nil {
					return nil // the sender says what is missing
				}
				seen[string(m.Payload())] = true
				_ = live.Ack(m) // one that is lost is delivered again
			}
		})
		var sent int
		all.Go(func() error {
			var failure atomic.Pointer[error]
			sent = pace(working, stop, func(n int) {
				producer.SendAsync(working, &pulsar.ProducerMessage{Payload: fmt.Append(nil, n)}, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
					if err != nil {
						failure.Store(&err)
					}
				})
			})
			for ; arrived.Load() < int64(sent); time.Sleep(5 * time.Millisecond) {
				if err := failure.Load(); err != nil {
					return fmt.Errorf("sending: %w", *err)
				} else if working.Err() != nil {
					return fmt.Errorf("%d were sent", sent)
				}
			}
			defer finish()
			return producer.FlushWithCtx(working)
		})
		if err := all.Wait(); err != nil {
			return err
		}

		audit, err := subscribe("audit")
		if err != nil {
			return err
		}
		defer audit.Close()
		for stored := new(tally); stored.count < sent; {
			m, err := audit.Receive(ctx)
			if err != nil {
				return fmt.Errorf("%d of %d are stored: %w", stored.count, sent, err)
			}
			if err := stored.add(m.ID().PartitionIdx(), m.Payload()); err != nil {
				return err
			}
		}
		return nil
	}}
}
