package kafkaproto

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway"
	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/managedlog"
	"sluice/gateway/record/recordtest"
	"sluice/metadata"
	"sluice/offload"
	"sluice/offload/offloadtest"
)

// tiered is a server with a bucket, and a connection to it.
type tiered struct {
	*testServer
	conn  *testConn
	store *offloadtest.Store
}

func startTiered(t *testing.T) *tiered {
	t.Parallel()
	s := &tiered{store: offloadtest.NewStore()}
	s.start(t, gatewaytest.New(t))
	return s
}

func (s *tiered) start(t *testing.T, cluster *gatewaytest.Cluster) {
	bucket := offload.New(s.store, offload.Options{Timeout: time.Second})
	t.Cleanup(bucket.Close)
	s.testServer = startServer(t, testOptions{cluster: cluster, gateway: func(cfg *gateway.Config) { cfg.Bucket = bucket }})
	s.conn = s.dial()
}

// forget starts another server, with nothing in its caches.
func (s *tiered) forget() {
	s.ok(errors.Join(s.Close(), s.gateway.Close(s.t.Context())))
	s.start(s.t, s.cluster)
}

func (s *testServer) ok(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *tiered) create(partitions int32, configs ...string) *catalog.Topic {
	s.t.Helper()
	created := s.conn.createTopics(false, newTopic("t", partitions, configs...))[0]
	if created.ErrorCode != 0 {
		s.t.Fatal(*created.ErrorMessage)
	}
	return s.gateway.Catalog().ByID(created.TopicID)
}

// alter sets each name=value of topic t, and deletes each bare name.
func (s *tiered) alter(configs ...string) int16 {
	var changes []kmsg.IncrementalAlterConfigsRequestResourceConfig
	for _, c := range configs {
		name, value, set := strings.Cut(c, "=")
		changes = append(changes, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: &value})
		if !set {
			changes[len(changes)-1].Op = kmsg.IncrementalAlterConfigOpDelete
		}
	}
	return call[*kmsg.IncrementalAlterConfigsResponse](s.conn, &kmsg.IncrementalAlterConfigsRequest{
		Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t", Configs: changes}},
	}).Resources[0].ErrorCode
}

func (s *tiered) policy() catalog.Policy {
	return s.gateway.Catalog().Get(metadata.TopicName{Namespace: catalog.Default(), Name: "t"}).Policy
}

func (s *testServer) log(topic *catalog.Topic, partition int32) *managedlog.Log {
	log, err := s.gateway.Log(topic, partition)
	s.ok(err)
	s.ok(log.Ready(s.t.Context()))
	return log
}

// archived makes a topic of two partitions with two batches each. Those of the first are only in the bucket.
func (s *tiered) archived() *catalog.Topic {
	topic := s.create(2, "remote.copy.lag.ms=0", "local.retention.bytes=0")
	for i := range int32(4) {
		s.conn.produce("t", i%2, batchOf(1000))
	}
	s.ok(s.log(topic, 0).Seal(s.t.Context()))
	eventually(s.t, "the ledger is archived", func() bool { return s.conn.listOffset("t", earliestLocalOffset).Offset == 2 })
	expectCode(s.t, "keeping the rest local", s.alter("remote.storage.enable=false"), nil)
	s.forget()
	return topic
}

