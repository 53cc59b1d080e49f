package kafkaproto

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
)

// transactor is a bare transactional producer of topic "t", by either version of the protocol.
type transactor struct {
	*testConn
	v2        bool
	name      string
	producer  int64
	epoch     int16
	sequences map[int32]int32
}

func (s *testServer) transactor(name string, v2 bool) *transactor {
	s.t.Helper()
	x := &transactor{testConn: s.dial(), v2: v2, name: name}
	expectCode(s.t, "init", x.init(-1, -1, 60_000), nil)
	return x
}

func (x *transactor) version(v1, v2 int16) int16 {
	if x.v2 {
		return v2
	}
	return v1
}

func (x *transactor) init(producer int64, epoch int16, timeout int32) int16 {
	resp := call[*kmsg.InitProducerIDResponse](x.testConn, &kmsg.InitProducerIDRequest{
		Version: 5, TransactionalID: &x.name, TransactionTimeoutMillis: timeout, ProducerID: producer, ProducerEpoch: epoch,
	})
	if resp.ErrorCode == 0 {
		x.producer, x.epoch, x.sequences = resp.ProducerID, resp.ProducerEpoch, map[int32]int32{}
	}
	return resp.ErrorCode
}

func (x *transactor) add(partitions ...int32) (codes []int16) {
	resp := call[*kmsg.AddPartitionsToTxnResponse](x.testConn, &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: x.name, ProducerID: x.producer, ProducerEpoch: x.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "t", Partitions: partitions}},
	})
	for _, p := range resp.Topics[0].Partitions {
		codes = append(codes, p.ErrorCode)
	}
	return codes
}

func (x *transactor) tryWrite(partition int32, version int16) int16 {
	b := batchOf(1).From(x.producer, x.epoch, x.sequences[partition])
	b.Attributes = 0x10
	req := produceRequest("t", partition, b.Bytes())
	req.Version, req.TransactionID = version, &x.name
	code := x.tryProduce(req).ErrorCode
	if code == 0 {
		x.sequences[partition]++
	}
	return code
}

func (x *transactor) put(partition int32) {
	x.t.Helper()
	if !x.v2 {
		expectCode(x.t, "add", x.add(partition)[0], nil)
	}
	expectCode(x.t, "produce", x.tryWrite(partition, x.version(11, 12)), nil)
}

func (x *transactor) endRequest(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{Version: x.version(4, 5), TransactionalID: x.name, ProducerID: x.producer, ProducerEpoch: x.epoch, Commit: commit}
}

func (x *transactor) tryEnd(req *kmsg.EndTxnRequest) int16 {
	resp := call[*kmsg.EndTxnResponse](x.testConn, req)
	if resp.ErrorCode == 0 && x.v2 && resp.ProducerEpoch != x.epoch {
		x.producer, x.epoch, x.sequences = resp.ProducerID, resp.ProducerEpoch, map[int32]int32{}
	}
	return resp.ErrorCode
}

func (x *transactor) end(commit bool) {
	x.t.Helper()
	expectCode(x.t, "end", x.tryEnd(x.endRequest(commit)), nil)
	x.awaitState("CompleteCommit", "CompleteAbort")
}

func (x *transactor) describe() kmsg.DescribeTransactionsResponseTransactionState {
	return call[*kmsg.DescribeTransactionsResponse](x.testConn, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.name}}).TransactionStates[0]
}

func (x *transactor) awaitState(states ...string) {
	x.t.Helper()
	eventually(x.t, "the transaction is "+states[0], func() bool { return slices.Contains(states, x.describe().State) })
}

func (x *transactor) stage(offset int64, add bool) int16 {
	if add && !x.v2 {
		resp := call[*kmsg.AddOffsetsToTxnResponse](x.testConn, &kmsg.AddOffsetsToTxnRequest{
			Version: 4, TransactionalID: x.name, ProducerID: x.producer, ProducerEpoch: x.epoch, Group: "g",
		})
		expectCode(x.t, "add offsets", resp.ErrorCode, nil)
	}
	return call[*kmsg.TxnOffsetCommitResponse](x.testConn, &kmsg.TxnOffsetCommitRequest{
		Version: x.version(4, 5), TransactionalID: x.name, ProducerID: x.producer, ProducerEpoch: x.epoch, Group: "g", Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
	}).Topics[0].Partitions[0].ErrorCode
}

func (c *testConn) groupOffset(stable bool) kmsg.OffsetFetchResponseTopicPartition {
	return call[*kmsg.OffsetFetchResponse](c, &kmsg.OffsetFetchRequest{
		Version: 7, Group: "g", RequireStable: stable, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}},
	}).Topics[0].Partitions[0]
}

