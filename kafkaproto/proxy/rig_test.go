package proxy

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/client"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/record/recordtest"
	"sluice/gateway/roster"
	"sluice/gateway/txn"
	"sluice/internal/accept"
	"sluice/internal/hop"
	"sluice/internal/id"
	"sluice/internal/rpc"
	"sluice/kafkaproto"
	"sluice/metadata"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patient is how long a test waits for what must happen.
const patient = 30 * time.Second

// rig is a proxy on loopback, before real gateways that have only their peer ports.
type rig struct {
	testing.TB
	*Server
	addr     string
	registry *prometheus.Registry
	gateways []*gateway.Gateway // node 1 first
	writes   atomic.Int64       // to gateways

	mu      sync.Mutex
	cut     map[string]bool       // peer addresses that cannot be dialled
	dialled map[string][]net.Conn // by peer address
}

type counted struct {
	net.Conn
	writes *atomic.Int64
}

func (c counted) Write(p []byte) (int, error) {
	defer c.writes.Add(1)
	return c.Conn.Write(p)
}

const maxConnections = 64

func newRig(t testing.TB, gateways int, edit func(*gateway.Config), waits ...func(*timeouts)) *rig {
	r := &rig{TB: t, registry: prometheus.NewRegistry(), cut: map[string]bool{}, dialled: map[string][]net.Conn{}}
	cluster, settings := gatewaytest.New(t), new(gateway.Config)
	if edit != nil {
		edit(settings)
	}
	for node := range id.Node(gateways) {
		r.startGateway(cluster, node+1, edit)
	}
	logger := slog.New(slog.DiscardHandler)
	list, err := roster.Open(t.Context(), roster.Config{Store: cluster.Store, Logger: logger, Metrics: r.registry, Open: func(ctx context.Context, addr string) (net.Conn, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.cut[addr] {
			return nil, errors.New("cut off")
		}
		conn, err := rpc.Open(ctx, addr, cluster.Store.Cluster().ID, hop.Service(), nil)
		if err == nil {
			conn = counted{conn, &r.writes}
			r.dialled[addr] = append(r.dialled[addr], conn)
		}
		return conn, err
	}})
	r.must(err)
	t.Cleanup(list.Close)
	authority, err := auth.Open(t.Context(), auth.Config{Store: cluster.Store, Settings: settings.Auth})
	r.must(err)
	t.Cleanup(authority.Close)

	l := r.listen()
	r.addr = l.Addr().String()
	r.Server = New(Config{
		Roster: list, Auth: authority, Entrances: map[string]hop.Entrance{"": {Addrs: map[hop.Protocol]string{hop.Kafka: r.addr}}},
		RequestMemory: 8 << 20, MaxConnections: maxConnections, Logger: logger, Metrics: r.registry,
	})
	r.timeouts.failover = 10 * time.Millisecond
	for _, set := range waits {
		set(&r.timeouts)
	}
	t.Cleanup(func() {
		if held := r.produceMemory.Reserved() + r.controlMemory.Reserved() + r.replyMemory.Reserved(); held != 0 {
			t.Errorf("%d bytes were not given back", held)
		}
	})
	r.serve(r.Server, l)
	r.eventually("the slots are shared out", func() bool {
		owned, count := map[*roster.Gateway]int{}, cluster.Store.Cluster().Slots
		for slot := range id.Slot(count) {
			owned[list.State().Owner(slot)]++
		}
		for _, n := range owned {
			if n < count/gateways {
				return false
			}
		}
		return len(owned) == gateways && owned[nil] == 0
	})
	for _, g := range r.gateways {
		r.must(g.Slots().Sync(t.Context()))
	}
	return r
}

func (r *rig) startGateway(cluster *gatewaytest.Cluster, node id.Node, edit func(*gateway.Config)) {
	l, peers := r.listen(), rpc.NewServer(rpc.ServerConfig{Cluster: cluster.Store.Cluster().ID})
	r.serve(peers, l)
	g := cluster.Start(r, func(cfg *gateway.Config) {
		cfg.Self = metadata.Gateway{Node: node, PeerAddr: l.Addr().String()}
		if edit != nil {
			edit(cfg)
		}
	})
	r.gateways = append(r.gateways, g)
	forwarding := client.New(g, nil)
	r.Cleanup(forwarding.Close)
	txns := txn.New(txn.Config{Gateway: g, Peers: forwarding})
	r.Cleanup(txns.Close)
	forwarding.Register(peers)
	txns.Register(peers)
	desk := hop.NewDesk(func(context.Context, accept.Origin) error { return nil })
	peers.Hijack(hop.Service(), desk.Take)
	r.serve(kafkaproto.New(kafkaproto.Config{Gateway: g, Peers: forwarding, Transactions: txns}), desk.Listener(hop.Kafka))
}

func (r *rig) listen() net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	return l
}

func (r *rig) serve(s interface {
	Serve(net.Listener) error
	Close() error
}, l net.Listener,
) {
	served := make(chan error, 1)
	go func() { served <- s.Serve(l) }()
	r.Cleanup(func() { r.must(errors.Join(s.Close(), <-served)) })
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patient); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("still waiting until %s", what)
		}
	}
}

