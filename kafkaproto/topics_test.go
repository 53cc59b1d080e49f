package kafkaproto

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway"
	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/metadata"
)

func newTopic(name string, partitions int32, configs ...string) kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 3}
	for _, c := range configs {
		name, value, _ := strings.Cut(c, "=")
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	return t
}

func (c *testConn) createTopics(validateOnly bool, topics ...kmsg.CreateTopicsRequestTopic) []kmsg.CreateTopicsResponseTopic {
	c.t.Helper()
	return call[*kmsg.CreateTopicsResponse](c, &kmsg.CreateTopicsRequest{Version: 7, ValidateOnly: validateOnly, Topics: topics}).Topics
}

func TestCreateTopics(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{gateway: func(cfg *gateway.Config) { cfg.DefaultPartitions = 4 }})
	s.createTopic("taken", 1)
	c := s.dial()
	assigned := func(name string, partitions ...int32) kmsg.CreateTopicsRequestTopic {
		t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
		for _, p := range partitions {
			t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: p, Replicas: []int32{1}})
		}
		return t
	}
	cases := []struct {
		topic      kmsg.CreateTopicsRequestTopic
		want       *kerr.Error
		partitions int32
	}{
		{newTopic("three", 3), nil, 3},
		{newTopic("default", -1), nil, 4},
		{assigned("assigned", 1, 0), nil, 2},
		{assigned("gap", 0, 2), kerr.InvalidReplicaAssignment, -1},
		{newTopic("taken", 1), kerr.TopicAlreadyExists, -1},
		{newTopic("a/b", 1), kerr.InvalidTopicException, -1},
		{newTopic(strings.Repeat("x", 250), 1), kerr.InvalidTopicException, -1},
		{newTopic("none", 0), kerr.InvalidPartitions, -1},
		{newTopic("tiered", 1, "remote.storage.enable=true"), kerr.InvalidConfig, -1},
		{kmsg.CreateTopicsRequestTopic{Topic: "no-copies", NumPartitions: 1}, kerr.InvalidReplicationFactor, -1},
		{newTopic("twice", 1), kerr.InvalidRequest, -1},
		{newTopic("twice", 2), kerr.InvalidRequest, -1},
	}
	var topics []kmsg.CreateTopicsRequestTopic
	for _, tc := range cases {
		topics = append(topics, tc.topic)
	}
	for _, validateOnly := range []bool{true, false} {
		for i, got := range c.createTopics(validateOnly, topics...) {
			expectCode(t, got.Topic, got.ErrorCode, cases[i].want)
			if got.NumPartitions != cases[i].partitions || got.Configs == nil || (got.ErrorCode != 0) != (got.ErrorMessage != nil) {
				t.Errorf("got %+v", got)
			}
			if !validateOnly && got.ErrorCode == 0 && c.metadata(false, got.Topic)[0].TopicID != got.TopicID {
				t.Errorf("Metadata has another id for %s", got.Topic)
			}
		}
	}
	crowd := c.createTopics(false, slices.Repeat(topics[:1], maxChanges+1)...)
	expectCode(t, "too many at once", crowd[0].ErrorCode, kerr.PolicyViolation)
	if all := c.metadata(false); len(all) != 4 {
		t.Errorf("there are %d topics", len(all))
	}
}

func TestDeletedTopicIsGoneAndItsNameStartsAfresh(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	a, b, c := s.createTopic("a", 1), s.createTopic("b", 1), s.dial()
	c.produce("a", 0, batchOf(1))
	req := &kmsg.DeleteTopicsRequest{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("a")}, {TopicID: b.ID}}}
	got := call[*kmsg.DeleteTopicsResponse](c, req).Topics
	if got[0].ErrorCode != 0 || got[0].TopicID != a.ID || got[1].ErrorCode != 0 || *got[1].Topic != "b" {
		t.Fatalf("got %+v", got)
	}
	got = call[*kmsg.DeleteTopicsResponse](c, req).Topics
	expectCode(t, "again by name", got[0].ErrorCode, kerr.UnknownTopicOrPartition)
	expectCode(t, "again by id", got[1].ErrorCode, kerr.UnknownTopicID)

	s.createTopic("a", 1)
	if offset := c.produce("a", 0, batchOf(1)); offset != 0 {
		t.Errorf("the new topic begins at %d", offset)
	}
	expectCode(t, "fetching by the old id", c.fetch(fetchRequest(a, 0))[0].ErrorCode, kerr.UnknownTopicID)
}