// seen describes what a consumer that reads committed gets from partition 0.
func (c *testConn) seen(topic *catalog.Topic, from int64) string {
	var p kmsg.FetchResponseTopicPartition
	var bases, aborted []int64
	for { // a Fetch may stop at the end of a ledger
		req := fetchRequest(topic, from)
		req.IsolationLevel = readCommitted
		if p = c.fetch(req)[0]; len(p.RecordBatches) == 0 {
			break
		}
		for _, a := range p.AbortedTransactions {
			aborted = append(aborted, a.FirstOffset)
		}
		bases = append(bases, basesOf(p.RecordBatches)...)
		from = bases[len(bases)-1] + 1
	}
	latest := listOffsetsRequest(topic.Name.Name, latestOffset)
	latest.IsolationLevel = readCommitted
	if got := call[*kmsg.ListOffsetsResponse](c, latest).Topics[0].Partitions[0].Offset; got != p.LastStableOffset {
		c.t.Errorf("ListOffsets says %d, and Fetch %d", got, p.LastStableOffset)
	}
	return fmt.Sprintf("batches %v aborted %v stable %d end %d", bases, slices.Compact(aborted), p.LastStableOffset, p.HighWatermark)
}

func (c *testConn) expectSeen(topic *catalog.Topic, from int64, want string) {
	c.t.Helper()
	if got := c.seen(topic, from); got != want {
		c.t.Errorf("got %s, want %s", got, want)
	}
}

func bothTxnVersions(t *testing.T, test func(t *testing.T, s *testServer, topic *catalog.Topic, v2 bool)) {
	t.Parallel()
	for _, v2 := range []bool{false, true} {
		t.Run(fmt.Sprint("v2=", v2), func(t *testing.T) {
			t.Parallel()
			s := startServer(t, testOptions{})
			test(t, s, s.createTopic("t", 2), v2)
		})
	}
}

func TestCommittedReadsStopAtAnOpenTransactionAndNameTheAborted(t *testing.T) {
	bothTxnVersions(t, func(t *testing.T, s *testServer, topic *catalog.Topic, v2 bool) {
		x := s.transactor("x", v2)
		x.produce("t", 0, batchOf(1))
		x.put(0)
		x.produce("t", 0, batchOf(1))
		x.put(0)
		x.expectSeen(topic, 0, "batches [0] aborted [] stable 1 end 4")
		x.expectSeen(topic, 3, "batches [] aborted [] stable 1 end 4")
		if got := basesOf(x.fetch(fetchRequest(topic, 0))[0].RecordBatches); len(got) != 4 {
			t.Errorf("an uncommitted read got %v", got)
		}

		s = s.restart()
		x.testConn = s.dial()
		x.expectSeen(topic, 0, "batches [0] aborted [] stable 1 end 4")
		x.end(false)
		x.put(0)
		x.end(true)
		x.put(0)
		x.end(false)
		x.expectSeen(topic, 0, "batches [0 1 2 3 4 5 6 7 8] aborted [1 7] stable 9 end 9")
		x.expectSeen(topic, 3, "batches [3 4 5 6 7 8] aborted [1 7] stable 9 end 9")
		s.restart().dial().expectSeen(topic, 5, "batches [5 6 7 8] aborted [7] stable 9 end 9")
	})
}

func TestNewProducerAbortsAndFencesTheOld(t *testing.T) {
	bothTxnVersions(t, func(t *testing.T, s *testServer, topic *catalog.Topic, v2 bool) {
		old := s.transactor("x", v2)
		old.put(0)
		expectCode(t, "stage", old.stage(5, true), nil)
		x := s.transactor("x", v2)
		x.expectSeen(topic, 0, "batches [0 1] aborted [0] stable 2 end 2")
		if got := x.groupOffset(true); got.ErrorCode != 0 || got.Offset != -1 || x.producer != old.producer || x.epoch != 2 {
			t.Errorf("the group is at %+v, and the producer is %d at epoch %d", got, x.producer, x.epoch)
		}
		expectCode(t, "produce", old.tryWrite(0, old.version(11, 12)), kerr.InvalidProducerEpoch)
		expectCode(t, "add", old.add(1)[0], kerr.ProducerFenced)
		expectCode(t, "stage", old.stage(6, false), kerr.InvalidProducerEpoch)
		expectCode(t, "commit", old.tryEnd(old.endRequest(true)), kerr.ProducerFenced)
		expectCode(t, "abort", old.tryEnd(old.endRequest(false)), kerr.ProducerFenced)
		expectCode(t, "init", old.init(old.producer, old.epoch, 1000), kerr.ProducerFenced)
		old.producer++
		expectCode(t, "another id", old.add(1)[0], kerr.InvalidProducerIDMapping)
	})
}

