package kafkaproto

import (
	"bytes"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
	"sluice/internal/id"
)

func TestFetchEncoderAgreesWithKmsgAndCopiesNoRecords(t *testing.T) {
	one, two := batchOf(300).Bytes(), batchOf(1).Bytes()
	topics := []fetchTopic{
		{name: "a", id: id.Topic{1}, parts: []fetchPart{
			{index: 3, start: 5, end: 9, stable: 9, batches: managedlog.Batches{List: []record.Batch{{Payload: one}, {Payload: two}}}},
			{index: 4, partition: partition{err: kerr.FencedLeaderEpoch}},
			{index: 5, end: 7, stable: 7, diverged: true, lastEpoch: 2, epochEnd: 6},
		}},
		{name: "empty", id: id.Topic{2}},
		{name: "b", id: id.Topic{3}, parts: []fetchPart{{end: 1, stable: 1, batches: managedlog.Batches{List: []record.Batch{{Payload: two}}}}}},
	}
	part := func(index int32, code int16, start, end int64, records ...[]byte) kmsg.FetchResponseTopicPartition {
		p := kmsg.NewFetchResponseTopicPartition()
		p.Partition, p.ErrorCode, p.LogStartOffset, p.HighWatermark, p.LastStableOffset = index, code, start, end, end
		p.AbortedTransactions, p.RecordBatches = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}, bytes.Join(records, nil)
		return p
	}
	diverged := part(5, 0, 0, 7)
	diverged.DivergingEpoch.Epoch, diverged.DivergingEpoch.EndOffset = 2, 6
	want := &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{
		{Topic: "a", TopicID: id.Topic{1}, Partitions: []kmsg.FetchResponseTopicPartition{
			part(3, 0, 5, 9, one, two), part(4, kerr.FencedLeaderEpoch.Code, -1, -1), diverged,
		}},
		{Topic: "empty", TopicID: id.Topic{2}},
		{Topic: "b", TopicID: id.Topic{3}, Partitions: []kmsg.FetchResponseTopicPartition{part(0, 0, 0, 1, two)}},
	}}

	served := newAPITable().find(kmsg.Fetch)
	for want.Version = served.min; want.Version <= served.max; want.Version++ {
		e := fetchEncoder{version: want.Version, flexible: want.IsFlexible()}
		e.response(&fetchResponse{FetchResponse: &kmsg.FetchResponse{}, topics: topics})
		vector := e.vector()
		if got := bytes.Join(vector, nil); !bytes.Equal(got, want.AppendTo(nil)) || len(got) != len(e.buf)+e.recordBytes {
			t.Errorf("version %d: got\n%x, want\n%x", want.Version, got, want.AppendTo(nil))
		}
		if &vector[1][0] != &one[0] {
			t.Errorf("version %d: the records were copied", want.Version)
		}
	}
}

func TestFetchKeepsToItsLimitsCachedOrNot(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	topic, c := s.createTopic("t", 3), s.dial()
	b := recordtest.New(make([]byte, 100), 1e13, 1e13)
	size := int32(len(b.Bytes()))
	for i := range int32(9) {
		c.produce("t", i%3, b)
	}
	check := func(c *testConn) {
		for name, tc := range map[string]struct {
			from             []int64
			total, partition int32
			want             [][]int64
		}{
			"all":                 {[]int64{0, 3, 6}, 1 << 20, 1 << 16, [][]int64{{0, 2, 4}, {2, 4}, nil}},
			"partition limit":     {[]int64{0, 0, 0}, 1 << 20, 2*size + 1, [][]int64{{0, 2}, {0, 2}, {0, 2}}},
			"total limit":         {[]int64{0, 0, 0}, 4 * size, 2 * size, [][]int64{{0, 2}, {0, 2}, nil}},
			"only the first over": {[]int64{6, 1, 0}, 1 << 20, 1, [][]int64{nil, {0}, nil}},
			"no room at all":      {[]int64{0, 0, 0}, 0, 0, [][]int64{{0}, nil, nil}},
		} {
			req := fetchRequest(topic, tc.from...)
			req.MaxBytes = tc.total
			for i := range req.Topics[0].Partitions {
				req.Topics[0].Partitions[i].PartitionMaxBytes = tc.partition
			}
			for i, p := range c.fetch(req) {
				if got := basesOf(p.RecordBatches); p.ErrorCode != 0 || p.HighWatermark != 6 || !slices.Equal(got, tc.want[i]) {
					t.Errorf("%s, partition %d: code %d, end %d, batches %v; want %v", name, i, p.ErrorCode, p.HighWatermark, got, tc.want[i])
				}
			}
		}
	}
	check(c)
	check(s.restart().dial())
}