func TestStorageConfigsBecomePolicies(t *testing.T) {
	s := startTiered(t)
	configs := map[string]string{
		"cleanup.policy": "delete,compact", "delete.retention.ms": "1", "min.compaction.lag.ms": "2", "max.compaction.lag.ms": "3",
		"min.cleanable.dirty.ratio": "0.25", "remote.storage.enable": "true", "remote.copy.lag.ms": "4", "remote.copy.lag.bytes": "5",
		"local.retention.ms": "6", "local.retention.bytes": "7",
	}
	var list []string
	for name, value := range configs {
		list = append(list, name+"="+value)
	}
	const ms = time.Millisecond
	got, want := s.create(1, list...).Policy, s.gateway.Catalog().Inherited(catalog.Default())
	want.Compaction = catalog.Compaction{Cleanup: metadata.CleanupCompactDelete, TombstoneRetention: ms, MinLag: 2 * ms, MaxLag: 3 * ms, MinDirtyRatio: 0.25}
	want.Tiers.OffloadAfter, want.Tiers.OffloadBytes, want.Tiers.LocalRetention, want.Tiers.LocalRetentionBytes = 4*ms, 5, 6*ms, 7
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for _, bad := range []string{"min.compaction.lag.ms=4", "retention.ms=5", "retention.bytes=6", "local.retention.ms=-1", "remote.copy.lag.bytes=8"} {
		expectCode(t, bad, s.alter(bad), kerr.InvalidConfig)
	}
	s.conn.expectOverrides("t", configs)

	expectCode(t, "an empty policy", s.alter("cleanup.policy="), nil)
	if p := s.policy(); p.Expires() || p.Compacted() {
		t.Errorf("an empty cleanup.policy gives %+v", p.Compaction)
	}
}

func TestDisablingCopiesStopsOffloadAndCanBeUndone(t *testing.T) {
	s := startTiered(t)
	s.create(1)
	for _, step := range []struct {
		change, enabled string
		offload         bool
	}{
		{"remote.log.copy.disable=true", "true", false},
		{"remote.log.copy.disable", "true", true},
		{"remote.log.copy.disable=true", "true", false},
		{"remote.storage.enable=false", "false", false},
		{"remote.log.copy.disable=false", "false", false},
		{"remote.storage.enable", "true", true},
	} {
		expectCode(t, step.change, s.alter(step.change), nil)
		enabled := *s.conn.describeConfigs(kmsg.ConfigResourceTypeTopic, "t", remoteEnable).Configs[0].Value
		if offload := s.policy().Tiers.Offload; enabled != step.enabled || offload != step.offload {
			t.Errorf("after %s, offload is %v and is described as %s", step.change, offload, enabled)
		}
	}
}

func TestTopicThatPulsarCompactsIsDescribedAsCompacted(t *testing.T) {
	inherited := catalog.DefaultPolicy()
	configs := (&defaults{namespace: inherited}).topicConfigs(&metadata.Policies{CompactBytes: new(int64(1))})
	if c := configs[slices.IndexFunc(configs, func(c config) bool { return c.name == cleanupPolicy })]; c.value != "compact" {
		t.Errorf("got %q", c.value)
	}
}

func TestCompactedTopicIsReadToItsEndThroughGaps(t *testing.T) {
	s := startTiered(t)
	topic := s.create(1, "cleanup.policy=compact", "max.compaction.lag.ms=1", "delete.retention.ms=0")
	keyed := func(key string, value []byte) kmsg.Record { return kmsg.Record{Key: []byte(key), Value: value} }
	v := []byte("v")
	keyless := recordtest.Of(1, keyed("a", v), kmsg.Record{Value: v}).Compress(recordtest.Gzip)
	expectCode(t, "a record with no key", s.conn.tryProduce(produceRequest("t", 0, keyless.Bytes())).ErrorCode, kerr.InvalidRecord)
	s.conn.produce("t", 0, recordtest.Of(1, keyed("a", v)))
	s.conn.produce("t", 0, recordtest.Of(1, keyed("b", v), keyed("a", v), keyed("c", v)))
	s.conn.produce("t", 0, recordtest.Of(1, keyed("b", nil), keyed("c", nil)))

	eventually(t, "a client gets the one record that is left, and reaches the end", func() bool {
		var offsets []int64
		for at := int64(0); at < 6; {
			part := s.conn.fetch(fetchRequest(topic, at))[0]
			got, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: at}, &part, kgo.DefaultDecompressor(), nil)
			if got.Err != nil || next <= at || next > 6 {
				t.Fatalf("from %d the client goes to %d: %v", at, next, got.Err)
			}
			for _, r := range got.Records {
				offsets = append(offsets, r.Offset)
			}
			at = next
		}
		return slices.Equal(offsets, []int64{2})
	})
	deleted := call[*kmsg.DeleteRecordsResponse](s.conn, &kmsg.DeleteRecordsRequest{Version: 2, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}},
	}})
	expectCode(t, "deleting records", deleted.Topics[0].Partitions[0].ErrorCode, kerr.PolicyViolation)
}