func TestTransactionTimesOutEvenUnderANewCoordinator(t *testing.T) {
	bothTxnVersions(t, func(t *testing.T, s *testServer, topic *catalog.Topic, v2 bool) {
		x := s.transactor("x", v2)
		for _, timeout := range []int32{0, 900_001} {
			expectCode(t, "timeout", x.init(-1, -1, timeout), kerr.InvalidTransactionTimeout)
		}
		expectCode(t, "init", x.init(-1, -1, 2000), nil)
		x.put(0)
		x.testConn = s.restart().dial()
		eventually(t, "it is aborted with no word to the coordinator", func() bool { return x.listOffset("t", latestOffset).Offset == 2 })
		x.expectSeen(topic, 0, "batches [0 1] aborted [0] stable 2 end 2")
		expectCode(t, "produce", x.tryWrite(0, x.version(11, 12)), kerr.InvalidProducerEpoch)
		if x.tryEnd(x.endRequest(true)) == 0 {
			t.Error("it was committed")
		}
		expectCode(t, "the same producer starts again", x.init(x.producer, x.epoch, 60_000), nil)
		x.put(0)
		x.end(true)
	})
}

func TestLateEndTxnNeverEndsTheNextTransaction(t *testing.T) {
	bothTxnVersions(t, func(t *testing.T, s *testServer, topic *catalog.Topic, v2 bool) {
		x := s.transactor("x", v2)
		x.put(0)
		late, givenUp := x.endRequest(true), x.testConn
		x.testConn = s.dial()
		x.end(true)
		expectCode(t, "the same again", x.tryEnd(late), nil)
		opposite := *late
		opposite.Commit = false
		expectCode(t, "the opposite", x.tryEnd(&opposite), kerr.InvalidTxnState)

		x.put(0)
		if givenUp.send(late); v2 {
			expectCode(t, "late", receive[*kmsg.EndTxnResponse](givenUp, late).ErrorCode, kerr.ProducerFenced)
		} else {
			givenUp.expectClosed()
		}
		x.expectSeen(topic, 0, "batches [0 1] aborted [] stable 2 end 3")
		x.end(false)
	})
}

func TestWriteOutsideItsTransactionIsRefused(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	topic := s.createTopic("t", 2)
	x := s.transactor("x", false)
	expectCode(t, "none is open", x.tryWrite(0, 10), kerr.InvalidTxnState)
	expectCode(t, "end", x.tryEnd(x.endRequest(true)), kerr.InvalidTxnState)
	if got := x.add(0, 2); !slices.Equal(got, []int16{kerr.OperationNotAttempted.Code, kerr.UnknownTopicOrPartition.Code}) {
		t.Errorf("adding a partition that is not there got %v", got)
	}
	x.put(1)
	expectCode(t, "not added", x.tryWrite(0, 11), kerr.TransactionAbortable)
	expectCode(t, "group not added", x.stage(1, false), kerr.TransactionAbortable)
	expectCode(t, "plain", x.tryProduce(produceRequest("t", 1, batchOf(1).From(x.producer, x.epoch, 1).Bytes())).ErrorCode, kerr.InvalidTxnState)
	x.add(0)
	x.end(true)
	expectCode(t, "after the end", x.tryWrite(0, 10), kerr.InvalidTxnState)
	x.expectSeen(topic, 0, "batches [] aborted [] stable 0 end 0")
}

func TestOffsetsMoveWithTheirTransaction(t *testing.T) {
	bothTxnVersions(t, func(t *testing.T, s *testServer, _ *catalog.Topic, v2 bool) {
		x := s.transactor("x", v2)
		expect := func(want int64, stable *kerr.Error) {
			t.Helper()
			expectCode(t, "a stable fetch", x.groupOffset(true).ErrorCode, stable)
			if got := x.groupOffset(false); got.Offset != want || got.ErrorCode != 0 {
				t.Errorf("got %+v, want offset %d", got, want)
			}
		}
		x.stage(5, true)
		expect(-1, kerr.UnstableOffsetCommit)
		s = s.restart()
		x.testConn = s.dial()
		expect(-1, kerr.UnstableOffsetCommit)
		x.end(true)
		expect(5, nil)
		x.stage(6, true)
		x.end(false)
		expect(5, nil)

		x.stage(7, true) // as in Kafka, the commit that was written last wins
		call[*kmsg.OffsetCommitResponse](x.testConn, &kmsg.OffsetCommitRequest{Version: 9, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 8}}},
		}})
		x.end(true)
		expect(8, nil)
		x.testConn = s.restart().dial()
		expect(8, nil)
	})
}