func TestFetchRefusals(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	topic, c := s.createTopic("t", 1), s.dial()
	epoch := c.metadata(false, "t")[0].Partitions[0].LeaderEpoch
	type request = kmsg.FetchRequest
	first := func(r *request) *kmsg.FetchRequestTopicPartition { return &r.Topics[0].Partitions[0] }
	for name, tc := range map[string]struct {
		edit func(*request)
		want *kerr.Error
	}{
		"beyond the end":    {func(r *request) { first(r).FetchOffset = 1 }, kerr.OffsetOutOfRange},
		"before the start":  {func(r *request) { first(r).FetchOffset = -1 }, kerr.OffsetOutOfRange},
		"old epoch":         {func(r *request) { first(r).CurrentLeaderEpoch = epoch - 1 }, kerr.FencedLeaderEpoch},
		"future epoch":      {func(r *request) { first(r).CurrentLeaderEpoch = epoch + 1 }, kerr.UnknownLeaderEpoch},
		"read in future":    {func(r *request) { first(r).LastFetchedEpoch = epoch + 1 }, kerr.OffsetOutOfRange},
		"unknown partition": {func(r *request) { first(r).Partition = 1 }, kerr.UnknownTopicOrPartition},
		"unknown id":        {func(r *request) { r.Topics[0].TopicID[0]++ }, kerr.UnknownTopicID},
		"unknown name":      {func(r *request) { r.Version, r.Topics[0].Topic = 4, "none" }, kerr.UnknownTopicOrPartition},
	} {
		req := fetchRequest(topic, 0)
		req.MinBytes, req.MaxWaitMillis = 1, 300_000 // an error does not wait
		tc.edit(req)
		expectCode(t, name, c.fetch(req)[0].ErrorCode, tc.want)
	}

	req := fetchRequest(topic, 0)
	req.SessionEpoch, first(req).CurrentLeaderEpoch = 0, epoch
	if resp := call[*kmsg.FetchResponse](c, req); resp.SessionID == 0 || resp.ErrorCode != 0 || resp.Topics[0].Partitions[0].ErrorCode != 0 {
		t.Errorf("asking for a session: %+v", resp)
	}
	req.SessionID, req.SessionEpoch = 7, 1
	expectCode(t, "a session", call[*kmsg.FetchResponse](c, req).ErrorCode, kerr.FetchSessionIDNotFound)
}

func TestLongPollWaitsForMinBytes(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	topic, consumer, producer := s.createTopic("t", 2), s.dial(), s.dial()
	req := fetchRequest(topic, 0, 0)
	req.MinBytes, req.MaxWaitMillis = 1500, 300_000
	consumer.send(req)
	s.awaitRequests(kmsg.Fetch, 1)
	producer.produce("t", 0, batchOf(1000))
	producer.produce("t", 1, batchOf(1000))
	for _, p := range receive[*kmsg.FetchResponse](consumer, req).Topics[0].Partitions {
		if len(basesOf(p.RecordBatches)) != 1 {
			t.Errorf("the reply came without partition %d", p.Partition)
		}
	}

	req = fetchRequest(topic, 0, 1)
	req.MinBytes, req.MaxWaitMillis = 1500, 20
	if got := basesOf(consumer.fetch(req)[0].RecordBatches); len(got) != 1 {
		t.Errorf("a poll that timed out returned %v", got)
	}
}

func TestLongPollEndsWithItsTopicItsClientOrTheServer(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	parked := 0
	park := func(name string) (*testConn, *kmsg.FetchRequest) {
		c, req := s.dial(), fetchRequest(s.createTopic(name, 1), 0)
		req.MinBytes, req.MaxWaitMillis = 1, 300_000
		c.send(req)
		parked++
		s.awaitRequests(kmsg.Fetch, parked)
		return c, req
	}

	c, _ := park("abandoned")
	_ = c.Close()
	eventually(t, "the session has ended", func() bool { return s.metric("sluice_kafka_connections") == 0 })

	c, req := park("deleted")
	call[*kmsg.DeleteTopicsResponse](s.dial(), &kmsg.DeleteTopicsRequest{Version: 1, TopicNames: []string{"deleted"}})
	if code := receive[*kmsg.FetchResponse](c, req).Topics[0].Partitions[0].ErrorCode; !kerr.IsRetriable(kerr.ErrorForCode(code)) {
		t.Errorf("the topic was deleted, and the poll got %v", kerr.ErrorForCode(code))
	}

	c, req = park("kept")
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	expectCode(t, "at shutdown", receive[*kmsg.FetchResponse](c, req).Topics[0].Partitions[0].ErrorCode, nil)
	c.expectClosed()
}