func TestCreatePartitionsOnlyGrows(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	s.createTopic("t", 2)
	c := s.dial()
	grow := func(name string, count int32, validateOnly bool) int16 {
		return call[*kmsg.CreatePartitionsResponse](c, &kmsg.CreatePartitionsRequest{
			Version: 3, ValidateOnly: validateOnly, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: count}},
		}).Topics[0].ErrorCode
	}
	for _, validateOnly := range []bool{true, false} {
		expectCode(t, "the same", grow("t", 2, validateOnly), kerr.InvalidPartitions)
		expectCode(t, "too many", grow("t", 1<<30, validateOnly), kerr.InvalidPartitions)
		expectCode(t, "unknown", grow("none", 3, validateOnly), kerr.UnknownTopicOrPartition)
		expectCode(t, "more", grow("t", 3, validateOnly), nil)
	}
	c.produce("t", 2, batchOf(1))
}

func TestMetadata(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	topic, c := s.createTopic("t", 2), s.dial()
	resp := call[*kmsg.MetadataResponse](c, metadataRequest(true, "t", "t", "made", "not legal"))
	if b := resp.Brokers; len(b) != 1 || fmt.Sprintf("%s:%d", b[0].Host, b[0].Port) != s.addr || resp.ControllerID != b[0].NodeID || len(resp.Topics) != 3 {
		t.Fatalf("got %+v", resp)
	}
	if p := resp.Topics[0].Partitions[1]; p.Partition != 1 || p.Leader != 1 || p.LeaderEpoch < 1 || !slices.Equal(p.ISR, []int32{1}) {
		t.Errorf("got %+v", p)
	}
	if made := resp.Topics[1]; made.ErrorCode != 0 || len(made.Partitions) != 1 {
		t.Errorf("auto-creation gave %+v", made)
	}
	expectCode(t, "an illegal name", resp.Topics[2].ErrorCode, kerr.InvalidTopicException)

	for version := range int16(14) {
		none := call[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{}}).Topics
		all := call[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{Version: version}).Topics
		if len(all) != 2 || (len(none) == 0) != (version > 0) {
			t.Errorf("version %d: a null list gives %d topics and an empty one %d", version, len(all), len(none))
		}
	}
	byID := call[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{TopicID: topic.ID}, {TopicID: [16]byte{1}}}}).Topics
	if *byID[0].Topic != "t" || byID[1].Topic != nil || byID[1].ErrorCode != kerr.UnknownTopicID.Code {
		t.Errorf("by id: %+v", byID)
	}

	cluster := call[*kmsg.DescribeClusterResponse](c, &kmsg.DescribeClusterRequest{Version: 2, EndpointType: brokerEndpoints})
	if cluster.ClusterID != *resp.ClusterID || len(cluster.Brokers) != 1 || cluster.Brokers[0].Port != resp.Brokers[0].Port {
		t.Errorf("DescribeCluster: %+v", cluster)
	}
	controllers := call[*kmsg.DescribeClusterResponse](c, &kmsg.DescribeClusterRequest{Version: 2, EndpointType: controllerEndpoints})
	expectCode(t, "asking for controllers", controllers.ErrorCode, kerr.MismatchedEndpointType)
}

func TestEachGatewayServesItsOwnPartitions(t *testing.T) {
	t.Parallel()
	one := startServer(t, testOptions{})
	two := startServer(t, testOptions{cluster: one.cluster, gateway: func(cfg *gateway.Config) { cfg.Self.Node, cfg.AutoCreate = 2, false }})
	conns := map[int32]*testConn{1: one.dial(), 2: two.dial()}
	expectCode(t, "with auto-creation off", conns[2].metadata(true, "t")[0].ErrorCode, kerr.UnknownTopicOrPartition)
	topic := one.createTopic("t", 2)
	expectCode(t, "a topic just made elsewhere", conns[2].metadata(false, "t")[0].ErrorCode, nil)

	eventually(t, "each gateway takes one partition and refuses the other", func() bool {
		partitions := conns[1].metadata(false, "t")[0].Partitions
		if partitions[0].Leader+partitions[1].Leader != 3 {
			return false
		}
		for _, p := range partitions {
			req := produceRequest("t", p.Partition, batchOf(1).Bytes())
			owner, other := conns[p.Leader], conns[3-p.Leader]
			if owner.tryProduce(req).ErrorCode != 0 || other.tryProduce(req).ErrorCode != kerr.NotLeaderForPartition.Code ||
				other.fetch(fetchRequest(topic, 0, 0))[p.Partition].ErrorCode != kerr.NotLeaderForPartition.Code {
				return false
			}
		}
		return true
	})
}

