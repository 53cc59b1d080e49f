package kafkaproto

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/gateway/record/recordtest"
)

func TestLogAppendTimeTimesTheRecordsOfBothProtocols(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	c, began := s.dial(), time.Now().UnixMilli()
	created := c.createTopics(false, newTopic("t", 1, "message.timestamp.type=LogAppendTime", "message.timestamp.before.max.ms=1"))
	topic := s.gateway.Catalog().ByID(created[0].TopicID)
	b := recordtest.New([]byte("a"), 30, 10)
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = 7, 0, 0
	first := c.tryProduce(produceRequest("t", 0, b.Bytes()))
	if first.ErrorCode != 0 || first.LogAppendTime < began || first.LogAppendTime > time.Now().UnixMilli() {
		t.Fatalf("got %+v", first)
	}
	eventually(t, "the clock has moved", func() bool { return time.Now().UnixMilli() > first.LogAppendTime })
	s.appendPulsar(topic, 0, pulsarMessage(20, "b"))

	s = s.restart()
	c = s.dial()
	if again := c.tryProduce(produceRequest("t", 0, b.Bytes())); again.BaseOffset != 0 || again.LogAppendTime != first.LogAppendTime {
		t.Errorf("first %+v, and again %+v", first, again)
	}
	fetched := c.fetch(fetchRequest(topic, 0))[0]
	read, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &fetched, kgo.DefaultDecompressor(), nil)
	if read.Err != nil || len(read.Records) != 3 {
		t.Fatalf("read %d records, %v", len(read.Records), read.Err)
	}
	for i, r := range read.Records {
		if at := r.Timestamp.UnixMilli(); r.Attrs.TimestampType() != 1 || i < 2 && at != first.LogAppendTime || i == 2 && at <= first.LogAppendTime {
			t.Errorf("record %d has the time %d, of type %d", i, at, r.Attrs.TimestampType())
		}
	}
	for at, want := range map[int64]int64{25: 0, first.LogAppendTime: 0, first.LogAppendTime + 1: 2} {
		if got := c.listOffset("t", at); got.Offset != want || got.Timestamp != read.Records[want].Timestamp.UnixMilli() {
			t.Errorf("at %d: %+v", at, got)
		}
	}
}
