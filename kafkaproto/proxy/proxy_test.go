package proxy

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/kafkaproto"
)

func TestEveryAPIThatAGatewayServesHasARoute(t *testing.T) {
	routes := newRoutes()
	for _, api := range kafkaproto.NewCodec().Versions(&kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse).ApiKeys {
		if routes[kmsg.Key(api.ApiKey)] == nil {
			t.Errorf("%s has no route: add it to routes.go", kmsg.NameForKey(api.ApiKey))
		}
	}
}

// Each step has a topic or groups of its own, with some on each gateway.
func TestThreeGatewaysAreOneBroker(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, nil)
	for _, step := range []func(*rig){
		metadataNamesOnlyTheProxy, partitionsAreSplitAndJoined, fetchIsAnsweredByItsFirstRecord, fetchKeepsToItsLimit,
		listsAreWholeAndHaveNoRepeats, shareGroupReadsEveryGateway, endTxnOnAnOldConnectionIsRefused,
	} {
		step(r)
	}
}

func metadataNamesOnlyTheProxy(r *rig) {
	r.createTopic("described", 6)
	resp := ask[*kmsg.MetadataResponse](r.dial(), &kmsg.MetadataRequest{Version: 12})
	r.equal("brokers", len(resp.Brokers), 1)
	r.equal("the broker", fmt.Sprintf("%d %s:%d", resp.Brokers[0].NodeID, resp.Brokers[0].Host, resp.Brokers[0].Port), "0 "+r.addr)
	r.equal("the controller", resp.ControllerID, 0)
	for _, p := range resp.Topics[0].Partitions {
		r.equal("error, leader and replicas", []any{p.ErrorCode, p.Leader, p.Replicas}, "[0 0 [0]]")
	}
}

func partitionsAreSplitAndJoined(r *rig) {
	r.createTopic("split", 6)
	c, all := r.dial(), []int32{0, 1, 2, 3, 4, 5}
	const pipelined = 20
	for sequence := range int32(pipelined) {
		c.send(produceRequest("split", sequence, []byte("v"), all...))
	}
	for sequence := range pipelined {
		resp := c.receive(produceRequest("", 0, nil)).(*kmsg.ProduceResponse)
		r.equal("topics and partitions", []int{len(resp.Topics), len(resp.Topics[0].Partitions)}, "[1 6]")
		for _, p := range resp.Topics[0].Partitions {
			r.equal("error and offset", []int64{int64(p.ErrorCode), p.BaseOffset}, []int{0, sequence})
		}
	}

	// kadm sends each of these as one request, to the one broker.
	ctx, admin := r.bounded(), kadm.NewClient(r.client())
	ends, err := admin.ListEndOffsets(ctx, "split")
	r.must(err)
	deleted, err := admin.DeleteRecords(ctx, ends.Offsets())
	r.must(err)
	producers, err := admin.DescribeProducers(ctx, kadm.TopicsSet{"split": {0: {}, 1: {}, 2: {}, 3: {}, 4: {}, 5: {}}})
	r.must(err)
	var epochs kadm.OffsetForLeaderEpochRequest
	markers := kadm.TxnMarkers{ProducerID: 7}
	for _, p := range all {
		epochs.Add("split", p, ends["split"][p].LeaderEpoch)
		markers.Topics.Add("split", p)
	}
	epochEnds, err := admin.OffsetForLeaderEpoch(ctx, epochs)
	r.must(err)
	marked, err := admin.WriteTxnMarkers(ctx, markers)
	r.must(err)
	for _, p := range all {
		r.equal("the end", ends["split"][p].Offset, pipelined)
		r.equal("the new start", deleted["split"][p].LowWatermark, pipelined)
		r.equal("the producers", len(producers["split"].Partitions[p].ActiveProducers), 1)
		r.equal("the epoch's end", epochEnds["split"][p].EndOffset, pipelined)
		r.equal("the marker", []any{marked[7].Topics["split"].Partitions[p].Partition, marked[7].Topics["split"].Partitions[p].Err}, []any{p, nil})
	}
}

func served(resp *kmsg.FetchResponse) (partitions []int32) {
	for _, p := range resp.Topics[0].Partitions {
		if len(p.RecordBatches) > 0 {
			partitions = append(partitions, p.Partition)
		} else if p.RecordBatches == nil || p.ErrorCode != 0 {
			partitions = append(partitions, -1)
		}
	}
	return partitions
}

