package migrate

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
	"sluice/internal/id"
)

// broker plays a Kafka broker with one topic, "t", to give on demand the answers that a real one gives seldom.
type broker struct {
	listener net.Listener
	changed  signal

	mu      sync.Mutex // guards the rest, and is held while edit runs
	epoch   int32
	configs map[string]string
	logs    []*brokerLog
	commit  int64 // of group "g" in partition 0, if not 0
	// edit may change an answer. refuse may fail a batch before it is stored.
	edit   func(kmsg.Request, kmsg.Response)
	refuse func(record.Batch) *kerr.Error
}

type brokerLog struct {
	end     id.Offset
	batches []record.Batch
}

func (l *brokerLog) add(payload []byte) id.Offset {
	record.Stamp(record.Kafka, payload, l.end, 0)
	b, err := record.ParseCopied(payload)
	if err != nil {
		panic(err)
	}
	l.batches, l.end = append(l.batches, b), b.End()
	return b.Base
}

func (l *brokerLog) dropLast() {
	last := len(l.batches) - 1
	l.batches, l.end = l.batches[:last], l.batches[last].Base
}

func newBroker(t *testing.T, partitions int, configs map[string]string) *broker {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	k := &broker{listener: listener, configs: configs}
	for range partitions {
		k.logs = append(k.logs, &brokerLog{})
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { k.serve(conn) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
	})
	return k
}

func (k *broker) do(change func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change()
	k.changed.raise()
}

func (k *broker) write(partition int, batches ...*recordtest.Batch) {
	k.do(func() {
		for _, b := range batches {
			k.logs[partition].add(b.Bytes())
		}
	})
}

func (k *broker) serve(conn net.Conn) {
	defer conn.Close()
	for order := binary.BigEndian; ; {
		frame := make([]byte, 4)
		if _, err := io.ReadFull(conn, frame); err != nil {
			return
		}
		frame = make([]byte, order.Uint32(frame))
		if _, err := io.ReadFull(conn, frame); err != nil {
			return
		}
		req := kmsg.RequestForKey(int16(order.Uint16(frame)))
		req.SetVersion(int16(order.Uint16(frame[2:])))
		body, out := frame[10+order.Uint16(frame[8:]):], append(make([]byte, 4), frame[4:8]...)
		if req.IsFlexible() {
			if body = body[1:]; req.Key() != kmsg.ApiVersions.Int16() {
				out = append(out, 0)
			}
		}
		if err := req.ReadFrom(body); err != nil {
			panic(err)
		}
		out = k.answer(req).AppendTo(out)
		order.PutUint32(out, uint32(len(out)-4))
		if _, err := conn.Write(out); err != nil {
			return
		}
	}
}

func (k *broker) answer(req kmsg.Request) kmsg.Response {
	changed := k.changed.next()
	k.mu.Lock()
	defer k.mu.Unlock()
	resp := k.respond(req)
	fetch, _ := resp.(*kmsg.FetchResponse)
	if fetch != nil && !slices.ContainsFunc(fetch.Topics[0].Partitions, func(p kmsg.FetchResponseTopicPartition) bool { return len(p.RecordBatches) > 0 }) {
		k.mu.Unlock()
		select {
		case <-changed:
		case <-time.After(20 * time.Millisecond):
		}
		k.mu.Lock()
		resp = k.respond(req)
	}
	if k.edit != nil {
		k.edit(req, resp)
	}
	return resp
}

