package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
)

// Were each gateway, or each protocol, to allow the whole rate, the traffic would be done in under half the time.
func TestTenantsRateHoldsAcrossGatewaysAndProtocols(t *testing.T) {
	sluiceOnly(t)
	const (
		rate, records = 1000, 2000 // messages a second; and for each protocol
		partitions    = 12
	)
	c := harness.RunServe(t, 3)
	a, ctx := newApp(t, c.Nodes...), bounded(t)
	awaitBrokers(dial(t, c.Nodes[0]), 1, 2, 3)
	commandLine(t, c.Nodes[0], "", fmt.Sprint("topics create spread --partitions ", partitions))
	commandLine(t, c.Nodes[1], "", fmt.Sprintf("quotas set --tenant public --messages-in %d", rate))

	byKafka := newClient(t, c.KafkaAddrs(), kgo.DefaultProduceTopic("spread"), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerLinger(0))
	byPulsar := a.producer(pulsar.ProducerOptions{Topic: "spread", DisableBatching: true})
	began := time.Now()
	var writers sync.WaitGroup
	writers.Go(func() {
		for range records / 50 {
			var some []*kgo.Record
			for range 50 {
				some = append(some, kgo.StringRecord("kafka"))
			}
			if err := byKafka.ProduceSync(ctx, some...).FirstErr(); err != nil {
				t.Error(err)
			}
		}
	})
	a.publish(byPulsar, messagesOf(strings.Fields(strings.Repeat("pulsar ", records))...)...)
	writers.Wait()
	if took := time.Since(began); took < 1500*time.Millisecond { // 4 s, less what three gateways allow at once
		t.Errorf("writing took only %v", took)
	}

	reader := newClient(t, c.KafkaAddrs(), kgo.ConsumeTopics("spread"), kgo.FetchMaxWait(100*time.Millisecond))
	for read := 0; read < 2*records; {
		fetches := reader.PollFetches(ctx)
		must(t, fetches.Err())
		read += fetches.NumRecords()
	}
}
