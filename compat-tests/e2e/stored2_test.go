package e2e

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/compat-tests/harness"
)

const (
	storedSet2 = "testdata/standalone-2"
	// storedTimeout is of the transactions that are open in it. They time out once it is opened.
	storedTimeout = 3 * time.Second
)

// facts2 are what the server chose when the second data set was written.
type facts2 struct {
	Producer                  producer // of the transaction that was left open
	ConsumerEpoch, ShareEpoch int32
	AppendTimes               []int64
}

func (c *conn) consumerHeartbeat(epoch int32) *kmsg.ConsumerGroupHeartbeatResponse {
	c.t.Helper()
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Version, req.Group, req.MemberID, req.MemberEpoch = 1, "consumers", "member", epoch
	if epoch == 0 {
		req.RebalanceTimeoutMillis, req.SubscribedTopicNames, req.Topics = 60_000, []string{"jobs"}, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	}
	resp := call[*kmsg.ConsumerGroupHeartbeatResponse](c, req)
	succeeds(c.t, "a consumer's heartbeat", resp.ErrorCode)
	return resp
}

func (c *conn) shareHeartbeat(epoch int32) *kmsg.ShareGroupHeartbeatResponse {
	c.t.Helper()
	req := kmsg.NewPtrShareGroupHeartbeatRequest()
	req.Version, req.GroupID, req.MemberID, req.MemberEpoch = 1, "workers", "member", epoch
	if epoch == 0 {
		req.SubscribedTopicNames = []string{"jobs"}
	}
	resp := call[*kmsg.ShareGroupHeartbeatResponse](c, req)
	succeeds(c.t, "a share member's heartbeat", resp.ErrorCode)
	return resp
}