func (r *rig) bounded() context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), patient)
	r.Cleanup(cancel)
	return ctx
}

func (r *rig) createTopic(name string, partitions int32) *catalog.Topic {
	t, err := r.gateways[0].Catalog().Create(r.Context(), metadata.TopicName{Namespace: catalog.Default(), Name: name}, partitions, metadata.Policies{})
	r.must(err)
	return t
}

// ownerOf returns the gateway that has a partition or, with partition 0, a group or a transaction.
func (r *rig) ownerOf(name string, partition int32) *gateway.Gateway {
	return r.gateways[r.cfg.Roster.State().Owner(r.cfg.Roster.Slot(catalog.Default(), name, partition)).Node-1]
}

// move hands a partition to the next gateway, and waits until all know.
func (r *rig) move(name string, partition int32) {
	from := r.ownerOf(name, partition)
	heir := from.Slots().Self().Node%id.Node(len(r.gateways)) + 1
	r.must(from.Slots().Assign(r.bounded(), map[id.Slot]id.Node{r.cfg.Roster.Slot(catalog.Default(), name, partition): heir}))
	r.eventually("the slot has moved", func() bool { return r.ownerOf(name, partition) != from })
	for _, g := range r.gateways {
		r.must(g.Slots().Sync(r.bounded()))
	}
}

// sever breaks the proxy's connections to a gateway, and says whether it may make new ones.
func (r *rig) sever(g *gateway.Gateway, forGood bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	addr := g.Slots().Self().PeerAddr
	r.cut[addr] = forGood
	for _, conn := range r.dialled[addr] {
		_ = conn.Close()
	}
}

func (r *rig) metric(name string) float64 {
	families, err := r.registry.Gather()
	r.must(err)
	for _, family := range families {
		if family.GetName() == name {
			return family.GetMetric()[0].GetGauge().GetValue()
		}
	}
	return -1
}

func (r *rig) dials() (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conns := range r.dialled {
		n += len(conns)
	}
	return n
}

func (r *rig) client(opts ...kgo.Opt) *kgo.Client {
	c, err := kgo.NewClient(append(opts, kgo.SeedBrokers(r.addr), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }))...)
	r.must(err)
	r.Cleanup(c.Close)
	return c
}

// conn is a client that sends just what it is told to.
type conn struct {
	*rig
	net.Conn
}

func (r *rig) dial() *conn {
	c, err := net.Dial("tcp", r.addr)
	r.must(err)
	r.Cleanup(func() { _ = c.Close() })
	r.must(c.SetDeadline(time.Now().Add(patient)))
	return &conn{r, c}
}

func (c *conn) send(req kmsg.Request) {
	c.Helper()
	_, err := c.Write(kafkaproto.Request{Body: req}.AppendTo(nil))
	c.must(err)
}

func (c *conn) receive(req kmsg.Request) kmsg.Response {
	c.Helper()
	frame := make([]byte, 4)
	_, err := io.ReadFull(c, frame)
	c.must(err)
	frame = slices.Concat(frame, make([]byte, binary.BigEndian.Uint32(frame)))
	_, err = io.ReadFull(c, frame[4:])
	c.must(err)
	resp := req.ResponseKind()
	c.must(kafkaproto.DecodeReply(frame, resp))
	return resp
}

func ask[R kmsg.Response](c *conn, req kmsg.Request) R {
	c.Helper()
	c.send(req)
	return c.receive(req).(R)
}

func (c *conn) expectClosed() {
	c.Helper()
	var timeout net.Error
	if n, err := c.Read(make([]byte, 1)); n > 0 || errors.As(err, &timeout) && timeout.Timeout() {
		c.Fatalf("the connection is not closed: read %d bytes and %v", n, err)
	}
}

// produceRequest has one batch for each partition. A negative sequence is without idempotence.
func produceRequest(topic string, sequence int32, value []byte, partitions ...int32) *kmsg.ProduceRequest {
	b := recordtest.New(value, 1)
	if sequence >= 0 {
		b.From(7, 0, sequence)
	}
	t := kmsg.ProduceRequestTopic{Topic: topic}
	for _, p := range partitions {
		t.Partitions = append(t.Partitions, kmsg.ProduceRequestTopicPartition{Partition: p, Records: b.Bytes()})
	}
	return &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 20_000, Topics: []kmsg.ProduceRequestTopic{t}}
}

// fetchRequest asks partition i from offsets[i], and waits for longer than a test may.
func fetchRequest(topic string, offsets ...int64) *kmsg.FetchRequest {
	req, t := kmsg.NewPtrFetchRequest(), kmsg.FetchRequestTopic{Topic: topic}
	for i, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(i), offset, 1<<20
		t.Partitions = append(t.Partitions, p)
	}
	req.Version, req.MinBytes, req.MaxWaitMillis, req.SessionEpoch, req.Topics = 12, 1, int32(2*patient.Milliseconds()), 0, []kmsg.FetchRequestTopic{t}
	return req
}
