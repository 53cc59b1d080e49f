package kafkaproto

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"sluice/gateway"
	"sluice/gateway/catalog"
	peers "sluice/gateway/client"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/record/recordtest"
	"sluice/gateway/txn"
	"sluice/internal/vfs"
	"sluice/metadata"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patient is how long a test waits for what must happen.
const patient = 30 * time.Second

// testServer is a server on loopback, over a real gateway, bookie and etcd.
type testServer struct {
	*Server
	t        *testing.T
	cluster  *gatewaytest.Cluster
	addr     string
	registry *prometheus.Registry
}

// testOptions may all be left out.
type testOptions struct {
	cluster *gatewaytest.Cluster
	gateway func(*gateway.Config)
	config  Config
	server  func(*Server) // before it serves
}

func startServer(t *testing.T, o testOptions) *testServer {
	t.Helper()
	if o.cluster == nil {
		o.cluster = gatewaytest.New(t)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &testServer{t: t, cluster: o.cluster, addr: l.Addr().String(), registry: prometheus.NewRegistry()}
	o.config.Metrics = s.registry
	if o.config.Gateway == nil {
		o.config.Gateway = o.cluster.Start(t, func(cfg *gateway.Config) {
			cfg.Self.KafkaAddr = s.addr
			if o.gateway != nil {
				o.gateway(cfg)
			}
		})
	}
	if o.config.Peers == nil {
		o.config.Peers = peers.New(o.config.Gateway, nil)
		t.Cleanup(o.config.Peers.Close)
	}
	if o.config.Transactions == nil {
		o.config.Transactions = txn.New(txn.Config{Gateway: o.config.Gateway, Peers: o.config.Peers, Metrics: s.registry})
		t.Cleanup(o.config.Transactions.Close)
	}
	s.Server = New(o.config)
	if o.server != nil {
		o.server(s.Server)
	}
	served := make(chan error, 1)
	go func() { served <- s.Serve(l) }()
	t.Cleanup(func() {
		if err := errors.Join(s.Close(), <-served); err != nil {
			t.Error(err)
		}
		eventually(t, "all memory is given back", func() bool {
			return s.produceMemory.Reserved()+s.controlMemory.Reserved()+s.replyMemory.Reserved() == 0
		})
	})
	return s
}

// restart ends the server and its gateway, and starts others on the same storage.
func (s *testServer) restart() *testServer {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patient)
	defer cancel()
	if err := errors.Join(s.Close(), s.gateway.Close(ctx)); err != nil {
		s.t.Fatal(err)
	}
	return startServer(s.t, testOptions{cluster: s.cluster})
}

func (s *testServer) createTopic(name string, partitions int32) *catalog.Topic {
	s.t.Helper()
	topic, err := s.gateway.Catalog().Create(s.t.Context(), metadata.TopicName{Namespace: catalog.Default(), Name: name}, partitions, metadata.Policies{})
	if err != nil {
		s.t.Fatal(err)
	}
	return topic
}

// stallDisk holds up the bookie's syncs until resume, or the end of the test.
func (s *testServer) stallDisk() (resume func()) {
	gate := make(chan struct{})
	s.cluster.Disk.SetHook(func(op vfs.Op, _ string) error {
		if op == vfs.OpSync {
			<-gate
		}
		return nil
	})
	resume = sync.OnceFunc(func() { close(gate) })
	s.t.Cleanup(resume)
	return resume
}

// metric sums the series of a name that have all the given label values.
func (s *testServer) metric(name string, labels ...string) (sum float64) {
	s.t.Helper()
	families, err := s.registry.Gather()
	if err != nil {
		s.t.Fatal(err)
	}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			matched := 0
			for _, pair := range m.GetLabel() {
				for _, label := range labels {
					if pair.GetValue() == label {
						matched++
					}
				}
			}
			if family.GetName() == name && matched == len(labels) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
			}
		}
	}
	return sum
}

func (s *testServer) awaitRequests(key kmsg.Key, n int) {
	s.t.Helper()
	eventually(s.t, "the server has read the requests", func() bool { return s.metric("sluice_kafka_requests_total", key.Name()) >= float64(n) })
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patient); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// testConn is a bare client: it sends exactly what it is given.
type testConn struct {
	net.Conn
	t              *testing.T
	sent, answered int32
}

func (s *testServer) dial() *testConn {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.addr)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(2 * patient))
	return &testConn{Conn: conn, t: s.t}
}

func frameOf(req kmsg.Request, correlation int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, correlation)
}