func (k *broker) respond(req kmsg.Request) kmsg.Response {
	resp, addr := req.ResponseKind(), k.listener.Addr().(*net.TCPAddr)
	switch resp := resp.(type) {
	case *kmsg.ApiVersionsResponse:
		for key, newest := range map[kmsg.Key]int16{
			kmsg.ApiVersions: 3, kmsg.Metadata: 9, kmsg.Fetch: 12, kmsg.ListOffsets: 7, kmsg.Produce: 9,
			kmsg.DescribeConfigs: 4, kmsg.ListGroups: 4, kmsg.FindCoordinator: 3, kmsg.OffsetFetch: 8, kmsg.DescribeACLs: 3, kmsg.DescribeClientQuotas: 1,
		} {
			resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: newest})
		}
	case *kmsg.MetadataResponse:
		resp.ClusterID, resp.Brokers = new("source"), []kmsg.MetadataResponseBroker{{Host: addr.IP.String(), Port: int32(addr.Port)}}
		resp.ControllerID, resp.Topics = 0, []kmsg.MetadataResponseTopic{{Topic: new("t")}}
		for i := range k.logs {
			resp.Topics[0].Partitions = append(resp.Topics[0].Partitions, kmsg.MetadataResponseTopicPartition{Partition: int32(i), LeaderEpoch: k.epoch})
		}
	case *kmsg.FindCoordinatorResponse:
		resp.Host, resp.Port = addr.IP.String(), int32(addr.Port)
	case *kmsg.DescribeConfigsResponse:
		resp.Resources = []kmsg.DescribeConfigsResponseResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t"}}
		for name, value := range k.configs {
			resp.Resources[0].Configs = append(resp.Resources[0].Configs, described(name, value, kmsg.ConfigSourceDynamicTopicConfig))
		}
	case *kmsg.OffsetFetchResponse:
		resp.Groups = []kmsg.OffsetFetchResponseGroup{{Group: "g"}}
		if k.commit > 0 {
			resp.Groups[0].Topics = []kmsg.OffsetFetchResponseGroupTopic{{Topic: "t", Partitions: []kmsg.OffsetFetchResponseGroupTopicPartition{{Offset: k.commit}}}}
		}
	case *kmsg.ListOffsetsResponse:
		resp.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: "t"}}
		for _, p := range req.(*kmsg.ListOffsetsRequest).Topics[0].Partitions {
			out := kmsg.ListOffsetsResponseTopicPartition{Partition: p.Partition}
			if p.Timestamp == -1 {
				out.Offset = int64(k.logs[p.Partition].end)
			}
			resp.Topics[0].Partitions = append(resp.Topics[0].Partitions, out)
		}
	case *kmsg.FetchResponse:
		resp.Topics = []kmsg.FetchResponseTopic{{Topic: "t", Partitions: k.fetch(req.(*kmsg.FetchRequest))}}
	case *kmsg.ProduceResponse:
		p := req.(*kmsg.ProduceRequest).Topics[0].Partitions[0]
		resp.Topics = []kmsg.ProduceResponseTopic{{Topic: "t", Partitions: []kmsg.ProduceResponseTopicPartition{k.produce(p)}}}
	}
	return resp
}

func (k *broker) fetch(req *kmsg.FetchRequest) (answers []kmsg.FetchResponseTopicPartition) {
	room := int(req.MaxBytes)
	for _, p := range req.Topics[0].Partitions {
		log, out := k.logs[p.Partition], kmsg.NewFetchResponseTopicPartition()
		out.Partition, out.LogStartOffset, out.HighWatermark, out.LastStableOffset = p.Partition, 0, int64(log.end), int64(log.end)
		switch {
		case p.CurrentLeaderEpoch != k.epoch:
			out.ErrorCode = kerr.FencedLeaderEpoch.Code
		case p.FetchOffset > int64(log.end):
			out.ErrorCode = kerr.OffsetOutOfRange.Code
		}
		for _, b := range log.batches {
			if out.ErrorCode == 0 && int64(b.End()) > p.FetchOffset && room > 0 {
				out.RecordBatches, room = append(out.RecordBatches, b.Payload...), room-len(b.Payload)
			}
		}
		answers = append(answers, out)
	}
	return answers
}

func (k *broker) produce(p kmsg.ProduceRequestTopicPartition) kmsg.ProduceResponseTopicPartition {
	out, log := kmsg.NewProduceResponseTopicPartition(), k.logs[p.Partition]
	b, _ := record.ParseCopied(p.Records)
	out.Partition = p.Partition
	if k.refuse != nil {
		if code := k.refuse(b); code != nil {
			out.ErrorCode = code.Code
			return out
		}
	}
	if i := slices.IndexFunc(log.batches, func(old record.Batch) bool { return b.Producer.Idempotent && old.Producer == b.Producer }); i >= 0 {
		out.BaseOffset = int64(log.batches[i].Base)
	} else {
		out.BaseOffset = int64(log.add(p.Records))
	}
	k.changed.raise()
	return out
}
