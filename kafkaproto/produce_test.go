package kafkaproto

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
	"sluice/gateway/slot"
)

func TestEveryCodecComesBackAsItWasSent(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	topic, c := s.createTopic("t", 1), s.dial()
	epoch := c.metadata(false, "t")[0].Partitions[0].LeaderEpoch
	var want []byte
	for i, codec := range recordtest.Codecs() {
		b := recordtest.New([]byte(codec), 1e13, 1e13).Compress(codec)
		req := produceRequest("t", 0, b.Bytes())
		req.Version = int16(3 + i)
		if got := c.tryProduce(req); got.ErrorCode != 0 || got.BaseOffset != int64(2*i) || got.LogAppendTime != -1 {
			t.Fatalf("%s: %+v", codec, got)
		}
		b.FirstOffset, b.PartitionLeaderEpoch = int64(2*i), epoch
		want = append(want, b.Bytes()...)
	}
	if got := c.fetch(fetchRequest(topic, 0))[0].RecordBatches; !bytes.Equal(got, want) {
		t.Errorf("fetched\n%x, want\n%x", got, want)
	}
}

func TestOneRequestWritesToManyPartitions(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	s.createTopic("a", 2)
	s.createTopic("b", 1)
	c := s.dial()
	c.produce("a", 1, batchOf(1))
	good := batchOf(1).Bytes()
	req := produceRequest("a", 1, good)
	req.Topics[0].Partitions = append(req.Topics[0].Partitions,
		kmsg.ProduceRequestTopicPartition{Partition: 2, Records: good}, kmsg.ProduceRequestTopicPartition{Partition: 0, Records: good})
	req.Topics = slices.Concat(req.Topics, produceRequest("none", 0, good).Topics, produceRequest("b", 0, good).Topics)
	var got []string
	for _, topic := range call[*kmsg.ProduceResponse](c, req).Topics {
		for _, p := range topic.Partitions {
			got = append(got, fmt.Sprintf("%s/%d code %d at %d", topic.Topic, p.Partition, p.ErrorCode, p.BaseOffset))
		}
	}
	want := []string{"a/1 code 0 at 1", "a/2 code 3 at -1", "a/0 code 0 at 0", "none/0 code 3 at -1", "b/0 code 0 at 0"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadProduceIsRefusedAndStoresNothing(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	s.createTopic("t", 1)
	c := s.dial()
	good := batchOf(10).Bytes()
	corrupt := bytes.Clone(good)
	corrupt[len(corrupt)-2]++
	transactional := batchOf(1).From(1, 0, 0)
	transactional.Attributes = 0x10
	with := func(payload []byte, edit func(*kmsg.ProduceRequest)) *kmsg.ProduceRequest {
		req := produceRequest("t", 0, payload)
		edit(req)
		return req
	}
	for name, tc := range map[string]struct {
		req  *kmsg.ProduceRequest
		want *kerr.Error
	}{
		"corrupt":       {produceRequest("t", 0, corrupt), kerr.CorruptMessage},
		"truncated":     {produceRequest("t", 0, good[:len(good)-1]), kerr.InvalidRecord},
		"null":          {produceRequest("t", 0, nil), kerr.InvalidRecord},
		"two batches":   {produceRequest("t", 0, slices.Concat(good, good)), kerr.InvalidRecord},
		"transactional": {produceRequest("t", 0, transactional.Bytes()), kerr.TransactionalIDAuthorizationFailed},
		"oversized":     {produceRequest("t", 0, batchOf(5<<20).Bytes()), kerr.MessageTooLarge},
		"bomb":          {produceRequest("t", 0, batchOf(record.MaxInflatedBytes).Compress(recordtest.Zstd).Bytes()), kerr.MessageTooLarge},
		"illegal name":  {produceRequest("../t", 0, good), kerr.UnknownTopicOrPartition},
		"partition -1":  {produceRequest("t", -1, good), kerr.UnknownTopicOrPartition},
		"acks 2":        {with(good, func(r *kmsg.ProduceRequest) { r.Acks = 2 }), kerr.InvalidRequiredAcks},
		"version 2":     {with(good, func(r *kmsg.ProduceRequest) { r.Version = 2 }), kerr.UnsupportedVersion},
		"early zstd": {
			with(batchOf(1).Compress(recordtest.Zstd).Bytes(), func(r *kmsg.ProduceRequest) { r.Version = 6 }),
			kerr.UnsupportedCompressionType,
		},
	} {
		got := c.tryProduce(tc.req)
		expectCode(t, name, got.ErrorCode, tc.want)
		if got.BaseOffset != -1 || (tc.req.Version >= 8 && got.ErrorMessage == nil) {
			t.Errorf("%s: %+v", name, got)
		}
	}
	if offset := c.produce("t", 0, batchOf(1)); offset != 0 {
		t.Errorf("the first good batch is at %d", offset)
	}
}

func TestWritesOverlapAndRepliesKeepTheirOrder(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	s.createTopic("t", 1)
	c := s.dial()
	c.produce("t", 0, batchOf(1))
	resume := s.stallDisk()
	good, bad, latest := produceRequest("t", 0, batchOf(1).Bytes()), produceRequest("t", 0, nil), listOffsetsRequest("t", -1)
	c.send(good, bad, good, latest, good)
	s.awaitRequests(kmsg.ListOffsets, 1) // so the three before it did not wait for the disk
	resume()
	got := []int64{c.produced(good).BaseOffset, c.produced(bad).BaseOffset, c.produced(good).BaseOffset}
	got = append(got, receive[*kmsg.ListOffsetsResponse](c, latest).Topics[0].Partitions[0].Offset, c.produced(good).BaseOffset)
	if want := []int64{1, -1, 2, 3, 3}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAcksZeroGetsNoReplyAndAFailureClosesTheConnection(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	s.createTopic("t", 1)
	c := s.dial()
	req := produceRequest("t", 0, batchOf(1).Bytes())
	req.Acks = 0
	c.send(req, req)
	if end := c.listOffset("t", -1).Offset; end != 2 {
		t.Errorf("the end is %d", end)
	}

	gone := s.dial()
	gone.send(slices.Repeat([]kmsg.Request{req}, 500)...)
	_ = gone.Close()
	eventually(t, "what a departed client sent is stored", func() bool { return c.listOffset("t", -1).Offset == 502 })

	req.Topics[0].Topic = "none"
	c.send(req)
	c.expectClosed()
}

func TestUnconfirmedWriteTimesOutAndKeepsItsMemory(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	s.createTopic("t", 1)
	c := s.dial()
	c.produce("t", 0, batchOf(1).From(1, 0, 0))
	resume := s.stallDisk()
	b := batchOf(100_000).From(1, 0, 1)
	req := produceRequest("t", 0, b.Bytes())
	req.TimeoutMillis = 1
	expectCode(t, "a stalled write", c.tryProduce(req).ErrorCode, kerr.RequestTimedOut)
	if held := s.metric("sluice_kafka_memory_reserved_bytes", "produce"); held < 100_000 {
		t.Errorf("%v bytes are reserved for a write that is still queued", held)
	}
	resume()
	if offset, end := c.produce("t", 0, b), c.listOffset("t", -1).Offset; offset != 1 || end != 2 {
		t.Errorf("the retry is at %d and the end at %d", offset, end)
	}
}

func TestBatchesBehindARefusedOneAreRefusedUntilItIsSentAgain(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{server: func(s *Server) { s.timeouts.refusal = time.Hour }})
	c := s.dial()
	nth := func(topic string, sequence int32) *kmsg.ProduceRequest {
		return produceRequest(topic, 0, batchOf(1).From(1, 0, sequence).Bytes())
	}
	expectCode(t, "before the topic exists", c.tryProduce(nth("t", 0)).ErrorCode, kerr.UnknownTopicOrPartition)
	s.createTopic("t", 1)
	expectCode(t, "the batch behind", c.tryProduce(nth("t", 1)).ErrorCode, kerr.UnknownTopicOrPartition)
	for sequence := range int32(2) {
		if got := c.tryProduce(nth("t", sequence)); got.ErrorCode != 0 || got.BaseOffset != int64(sequence) {
			t.Errorf("retry of %d: %+v", sequence, got)
		}
	}

	// Without idempotence, a batch is behind if it was sent before the refusal came.
	plain, create := produceRequest("u", 0, batchOf(1).Bytes()), metadataRequest(true, "u")
	c.send(plain, create, plain)
	expectCode(t, "before the topic exists", c.produced(plain).ErrorCode, kerr.UnknownTopicOrPartition)
	expectCode(t, "making it", receive[*kmsg.MetadataResponse](c, create).Topics[0].ErrorCode, nil)
	expectCode(t, "the batch behind", c.produced(plain).ErrorCode, kerr.UnknownTopicOrPartition)
	if offset := c.produce("u", 0, batchOf(1)); offset != 0 {
		t.Errorf("the retry is at %d", offset)
	}
}

func TestRefusalLapsesWhenTheRetryWentElsewhere(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{server: func(s *Server) { s.timeouts.refusal = 20 * time.Millisecond }})
	c := s.dial()
	first := batchOf(1).From(1, 0, 0)
	expectCode(t, "before the topic exists", c.tryProduce(produceRequest("t", 0, first.Bytes())).ErrorCode, kerr.UnknownTopicOrPartition)
	s.createTopic("t", 1)
	s.dial().produce("t", 0, first)
	next := produceRequest("t", 0, batchOf(1).From(1, 0, 1).Bytes())
	eventually(t, "the next batch is accepted", func() bool { return c.tryProduce(next).BaseOffset == 1 })
}

func TestBatchCannotOvertakeOneWhoseLogClosedUnderIt(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{server: func(s *Server) { s.timeouts.refusal = time.Hour }})
	topic, c := s.createTopic("t", 1), s.dial()
	c.produce("t", 0, batchOf(1))
	log, err := s.gateway.Log(topic, 0)
	if err != nil {
		t.Fatal(err)
	}
	resume := s.stallDisk()
	first := batchOf(1).From(1, 0, 0)
	req := produceRequest("t", 0, first.Bytes())
	expire := *req
	expire.TimeoutMillis = 1
	expectCode(t, "a stalled write", c.tryProduce(&expire).ErrorCode, kerr.RequestTimedOut)
	log.Cancel()
	resume()
	eventually(t, "the log is loaded again", func() bool { return c.listOffset("t", -1).ErrorCode == 0 })

	second := batchOf(1).From(1, 0, 1)
	expectCode(t, "the batch behind", c.tryProduce(produceRequest("t", 0, second.Bytes())).ErrorCode, kerr.NotLeaderForPartition)
	if got := []int64{c.produce("t", 0, first), c.produce("t", 0, second)}; !slices.Equal(got, []int64{1, 2}) {
		t.Errorf("the retries are at %v", got)
	}
}