func fetchIsAnsweredByItsFirstRecord(r *rig) {
	r.createTopic("polled", 6)
	consumer, producer, offsets := r.dial(), r.dial(), make([]int64, 6)
	for p := range int32(6) {
		req := fetchRequest("polled", offsets...)
		consumer.send(req)
		ask[*kmsg.ProduceResponse](producer, produceRequest("polled", -1, []byte("v"), p))
		resp := consumer.receive(req).(*kmsg.FetchResponse)
		r.equal("session, topics and partitions", []int{int(resp.SessionID), len(resp.Topics), len(resp.Topics[0].Partitions)}, "[0 1 6]")
		r.equal("the partitions with records", served(resp), []int32{p})
		offsets[p]++
	}
}

func fetchKeepsToItsLimit(r *rig) {
	r.createTopic("large", 3)
	c, turns := r.dial(), map[int32]bool{}
	ask[*kmsg.ProduceResponse](c, produceRequest("large", -1, make([]byte, 100<<10), 0, 1, 2))
	req := fetchRequest("large", 0, 0, 0)
	req.MaxBytes = 50 << 10
	for range 3 {
		partitions := served(ask[*kmsg.FetchResponse](c, req))
		r.equal("batches beyond the limit", len(partitions), 1)
		turns[partitions[0]] = true
	}
	for p := range int32(3) {
		if first := slices.IndexFunc([]int32{0, 1, 2}, func(q int32) bool { return r.ownerOf("large", q) == r.ownerOf("large", p) }); !turns[int32(first)] {
			r.Fatalf("the gateway of partition %d never had its turn", p)
		}
	}
}

func listsAreWholeAndHaveNoRepeats(r *rig) {
	r.createTopic("listed", 6)
	ctx, c, admin := r.bounded(), r.dial(), kadm.NewClient(r.client())
	var names []string
	for owners := map[any]bool{}; len(owners) < len(r.gateways); {
		name := fmt.Sprintf("name%03d", len(names))
		names, owners[r.ownerOf(name, 0)] = append(names, name), true
		var offsets kadm.Offsets
		offsets.AddOffset("listed", 0, 5, -1)
		r.must(admin.CommitAllOffsets(ctx, name, offsets))
		made := ask[*kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{Version: 2, TransactionalID: &name, TransactionTimeoutMillis: 60_000})
		r.must(kerr.ErrorForCode(made.ErrorCode))
	}
	var groups, txns []string
	for _, g := range ask[*kmsg.ListGroupsResponse](c, &kmsg.ListGroupsRequest{Version: 4}).Groups {
		groups = append(groups, g.Group)
	}
	for _, t := range ask[*kmsg.ListTransactionsResponse](c, &kmsg.ListTransactionsRequest{}).TransactionStates {
		txns = append(txns, t.TransactionalID)
	}
	r.equal("the groups", slices.Sorted(slices.Values(groups)), names)
	r.equal("the transactions", slices.Sorted(slices.Values(txns)), names)
	dirs := ask[*kmsg.DescribeLogDirsResponse](c, &kmsg.DescribeLogDirsRequest{
		Version: 3, Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: "listed", Partitions: []int32{0, 1, 2, 3, 4, 5}}},
	}).Dirs
	r.equal("directories, topics and partitions", []int{len(dirs), len(dirs[0].Topics), len(dirs[0].Topics[0].Partitions)}, "[1 1 6]")

	// A gateway that is asked about another's answers NOT_COORDINATOR.
	codes := map[string][]int16{}
	fetch, shareOffsets := &kmsg.OffsetFetchRequest{Version: 8}, &kmsg.DescribeShareGroupOffsetsRequest{}
	for _, name := range names {
		fetch.Groups = append(fetch.Groups, kmsg.OffsetFetchRequestGroup{Group: name})
		shareOffsets.Groups = append(shareOffsets.Groups, kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: name})
	}
	for _, g := range ask[*kmsg.OffsetFetchResponse](c, fetch).Groups {
		codes[g.Group] = append(codes[g.Group], g.ErrorCode)
	}
	for _, g := range ask[*kmsg.DescribeGroupsResponse](c, &kmsg.DescribeGroupsRequest{Version: 5, Groups: names}).Groups {
		codes[g.Group] = append(codes[g.Group], g.ErrorCode)
	}
	for _, g := range ask[*kmsg.ConsumerGroupDescribeResponse](c, &kmsg.ConsumerGroupDescribeRequest{Groups: names}).Groups {
		codes[g.Group] = append(codes[g.Group], g.ErrorCode)
	}
	for _, g := range ask[*kmsg.ShareGroupDescribeResponse](c, &kmsg.ShareGroupDescribeRequest{Version: 1, GroupIDs: names}).Groups {
		codes[g.GroupID] = append(codes[g.GroupID], g.ErrorCode)
	}
	for _, g := range ask[*kmsg.DescribeShareGroupOffsetsResponse](c, shareOffsets).Groups {
		codes[g.GroupID] = append(codes[g.GroupID], g.ErrorCode)
	}
	for _, t := range ask[*kmsg.DescribeTransactionsResponse](c, &kmsg.DescribeTransactionsRequest{TransactionalIDs: names}).TransactionStates {
		codes[t.TransactionalID] = append(codes[t.TransactionalID], t.ErrorCode)
	}
	for _, g := range ask[*kmsg.DeleteGroupsResponse](c, &kmsg.DeleteGroupsRequest{Version: 2, Groups: names}).Groups {
		codes[g.Group] = append(codes[g.Group], g.ErrorCode)
	}
	r.equal("those that were answered for", slices.Sorted(maps.Keys(codes)), names)
	for name, codes := range codes {
		if len(codes) != 7 || slices.Contains(codes, kerr.NotCoordinator.Code) {
			r.Fatalf("%s got the codes %v", name, codes)
		}
	}
}