func TestListOffsetsKnowsTheTiers(t *testing.T) {
	s := startTiered(t)
	topic := s.create(1, "remote.copy.lag.ms=0")
	expect := func(local, tiered, pending int64) {
		t.Helper()
		eventually(t, "the offsets are right", func() bool {
			return s.conn.listOffset("t", earliestOffset).Offset == 0 && s.conn.listOffset("t", earliestLocalOffset).Offset == local &&
				s.conn.listOffset("t", latestTieredOffset).Offset == tiered && s.conn.listOffset("t", pendingUploadOffset).Offset == pending
		})
	}
	s.conn.produce("t", 0, recordtest.New(nil, 1, 2, 3))
	expect(0, -1, 0)
	s.ok(s.log(topic, 0).Seal(t.Context()))
	s.conn.produce("t", 0, batchOf(1))
	expect(0, 2, 3)
	expectCode(t, "shrinking the local part", s.alter("local.retention.bytes=1"), nil)
	expect(3, 2, 3)
}

// fetchUntil repeats a Fetch until its first partition has records or an error.
func (s *tiered) fetchUntil(req *kmsg.FetchRequest) (parts []kmsg.FetchResponseTopicPartition) {
	eventually(s.t, "the bucket has answered", func() bool {
		parts = s.conn.fetch(req)
		return parts[0].ErrorCode != 0 || len(parts[0].RecordBatches) > 0
	})
	return parts
}

func TestSlowBucketHoldsUpNoOtherPartitionAndItsReadGoesOn(t *testing.T) {
	s := startTiered(t)
	topic := s.archived()
	gate := make(chan struct{})
	open := sync.OnceFunc(func() { close(gate) })
	defer open()
	s.store.Inject(func(offloadtest.Call) offloadtest.Fault { <-gate; return offloadtest.Fault{} })

	req := fetchRequest(topic, 0, 0)
	req.MinBytes, req.MaxWaitMillis, req.MaxBytes = 1, 3_600_000, 1500
	if parts := s.conn.fetch(req); parts[0].ErrorCode != 0 || len(parts[0].RecordBatches) > 0 || len(parts[1].RecordBatches) == 0 {
		t.Fatalf("with records at the tail: %+v", parts)
	}
	req = fetchRequest(topic, 0, 2)
	req.MinBytes, req.MaxWaitMillis, req.MaxBytes = 1, 10, 1500
	if parts := s.conn.fetch(req); parts[0].ErrorCode != 0 || parts[0].HighWatermark != 2 || len(parts[0].RecordBatches) > 0 {
		t.Fatalf("with none: %+v", parts)
	}
	req.MaxWaitMillis = 3_600_000
	s.conn.send(req)
	s.awaitRequests(kmsg.Fetch, 3)
	open()
	if got := basesOf(receive[*kmsg.FetchResponse](s.conn, req).Topics[0].Partitions[0].RecordBatches); !slices.Equal(got, []int64{0}) {
		t.Fatalf("once the bucket answers: %v", got)
	}

	// A client that never waits gets there too.
	if got := basesOf(s.fetchUntil(fetchRequest(topic, 1, 0))[0].RecordBatches); !slices.Equal(got, []int64{1}) {
		t.Fatalf("without waiting: %v", got)
	}
}