// send pipelines requests in one write.
func (c *testConn) send(reqs ...kmsg.Request) {
	c.t.Helper()
	var frames []byte
	for _, req := range reqs {
		correlation := int32(-1)
		if produce, ok := req.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
			c.sent++
			correlation = c.sent
		}
		frames = append(frames, frameOf(req, correlation)...)
	}
	c.write(frames)
}

func (c *testConn) write(p []byte) {
	c.t.Helper()
	if _, err := c.Write(p); err != nil {
		c.t.Fatal(err)
	}
}

func (c *testConn) readReply(resp kmsg.Response) error {
	var size [4]byte
	if _, err := io.ReadFull(c, size[:]); err != nil {
		return err
	}
	frame := make([]byte, binary.BigEndian.Uint32(size[:]))
	if _, err := io.ReadFull(c, frame); err != nil {
		return err
	}
	if c.answered++; int32(binary.BigEndian.Uint32(frame)) != c.answered {
		return errors.New("a reply came out of order")
	}
	if frame = frame[4:]; resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		frame = frame[1:]
	}
	return resp.ReadFrom(frame)
}

// receive reads the next reply, which is to req.
func receive[R kmsg.Response](c *testConn, req kmsg.Request) R {
	c.t.Helper()
	resp := req.ResponseKind()
	if err := c.readReply(resp); err != nil {
		c.t.Fatalf("%s: %v", kmsg.NameForKey(req.Key()), err)
	}
	return resp.(R)
}

func call[R kmsg.Response](c *testConn, req kmsg.Request) R {
	c.t.Helper()
	c.send(req)
	return receive[R](c, req)
}

// expectClosed requires that the server closes the connection with nothing more said.
func (c *testConn) expectClosed() {
	c.t.Helper()
	if n, err := c.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the connection is still open: read %d bytes, %v", n, err)
	}
}

func expectCode(t *testing.T, what string, got int16, want *kerr.Error) {
	t.Helper()
	if kerr.TypedErrorForCode(got) != want {
		t.Errorf("%s: got %v, want %v", what, kerr.ErrorForCode(got), want)
	}
}

// batchOf is a batch of one record with a value of size bytes.
func batchOf(size int) *recordtest.Batch { return recordtest.New(make([]byte, size), 1e13) }

func produceRequest(topic string, partition int32, payload []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 11, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: payload}},
	}}}
}

func (c *testConn) produced(req *kmsg.ProduceRequest) kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	return receive[*kmsg.ProduceResponse](c, req).Topics[0].Partitions[0]
}

func (c *testConn) tryProduce(req *kmsg.ProduceRequest) kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	c.send(req)
	return c.produced(req)
}

// produce stores a batch and returns its offset.
func (c *testConn) produce(topic string, partition int32, b *recordtest.Batch) int64 {
	c.t.Helper()
	result := c.tryProduce(produceRequest(topic, partition, b.Bytes()))
	if result.ErrorCode != 0 {
		c.t.Fatalf("producing to %s: %v: %s", topic, kerr.ErrorForCode(result.ErrorCode), *result.ErrorMessage)
	}
	return result.BaseOffset
}

// fetchRequest asks for partition i from offsets[i], without waiting.
func fetchRequest(topic *catalog.Topic, offsets ...int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.Topics = 18, []kmsg.FetchRequestTopic{{Topic: topic.Name.Name, TopicID: topic.ID}}
	for i, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(i), offset, 64<<20
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

func (c *testConn) fetch(req *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	c.t.Helper()
	return call[*kmsg.FetchResponse](c, req).Topics[0].Partitions
}

// basesOf lists the base offsets of the batches in a Fetch's records.
func basesOf(records []byte) []int64 {
	var bases []int64
	for len(records) > 0 {
		bases = append(bases, int64(binary.BigEndian.Uint64(records)))
		records = records[12+binary.BigEndian.Uint32(records[8:]):]
	}
	return bases
}

func listOffsetsRequest(topic string, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{Version: 11, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}}
}

func (c *testConn) listOffset(topic string, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	c.t.Helper()
	return call[*kmsg.ListOffsetsResponse](c, listOffsetsRequest(topic, timestamp)).Topics[0].Partitions[0]
}

func metadataRequest(create bool, names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Version: 13, AllowAutoTopicCreation: create}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func (c *testConn) metadata(create bool, names ...string) []kmsg.MetadataResponseTopic {
	c.t.Helper()
	return call[*kmsg.MetadataResponse](c, metadataRequest(create, names...)).Topics
}