func shareGroupReadsEveryGateway(r *rig) {
	r.createTopic("shared", 3)
	ctx, c := r.bounded(), r.dial()
	start := kmsg.AlterShareGroupOffsetsRequestTopic{Topic: "shared", Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{}, {Partition: 1}, {Partition: 2}}}
	ask[*kmsg.AlterShareGroupOffsetsResponse](c, &kmsg.AlterShareGroupOffsetsRequest{GroupID: "workers", Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{start}})
	member := r.client(kgo.ShareGroup("workers"), kgo.ConsumeTopics("shared"), kgo.ShareMaxRecords(2), kgo.ShareMaxRecordsStrict(),
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
			for _, result := range results {
				if result.Err != nil {
					r.Errorf("acknowledging in partition %d: %v", result.Partition, result.Err)
				}
			}
		}))
	for round := range int64(3) {
		ask[*kmsg.ProduceResponse](c, produceRequest("shared", -1, []byte("v"), 0, 1, 2))
		for got := map[int32]bool{}; len(got) < 3; {
			records := member.PollFetches(ctx).Records()
			r.must(ctx.Err())
			if len(records) > 2 {
				r.Fatalf("%d records came at once, over the strict limit", len(records))
			}
			for _, record := range records {
				r.equal("offset, deliveries and repeats", []any{record.Offset, record.DeliveryCount(), got[record.Partition]}, []any{round, 1, false})
				got[record.Partition] = true
				record.Ack(kgo.AckAccept)
			}
			r.must(member.FlushAcks(ctx))
		}
		r.move("shared", int32(round))
	}
	member.Close()
}

// The old connection has yet to dial the coordinator, so only its age tells it from the new.
func endTxnOnAnOldConnectionIsRefused(r *rig) {
	r.createTopic("transacted", 1)
	old, name := r.dial(), "late"
	ask[*kmsg.ApiVersionsResponse](old, &kmsg.ApiVersionsRequest{})
	c := r.dial()
	p := ask[*kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{Version: 2, TransactionalID: &name, TransactionTimeoutMillis: 60_000})
	begin := func(c *conn) {
		r.eventually("a transaction is open", func() bool {
			return ask[*kmsg.AddPartitionsToTxnResponse](c, &kmsg.AddPartitionsToTxnRequest{
				TransactionalID: name, ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch,
				Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "transacted", Partitions: []int32{0}}},
			}).Topics[0].Partitions[0].ErrorCode == 0
		})
	}
	end := &kmsg.EndTxnRequest{Version: 1, TransactionalID: name, ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch, Commit: true}
	begin(c)
	r.equal("the first end", ask[*kmsg.EndTxnResponse](c, end).ErrorCode, 0)
	c = r.dial()
	begin(c)
	old.send(end)
	old.expectClosed()
	end.Commit = false
	r.equal("the second end", ask[*kmsg.EndTxnResponse](c, end).ErrorCode, 0)
}