// pollShared returns the first n records that a new member of the share group gets.
func pollShared(t *testing.T, n *harness.Node, count int) (client *kgo.Client, records []*kgo.Record) {
	t.Helper()
	client = newClient(t, []string{n.KafkaAddr}, kgo.ShareGroup("workers"), kgo.ConsumeTopics("jobs"), kgo.FetchMaxWait(50*time.Millisecond))
	for ctx := bounded(t); len(records) < count; {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return client, records
}

func (c *conn) appendTimes() (times []int64) {
	for _, r := range recordsOf(c.t, c.fetch(fetchRequest("stamped", 0)), 0) {
		equal(c.t, "timestamp type", r.Attrs.TimestampType(), 1)
		times = append(times, r.Timestamp.UnixMilli())
	}
	return times
}

func TestSecondStoredDataSetOpensWithTodaysBinary(t *testing.T) {
	sluiceOnly(t)
	if *update == "2" {
		writeDataSet2(t)
	}
	var was facts2
	n := openDataSet(t, storedSet2, &was, "--offsets-retention", "unlimited")
	c, a := dial(t, n), newApp(t, n)

	c.awaitCoordinator("consumers")
	equal(t, "the consumer's epoch", c.consumerHeartbeat(was.ConsumerEpoch).MemberEpoch, was.ConsumerEpoch)
	equal(t, "the share member's epoch", c.shareHeartbeat(was.ShareEpoch).MemberEpoch, was.ShareEpoch)
	c.shareHeartbeat(-1)
	equal(t, "a group's config", c.describeConfigs(kmsg.ConfigResourceTypeGroupConfig, "workers")["share.auto.offset.reset"], "earliest")
	_, records := pollShared(t, n, 1)
	equal(t, "the share group's record", fmt.Sprintf("%s %v", records[0].Value, records[0].DeliveryCount() > 1), "released true")
	equal(t, "a commit with its own retention", c.committed("kept", "jobs").Offset, 2)
	equal(t, "append times", fmt.Sprint(c.appendTimes()), fmt.Sprint(was.AppendTimes))

	consumer := a.subscribe(sharing("ledger", "audit"))
	var unacked []string
	for range 2 { // each is let go by a transaction that times out, in either order
		m, err := consumer.Receive(bounded(t))
		must(t, err)
		unacked = append(unacked, string(m.Payload()))
	}
	slices.Sort(unacked)
	equal(t, "what is unacknowledged", strings.Join(unacked, ", "), "plain, pulsar committed")
	var committed []string
	for _, m := range a.readAll("ledger") {
		committed = append(committed, string(m.Payload()))
	}
	equal(t, "what is committed", strings.Join(committed, ", "), "kafka committed, pulsar committed, plain")
	equal(t, "the group's offset", c.committed("transacted", "jobs").Offset, 1)
	init := kmsg.NewPtrInitProducerIDRequest()
	init.Version, init.TransactionalID, init.TransactionTimeoutMillis = 5, new("writer"), 60_000
	if now := call[*kmsg.InitProducerIDResponse](c, init); now.ProducerID != was.Producer.ID || now.ProducerEpoch <= was.Producer.Epoch {
		t.Errorf("the producer was %+v, and starts again as %+v", was.Producer, now)
	}
}

func writeDataSet2(t *testing.T) {
	t.Helper()
	n := harness.RunStandalone(t, "--journal-segment-bytes", "1MiB").Nodes[0]
	c, a, ctx := dial(t, n), newApp(t, n), bounded(t)
	for name, configs := range map[string][]string{"jobs": nil, "ledger": nil, "stamped": {"message.timestamp.type=LogAppendTime"}} {
		succeeds(t, "create "+name, c.create(createRequest(name, 1, append(configs, keepForEver)...)).ErrorCode)
	}
	var was facts2
	c.produceAt("stamped", batchAt(10), 0)
	a.send("stamped", true, "by Pulsar")
	was.AppendTimes = c.appendTimes()

	c.produceAt("jobs", batchOf("accepted", "released", "rejected"), 0)
	c.awaitCoordinator("workers")
	succeeds(t, "a group's config", call[*kmsg.IncrementalAlterConfigsResponse](c, &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "workers",
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "share.auto.offset.reset", Value: new("earliest")}},
		}},
	}).Resources[0].ErrorCode)
	worker, records := pollShared(t, n, 3)
	for i, status := range []kgo.AckStatus{kgo.AckAccept, kgo.AckRelease, kgo.AckReject} {
		records[i].Ack(status)
	}
	must(t, worker.FlushAcks(ctx))
	worker.Close()
	was.ShareEpoch, was.ConsumerEpoch = c.shareHeartbeat(0).MemberEpoch, c.consumerHeartbeat(0).MemberEpoch
	succeeds(t, "a commit with its own retention", call[*kmsg.OffsetCommitResponse](c, &kmsg.OffsetCommitRequest{
		Version: 4, Group: "kept", Generation: -1, RetentionTimeMillis: math.MaxInt32 * 1000,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "jobs", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 2}}}},
	}).Topics[0].Partitions[0].ErrorCode)

	writer := newClient(t, []string{n.KafkaAddr}, kgo.TransactionalID("writer"), kgo.TransactionTimeout(storedTimeout))
	byKafka := func(value string, offset int64) {
		must(t, writer.BeginTransaction())
		must(t, writer.ProduceSync(ctx, &kgo.Record{Topic: "ledger", Value: []byte(value)}).FirstErr())
		var err error
		was.Producer.ID, was.Producer.Epoch, err = writer.ProducerID(ctx)
		must(t, err)
		succeeds(t, "stage an offset", call[*kmsg.TxnOffsetCommitResponse](c, &kmsg.TxnOffsetCommitRequest{
			Version: 5, TransactionalID: "writer", ProducerID: was.Producer.ID, ProducerEpoch: was.Producer.Epoch, Group: "transacted", Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "jobs", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
		}).Topics[0].Partitions[0].ErrorCode)
	}
	byKafka("kafka committed", 1)
	must(t, writer.EndTransaction(ctx, kgo.TryCommit))
	byKafka("kafka aborted", 2)
	must(t, writer.EndTransaction(ctx, kgo.TryAbort))

	a.rest(http.MethodPut, topicPath("ledger")+"/unload", "") // so that the abort is in a checkpoint too
	x := a.transacting("pulsar://" + n.PulsarAddr)
	consumer, sender := x.subscribe(sharing("ledger", "audit")), x.producer(pulsar.ProducerOptions{Topic: "ledger"})
	byPulsar := func(value, acks string) pulsar.Transaction {
		txn, err := x.client.NewTransaction(storedTimeout)
		must(t, err)
		x.ackIn(txn, consumer, x.expect(consumer, acks)...)
		x.publishIn(txn, sender, value)
		return txn
	}
	must(t, byPulsar("pulsar committed", "kafka committed").Commit(ctx))
	byPulsar("pulsar open", "pulsar committed")
	byKafka("kafka open", 3)
	succeeds(t, "a plain record", c.produce("ledger", batchOf("plain")).ErrorCode)
	a.saveDataSet(n, storedSet2, was)
}
