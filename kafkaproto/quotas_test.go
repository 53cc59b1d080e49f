package kafkaproto

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway"
	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/quota"
	"sluice/metadata"
)

func (s *testServer) setQuota(q metadata.Quota) {
	s.t.Helper()
	if err := s.gateway.Catalog().SetTenantQuota(s.t.Context(), catalog.Default().Tenant, q); err != nil {
		s.t.Fatal(err)
	}
}

func TestProducerOverItsRateIsToldAndHeld(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	topic := s.createTopic("t", 1)
	s.setQuota(metadata.Quota{In: metadata.Rate{Bytes: 1000}})
	req := produceRequest("t", 0, batchOf(1_000_000).Bytes())
	resp := call[*kmsg.ProduceResponse](s.dial(), req)
	if throttle := time.Duration(resp.ThrottleMillis) * time.Millisecond; resp.Topics[0].Partitions[0].ErrorCode != 0 || throttle < 998*time.Second || throttle > 1001*time.Second {
		t.Fatalf("the reply is %+v", resp)
	}

	eventually(t, "its memory is given back", func() bool { return s.produceMemory.Reserved() == 0 })

	// A new connection is no way round it, and what waits takes no memory from others.
	again := s.dial()
	small := produceRequest("t", 0, batchOf(10).Bytes())
	again.send(small)
	reader := s.dial()
	for range 20 {
		if end := reader.fetch(fetchRequest(topic, 1))[0].HighWatermark; end != 1 || s.produceMemory.Reserved() > 0 {
			t.Fatalf("the log ends at %d, and %d bytes are reserved", end, s.produceMemory.Reserved())
		}
	}
	s.setQuota(metadata.Quota{})
	expectCode(t, "once the quota is lifted", again.produced(small).ErrorCode, nil)
}

func TestConsumerGetsAPortionAtATime(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{server: func(s *Server) { s.timeouts.frame = 200 * time.Millisecond }})
	topic, c := s.createTopic("t", 1), s.dial()
	for range 10 {
		c.produce("t", 0, batchOf(10_000))
	}
	limit := func(user quota.Match, rate metadata.Rate) {
		err := s.gateway.Quotas().EditClientQuota(t.Context(), catalog.Default(), quota.Entity{User: user, ID: quota.Match{Name: "test"}},
			func(q *quota.ClientQuota) error { q.Out = rate; return nil })
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, step := range []struct {
		rate      metadata.Rate
		batches   int
		throttled bool
	}{
		{metadata.Rate{Messages: 12}, 3, false},
		{metadata.Rate{Bytes: 100_000}, 2, false},
		{metadata.Rate{Bytes: 10}, 1, true},
	} {
		limit(quota.Match{Default: step.throttled}, step.rate) // another entity, which does not owe what was read before
		resp := call[*kmsg.FetchResponse](s.dial(), fetchRequest(topic, 0))
		if got := len(basesOf(resp.Topics[0].Partitions[0].RecordBatches)); got != step.batches || resp.ThrottleMillis > 0 != step.throttled {
			t.Errorf("at %+v: %d batches, and a throttle of %d ms", step.rate, got, resp.ThrottleMillis)
		}
	}

	c.produce("t", 0, batchOf(1)) // the other way is not held
	c.send(fetchRequest(topic, 0))
	c.expectClosed()
	eventually(t, "the drop is counted", func() bool { return s.metric("sluice_kafka_connections_dropped_total", "quota") == 1 })
}

func TestConnectionsProducersAndConsumersAreCounted(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	topic := s.createTopic("t", 2)
	s.setQuota(metadata.Quota{Connections: 2, Producers: 1, Consumers: 1, Topics: 1})
	first, second := s.dial(), s.dial()
	first.produce("t", 0, batchOf(1))
	first.produce("t", 1, batchOf(1))
	expectCode(t, "the first consumer", first.fetch(fetchRequest(topic, 0, 0))[1].ErrorCode, nil)

	req := produceRequest("t", 0, batchOf(1).Bytes())
	refused := second.tryProduce(req)
	if expectCode(t, "the second producer", refused.ErrorCode, kerr.NotEnoughReplicas); !strings.Contains(*refused.ErrorMessage, "tenant public may have 1 producers") {
		t.Errorf("the message is %q", *refused.ErrorMessage)
	}
	expectCode(t, "the second consumer", second.fetch(fetchRequest(topic, 0))[0].ErrorCode, kerr.ReplicaNotAvailable)
	create := &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "more", NumPartitions: 1, ReplicationFactor: 1}}}
	expectCode(t, "a second topic", call[*kmsg.CreateTopicsResponse](second, create).Topics[0].ErrorCode, kerr.PolicyViolation)
	s.dial().expectClosed()

	first.Close()
	eventually(t, "the seats are free", func() bool {
		return second.tryProduce(req).ErrorCode == 0 && second.fetch(fetchRequest(topic, 0))[0].ErrorCode == 0
	})
	s.dial().metadata(false, "t")
}

func TestFullStorageRefusesWritesUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	big, c := s.createTopic("big", 1), s.dial()
	s.createTopic("small", 1)
	c.produce("big", 0, batchOf(2_000_000))
	s.setQuota(metadata.Quota{StorageBytes: 1_000_000})
	answers := func(code int16) func() bool {
		return func() bool { return c.tryProduce(produceRequest("small", 0, batchOf(1).Bytes())).ErrorCode == code }
	}
	eventually(t, "writes are refused", answers(kerr.PolicyViolation.Code))
	expectCode(t, "a read", c.fetch(fetchRequest(big, 0))[0].ErrorCode, nil)
	if _, err := s.gateway.Catalog().Delete(t.Context(), big.Name); err != nil {
		t.Fatal(err)
	}
	eventually(t, "writes are taken again", answers(0))
}

func TestNewConnectionIsNoWayRoundAClientsRate(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	topic := s.createTopic("t", 1)
	limit := func(rate int64) {
		err := s.gateway.Quotas().EditClientQuota(t.Context(), catalog.Default(), quota.Entity{ID: quota.Match{Default: true}}, func(q *quota.ClientQuota) error {
			q.In.Bytes = rate
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	limit(1000)
	s.dial().produce("t", 0, batchOf(1_000_000))
	again, reader := s.dial(), s.dial()
	small := produceRequest("t", 0, batchOf(10).Bytes())
	again.send(small)
	wait := fetchRequest(topic, 1)
	wait.MinBytes, wait.MaxWaitMillis = 1, 300
	if end := reader.fetch(wait)[0].HighWatermark; end != 1 {
		t.Fatalf("the log ends at %d", end)
	}
	limit(0)
	expectCode(t, "once the quota is lifted", again.produced(small).ErrorCode, nil)
}

func TestConnectionsThatNoQuotaCountsKeepNoOthersOut(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{config: Config{MaxConnections: 2}, gateway: func(cfg *gateway.Config) {
		gatewaytest.Enforce(cfg)
		cfg.Auth.Anonymous = "guest"
	}})
	s.setQuota(metadata.Quota{Connections: 1})
	for range 2 {
		call[*kmsg.ApiVersionsResponse](s.dial(), &kmsg.ApiVersionsRequest{})
	}
	eventually(t, "a newcomer is served", func() bool {
		c := s.dial()
		defer c.Close()
		_, _ = c.Write(frameOf(&kmsg.ApiVersionsRequest{}, 1))
		return c.readReply(new(kmsg.ApiVersionsResponse)) == nil
	})
}