func TestWithoutEtcdDataFlowsButNothingIsCalledLatestOrAbsent(t *testing.T) {
	t.Parallel()
	cluster := gatewaytest.New(t)
	g, err := gateway.Start(t.Context(), gateway.Config{
		Store: cluster.Store, Self: metadata.Gateway{Node: 1, KafkaAddr: "127.0.0.1:9092"},
		LocalBookie: cluster.Bookie, LocalBookieID: cluster.Bookie.ID(), Quorum: metadata.Quorum{Ensemble: 1, Write: 1, Ack: 1},
		Defaults: catalog.DefaultPolicy(), DefaultPartitions: 1, CacheBytes: 1 << 20, LeaseTTL: time.Minute,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = g.Close(ended) // it cannot give up its slots
	})
	s := startServer(t, testOptions{cluster: cluster, config: Config{Gateway: g}})
	topic, c := s.createTopic("t", 1), s.dial()
	c.produce("t", 0, batchOf(1))
	if err := cluster.Store.Close(); err != nil {
		t.Fatal(err)
	}

	latest, beyond, unknown := listOffsetsRequest("t", latestOffset), fetchRequest(topic, 9), metadataRequest(false, "none", "t")
	latest.TimeoutMillis = 1
	conns := []*testConn{s.dial(), s.dial(), s.dial()}
	for i, req := range []kmsg.Request{latest, beyond, unknown} {
		conns[i].send(req)
	}
	c.produce("t", 0, batchOf(1))
	if got := basesOf(c.fetch(fetchRequest(topic, 0))[0].RecordBatches); len(got) != 2 {
		t.Errorf("fetched %v", got)
	}
	expectCode(t, "latest", receive[*kmsg.ListOffsetsResponse](conns[0], latest).Topics[0].Partitions[0].ErrorCode, kerr.NotLeaderForPartition)
	expectCode(t, "beyond the end", receive[*kmsg.FetchResponse](conns[1], beyond).Topics[0].Partitions[0].ErrorCode, kerr.NotLeaderForPartition)
	topics := receive[*kmsg.MetadataResponse](conns[2], unknown).Topics
	expectCode(t, "an unknown topic", topics[0].ErrorCode, kerr.LeaderNotAvailable)
	if topics[1].ErrorCode != 0 || topics[1].Partitions[0].Leader != 1 {
		t.Errorf("a known topic: %+v", topics[1])
	}
}

func TestDescribeTopicPartitionsPagesThroughEverything(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	for name, partitions := range map[string]int32{"c": 1, "a": 3, "b": 1} {
		s.createTopic(name, partitions)
	}
	c := s.dial()
	req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 2}
	var got []string
	for range 5 {
		resp := call[*kmsg.DescribeTopicPartitionsResponse](c, req)
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				got = append(got, fmt.Sprintf("%s%d@%d", *topic.Topic, p.Partition, p.LeaderID))
			}
		}
		if resp.NextCursor == nil {
			break
		}
		got = append(got, "|")
		req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: resp.NextCursor.Topic, Partition: resp.NextCursor.Partition}
	}
	if want := "a0@1 a1@1 | a2@1 b0@1 | c0@1"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
	req.Topics = []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: "none"}}
	expectCode(t, "a cursor outside the list", call[*kmsg.DescribeTopicPartitionsResponse](c, req).Topics[0].ErrorCode, kerr.InvalidRequest)
	req.Cursor = nil
	expectCode(t, "an unknown topic", call[*kmsg.DescribeTopicPartitionsResponse](c, req).Topics[0].ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestListOfAllTopicsHasOneThatAnotherGatewayHasJustMade(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	other := s.cluster.Start(t, func(cfg *gateway.Config) { cfg.Self.Node = 2 })
	c := s.dial()
	for i := range 100 {
		_, err := other.Catalog().Create(t.Context(), metadata.TopicName{Namespace: catalog.Default(), Name: fmt.Sprint("t", i)}, 1, metadata.Policies{})
		if got := len(c.metadata(false)); err != nil || got != i+1 {
			t.Fatalf("listed %d topics of %d, after %v", got, i+1, err)
		}
	}
}