func TestOffsetThatWasStagedLastWinsWhicheverCommitsFirst(t *testing.T) {
	bothTxnVersions(t, func(t *testing.T, s *testServer, _ *catalog.Topic, v2 bool) {
		x, y := s.transactor("x", v2), s.transactor("y", v2)
		for i, order := range [][]*transactor{{x, y}, {y, x}} {
			x.stage(int64(10*i), true)
			y.stage(int64(10*i+1), true)
			order[0].end(true)
			order[1].end(true)
			if got := x.groupOffset(true); got.Offset != int64(10*i+1) {
				t.Errorf("round %d left the group at %+v", i, got)
			}
		}
	})
}

func TestOperatorFindsATransactionAndAbortsAllOfIt(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	topic := s.createTopic("t", 2)
	s.transactor("idle", true)
	x := s.transactor("busy", true)
	x.put(1)
	x.put(0)
	if d := x.describe(); d.State != "Ongoing" || d.StartTimestamp <= 0 || d.TimeoutMillis != 60_000 || !slices.Equal(d.Topics[0].Partitions, []int32{0, 1}) {
		t.Errorf("described as %+v", d)
	}
	expectCode(t, "unknown", (&transactor{testConn: x.testConn, name: "none"}).describe().ErrorCode, kerr.TransactionalIDNotFound)
	for want, req := range map[string]kmsg.ListTransactionsRequest{
		"0 [busy idle] []": {DurationFilterMillis: -1},
		"0 [busy] [Odd]":   {DurationFilterMillis: -1, StateFilters: []string{"Ongoing", "Odd"}},
		"0 [busy] []":      {DurationFilterMillis: -1, ProducerIDFilters: []int64{x.producer}},
		"0 [idle] []":      {DurationFilterMillis: -1, TransactionalIDPattern: new("i|id.*|us")},
		"0 [] []":          {DurationFilterMillis: 1e6, StateFilters: []string{"Ongoing"}},
		"128 [] []":        {TransactionalIDPattern: new(strings.Repeat("a{1000}", 500))},
	} {
		req.Version = 2
		resp, names := call[*kmsg.ListTransactionsResponse](x.testConn, &req), []string{}
		for _, state := range resp.TransactionStates {
			names = append(names, state.TransactionalID)
		}
		if got := fmt.Sprint(resp.ErrorCode, names, resp.UnknownStateFilters); got != want {
			t.Errorf("listed %s, want %s", got, want)
		}
	}
	producers := call[*kmsg.DescribeProducersResponse](x.testConn, &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: []int32{1}}},
	}).Topics[0].Partitions[0].ActiveProducers
	if len(producers) != 1 || producers[0].ProducerID != x.producer || producers[0].CurrentTxnStartOffset != 0 || producers[0].LastSequence != 0 {
		t.Errorf("the producers are %+v", producers)
	}

	mark := func(epoch int16, commit bool) int16 {
		return call[*kmsg.WriteTxnMarkersResponse](x.testConn, &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: x.producer, ProducerEpoch: epoch, Committed: commit, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{1}}},
		}}}).Markers[0].Topics[0].Partitions[0].ErrorCode
	}
	expectCode(t, "a commit", mark(x.epoch, true), kerr.InvalidRequest)
	expectCode(t, "an old epoch", mark(x.epoch-1, false), kerr.InvalidProducerEpoch)
	expectCode(t, "an abort", mark(x.epoch, false), nil)
	x.awaitState("CompleteAbort")
	x.expectSeen(topic, 0, "batches [0 1] aborted [0] stable 2 end 2")
	expectCode(t, "its producer's commit", x.tryEnd(x.endRequest(true)), kerr.ProducerFenced)
}

func TestProduceNamesItsTopicByIDFromVersion13(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	req, c := produceRequest("", 0, batchOf(1).Bytes()), s.dial()
	req.Version, req.Topics[0].TopicID = 13, s.createTopic("t", 1).ID
	if got := call[*kmsg.ProduceResponse](c, req).Topics[0]; got.TopicID != req.Topics[0].TopicID || got.Partitions[0].ErrorCode != 0 {
		t.Errorf("got %+v", got)
	}
	req.Topics[0].TopicID[0]++
	expectCode(t, "another id", c.tryProduce(req).ErrorCode, kerr.UnknownTopicID)
}