func TestSequencesWrap(t *testing.T) {
	const last = 1<<31 - 1
	if !follows(1, 0) || !follows(3, last) || follows(0, 0) || follows(last, 3) || follows(0, 1) {
		t.Error("follows is wrong")
	}
}

func TestUnknownOutcomeIsNeverReportedAsNotStored(t *testing.T) {
	for _, cause := range []error{managedlog.ErrClosed, slot.ErrNotOwner, managedlog.ErrNotEnoughBookies, catalog.ErrNotFound, context.Canceled} {
		err := errors.Join(cause, managedlog.ErrOutcomeUnknown)
		expectCode(t, cause.Error(), errorCode(orElse(kerr.KafkaStorageError, err)), kerr.RequestTimedOut)
	}
}

func TestInitProducerIDGivesNewIDs(t *testing.T) {
	t.Parallel()
	c := startServer(t, testOptions{}).dial()
	req := kmsg.NewPtrInitProducerIDRequest()
	first := call[*kmsg.InitProducerIDResponse](c, req)
	req.Version, req.ProducerID, req.ProducerEpoch = 5, first.ProducerID, 0
	second := call[*kmsg.InitProducerIDResponse](c, req)
	if first.ErrorCode != 0 || second.ErrorCode != 0 || first.ProducerID <= 0 || second.ProducerID == first.ProducerID || second.ProducerEpoch != 0 {
		t.Errorf("got %+v, then %+v", first, second)
	}
}