func TestEpochsTellAConsumerWhereItsHistoryEnds(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	topic, c := s.createTopic("t", 1), s.dial()
	c.produce("t", 0, batchOf(1))
	old := c.metadata(false, "t")[0].Partitions[0].LeaderEpoch
	c = s.restart().dial()
	c.produce("t", 0, batchOf(1))
	current := c.metadata(false, "t")[0].Partitions[0].LeaderEpoch

	req := fetchRequest(topic, 2)
	req.Topics[0].Partitions[0].LastFetchedEpoch = old
	if p := c.fetch(req)[0]; p.DivergingEpoch.Epoch != old || p.DivergingEpoch.EndOffset != 1 || len(p.RecordBatches) > 0 {
		t.Errorf("having read past the old epoch's end: %+v", p)
	}
	req.Topics[0].Partitions[0].FetchOffset = 1
	if p := c.fetch(req)[0]; p.DivergingEpoch.Epoch != -1 || !slices.Equal(basesOf(p.RecordBatches), []int64{1}) {
		t.Errorf("having read up to the old epoch's end: %+v", p)
	}

	ends := call[*kmsg.OffsetForLeaderEpochResponse](c, &kmsg.OffsetForLeaderEpochRequest{
		Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
			{CurrentLeaderEpoch: current, LeaderEpoch: old}, {CurrentLeaderEpoch: -1, LeaderEpoch: current}, {CurrentLeaderEpoch: old, LeaderEpoch: old},
		}}},
	}).Topics[0].Partitions
	if ends[0].LeaderEpoch != old || ends[0].EndOffset != 1 || ends[1].LeaderEpoch != current || ends[1].EndOffset != 2 {
		t.Errorf("got %+v", ends)
	}
	expectCode(t, "asking as of the old epoch", ends[2].ErrorCode, kerr.FencedLeaderEpoch)
	if first, last := c.listOffset("t", -2), c.listOffset("t", -1); first.LeaderEpoch != old || last.LeaderEpoch != current {
		t.Errorf("the log begins in epoch %d and ends in %d", first.LeaderEpoch, last.LeaderEpoch)
	}
}

func TestListOffsetsAndDeleteRecords(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	topic, c := s.createTopic("t", 1), s.dial()
	const now = 1e13
	c.produce("t", 0, recordtest.New(nil, now+1, now+2, now+9, now+3))
	deleteBefore := func(offset int64) kmsg.DeleteRecordsResponseTopicPartition {
		return call[*kmsg.DeleteRecordsResponse](c, &kmsg.DeleteRecordsRequest{Version: 2, Topics: []kmsg.DeleteRecordsRequestTopic{{
			Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}},
		}}}).Topics[0].Partitions[0]
	}
	if got := deleteBefore(1); got.ErrorCode != 0 || got.LowWatermark != 1 {
		t.Fatalf("got %+v", got)
	}
	expectCode(t, "deleting beyond the end", deleteBefore(5).ErrorCode, kerr.OffsetOutOfRange)
	expectCode(t, "deleting before -2", deleteBefore(-2).ErrorCode, kerr.OffsetOutOfRange)
	expectCode(t, "fetching what is deleted", c.fetch(fetchRequest(topic, 0))[0].ErrorCode, kerr.OffsetOutOfRange)

	for asked, want := range map[int64][2]int64{
		latestOffset: {4, -1}, earliestOffset: {1, -1}, earliestLocalOffset: {1, -1}, maxTimestampOffset: {2, now + 9},
		latestTieredOffset: {-1, -1}, pendingUploadOffset: {-1, -1}, 0: {1, now + 2}, now + 3: {2, now + 9}, now + 10: {-1, -1},
	} {
		if got := c.listOffset("t", asked); got.ErrorCode != 0 || [2]int64{got.Offset, got.Timestamp} != want {
			t.Errorf("asking for %d: got %+v, want %v", asked, got, want)
		}
	}
	expectCode(t, "asking for -7", c.listOffset("t", -7).ErrorCode, kerr.UnsupportedVersion)
	expectCode(t, "an unknown topic", c.listOffset("none", -1).ErrorCode, kerr.UnknownTopicOrPartition)
	if got := deleteBefore(-1); got.LowWatermark != 4 {
		t.Errorf("deleting all: %+v", got)
	}
}