func TestFailedOrDamagedColdReadIsRetriableAndForItsPartitionAlone(t *testing.T) {
	for name, fault := range map[string]offloadtest.Fault{"failed": {Err: errors.New("injected")}, "damaged": {Damage: true}} {
		t.Run(name, func(t *testing.T) {
			s := startTiered(t)
			req := fetchRequest(s.archived(), 0, 0)
			s.store.Inject(func(offloadtest.Call) offloadtest.Fault { return fault })
			for version, want := range map[int16]*kerr.Error{18: kerr.KafkaStorageError, 5: kerr.NotLeaderForPartition} {
				req.Version = version
				parts := s.fetchUntil(req)
				if expectCode(t, "the cold partition", parts[0].ErrorCode, want); len(parts[0].RecordBatches) > 0 || len(basesOf(parts[1].RecordBatches)) != 2 {
					t.Fatalf("got %+v", parts)
				}
			}
			s.store.Inject(nil)
			if got := basesOf(s.fetchUntil(req)[0].RecordBatches); !slices.Equal(got, []int64{0, 1}) {
				t.Fatalf("once the bucket is well: %v", got)
			}
		})
	}
}

func TestFullBookieRefusesProducersRetriablyUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	topic, c := s.createTopic("t", 1), s.dial()
	c.produce("t", 0, batchOf(1))
	s.cluster.Disk.Mount("/", 3<<30) // less than the reserve of a large disk
	req := produceRequest("t", 0, batchOf(1).Bytes())
	req.TimeoutMillis = 1
	eventually(t, "a producer is told that the disk is full", func() bool {
		result := c.tryProduce(req)
		if result.ErrorCode != 0 && !kerr.TypedErrorForCode(result.ErrorCode).Retriable {
			t.Fatal(*result.ErrorMessage)
		}
		return result.ErrorCode == kerr.NotEnoughReplicas.Code && strings.Contains(*result.ErrorMessage, "full")
	})
	if part := c.fetch(fetchRequest(topic, 0))[0]; len(part.RecordBatches) == 0 {
		t.Errorf("reading from a full bookie: %+v", part)
	}
	s.cluster.Disk.Mount("/", 1<<40)
	eventually(t, "writes are back", func() bool { return c.tryProduce(req).ErrorCode == 0 })
}

func TestConsumerOfMergedOrArchivedLedgersIsNotToldThatItDiverged(t *testing.T) {
	s := startTiered(t)
	topic := s.create(1)
	var epochs []int32
	for range 9 {
		s.conn.produce("t", 0, batchOf(10))
		epochs = append(epochs, int32(s.log(topic, 0).Epoch()))
		s.forget()
	}
	check := func(where string, ledgers int) {
		eventually(t, "the ledgers are "+where, func() bool { return len(s.log(topic, 0).Ledgers()) <= ledgers })
		for offset, epoch := range epochs {
			req := fetchRequest(topic, int64(offset+1))
			req.Topics[0].Partitions[0].LastFetchedEpoch = epoch
			if p := s.conn.fetch(req)[0]; p.ErrorCode != 0 || p.DivergingEpoch.EndOffset >= 0 {
				t.Errorf("%s: having read offset %d of epoch %d: %+v", where, offset, epoch, p)
			}
			end := call[*kmsg.OffsetForLeaderEpochResponse](s.conn, &kmsg.OffsetForLeaderEpochRequest{
				Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
					Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: noEpoch, LeaderEpoch: epoch}},
				}},
			}).Topics[0].Partitions[0]
			if end.LeaderEpoch != epoch || end.EndOffset <= int64(offset) {
				t.Errorf("%s: epoch %d, which wrote offset %d, ends as %+v", where, epoch, offset, end)
			}
		}
	}
	check("merged", 2)
	expectCode(t, "offloading all", s.alter("local.retention.bytes=0"), nil)
	check("archived", 0)
}
