package pulsarproto

import (
	"bufio"
	"errors"
	"io"
	"net"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/goleak"

	"sluice/gateway"
	"sluice/gateway/catalog"
	forwarding "sluice/gateway/client"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/record/recordtest"
	"sluice/gateway/txn"
	"sluice/internal/id"
	"sluice/internal/vfs"
	"sluice/metadata"
	"sluice/offload"
	"sluice/offload/offloadtest"
	"sluice/pulsarproto/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	// orders is the rig's topic, which is unpartitioned.
	orders = "persistent://public/default/orders"
	// patience bounds each wait. It is long because the machine may be loaded.
	patience = time.Minute

	javaClient, goClient, cppClient = "Pulsar-Java-v4.0.0", "Pulsar Go 0.20.0", "Pulsar-CPP-v3.7.0"
)

// rig is a server on a real gateway.
type rig struct {
	*gatewaytest.Topic
	server   *Server
	addr     string
	bucket   *offloadtest.Store
	registry *prometheus.Registry
}

// newRig starts a parallel test. Each tune may change the server before it serves.
func newRig(t *testing.T, policies metadata.Policies, tune ...func(*Server)) *rig {
	t.Parallel()
	r := serve(&gatewaytest.Topic{TB: t, Cluster: gatewaytest.New(t)}, 1, tune...)
	r.Topic = r.Another(catalog.Spec{Overrides: policies})
	return r
}

// serve adds a node to a topic's cluster.
func serve(of *gatewaytest.Topic, node id.Node, tune ...func(*Server)) *rig {
	return serveAs(of, node, func(*gateway.Config) {}, tune...)
}

// serveAs is serve with a change to the gateway.
func serveAs(of *gatewaytest.Topic, node id.Node, edit func(*gateway.Config), tune ...func(*Server)) *rig {
	l, err := new(net.ListenConfig).Listen(of.Context(), "tcp", "127.0.0.1:0")
	of.OK(err)
	r := &rig{Topic: new(*of), addr: l.Addr().String(), bucket: offloadtest.NewStore(), registry: prometheus.NewRegistry()}
	r.Gateway = of.Cluster.Start(of.TB, func(cfg *gateway.Config) {
		cfg.Self, cfg.Bucket = metadata.Gateway{Node: node, PulsarAddr: r.addr}, offload.New(r.bucket, offload.Options{Timeout: time.Second})
		r.Cleanup(cfg.Bucket.Close)
		edit(cfg)
	})
	peers := forwarding.New(r.Gateway, nil)
	r.Cleanup(peers.Close)
	txns := txn.New(txn.Config{Gateway: r.Gateway, Peers: peers})
	r.Cleanup(txns.Close)
	r.server = New(Config{Gateway: r.Gateway, Transactions: txns, MaxMessageBytes: 1 << 20, RequestMemory: 16 << 20, Metrics: r.registry})
	r.server.timeouts.resend = 0
	for _, change := range tune {
		change(r.server)
	}
	served := make(chan error)
	go func() { served <- r.server.Serve(l) }()
	r.Cleanup(func() {
		r.OK(errors.Join(r.server.Close(), <-served))
		s := r.server
		r.equal("panics", r.dropped("panic"), 0)
		r.equal("memory left reserved", s.sendMemory.Reserved()+s.controlMemory.Reserved()+s.messageMemory.Reserved(), int64(0))
		r.equal("seats left taken", len(s.seats.taken), 0)
	})
	return r
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (r *rig) contains(text, part string) {
	r.Helper()
	if !strings.Contains(text, part) {
		r.Fatalf("%q does not say %q", text, part)
	}
}

func (r *rig) dropped(reason string) int {
	return int(testutil.ToFloat64(r.server.metrics.dropped.WithLabelValues(reason)))
}

func (r *rig) expectEnd(want id.Offset) {
	r.Helper()
	r.OK(r.Log().Flush(r.Context()))
	_, end := r.Log().Bounds()
	r.equal("the log's end", end, want)
}

// stallDisk holds up the journal until the returned function is called.
func (r *rig) stallDisk() (resume func()) {
	resumed := make(chan struct{})
	r.Cluster.Disk.SetHook(func(op vfs.Op, path string) error {
		if op == vfs.OpSync && strings.HasSuffix(path, ".seg") {
			<-resumed
		}
		return nil
	})
	resume = sync.OnceFunc(func() { close(resumed) })
	r.Cleanup(resume)
	return resume
}

// id is the message id of an entry of the rig's topic.
func (r *rig) id(entry int64, ackSet ...uint64) wire.MessageID {
	return wire.MessageID{LedgerID: r.Record().LedgerID(), EntryID: entry, Partition: -1, BatchIndex: -1, AckSet: ackSet}
}

// peer is a client that sends what a test tells it to.
type peer struct {
	*rig
	conn    net.Conn
	in      *bufio.Reader
	payload []byte // of the last frame read
}

// dial opens a connection, and says nothing on it.
func (r *rig) dial() *peer {
	r.Helper()
	conn, err := new(net.Dialer).DialContext(r.Context(), "tcp", r.addr)
	r.OK(err)
	r.Cleanup(func() { _ = conn.Close() })
	r.OK(conn.SetDeadline(time.Now().Add(patience)))
	return &peer{rig: r, conn: conn, in: bufio.NewReader(conn)}
}

func (r *rig) connect(name string) *peer {
	r.Helper()
	p := r.dial()
	ask[wire.Connected](p, &wire.Connect{ClientVersion: name, ProtocolVersion: wire.Version})
	return p
}

func frame(cmd wire.Command, payload []byte) []byte {
	return append(new(wire.Codec).Append(nil, cmd, len(payload)), payload...)
}

func (p *peer) write(b []byte) {
	p.Helper()
	_, err := p.conn.Write(b)
	p.OK(err)
}

func (p *peer) put(cmd wire.Command) {
	p.Helper()
	p.write(frame(cmd, nil))
}

func (p *peer) read() (wire.Command, error) {
	header := make([]byte, wire.HeaderBytes)
	if _, err := io.ReadFull(p.in, header); err != nil {
		return nil, err
	}
	size, payload, err := wire.Sizes(header, p.server.maxMessageBytes+wire.FramePadding)
	if err != nil {
		return nil, err
	}
	rest := make([]byte, size+payload)
	if _, err := io.ReadFull(p.in, rest); err != nil {
		return nil, err
	}
	p.payload = rest[size:]
	return new(wire.Codec).Decode(rest[:size])
}

// next fails unless the next command is of a type.
func next[T any](p *peer) *T {
	p.Helper()
	cmd, err := p.read()
	p.OK(err)
	got, ok := any(cmd).(*T)
	if !ok {
		p.Fatalf("got %T %+v, want a %T", cmd, cmd, got)
	}
	return got
}

func ask[T any](p *peer, cmd wire.Command) *T {
	p.Helper()
	p.put(cmd)
	return next[T](p)
}

func (p *peer) refused(cmd wire.Command, code wire.Code, cause string) {
	p.Helper()
	got := ask[wire.Error](p, cmd)
	p.equal(got.Message, got.Error, code)
	p.contains(got.Message, cause)
}

// quiet shows that the server has read all that was sent, and has queued nothing in answer.
func (p *peer) quiet() {
	p.Helper()
	ask[wire.Pong](p, &wire.Ping{})
}

// hungUp waits for the server to end the connection, and returns what it sent first.
func (p *peer) hungUp() (last []wire.Command) {
	p.Helper()
	for {
		cmd, err := p.read()
		if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
			p.Fatal("the connection is still open")
		}
		if err != nil {
			return last
		}
		last = append(last, cmd)
	}
}

// producing connects a client whose producer 0 is on the rig's topic.
func (r *rig) producing(client string) *peer {
	r.Helper()
	p := r.connect(client)
	ask[wire.ProducerSuccess](p, &wire.Producer{Topic: orders, ProducerName: client})
	return p
}

func message(sequence int64) *recordtest.Pulsar {
	return recordtest.NewPulsar("test", sequence, 1000+sequence, []byte("value"))
}

func batch(sequence int64, n int) *recordtest.Pulsar {
	return message(sequence).Batch(slices.Repeat([]recordtest.Single{{Value: []byte("value")}}, n)...)
}

func (p *peer) send(sequence uint64, payload []byte) {
	p.Helper()
	p.write(frame(&wire.Send{SequenceID: sequence}, payload))
}

// receipt fails unless a receipt with this sequence id and entry id comes next.
func (p *peer) receipt(sequence uint64, entry int64) {
	p.Helper()
	got := next[wire.SendReceipt](p)
	p.equal("sequence id and entry", []any{got.SequenceID, got.MessageID.EntryID}, []any{sequence, entry})
}

// subscriptionOf is a Subscribe for consumer 0 of the rig's topic, from its start.
func subscriptionOf(kind int32) *wire.Subscribe {
	return &wire.Subscribe{
		Topic: orders, Subscription: "sub", SubType: kind, Durable: true, InitialPosition: wire.Earliest,
		ForceTopicCreation: true, ConsumerEpoch: -1,
	}
}

const exclusive, shared, failover, keyShared = 0, 1, 2, 3

func readerAt(start wire.MessageID) *wire.Subscribe {
	cmd := subscriptionOf(exclusive)
	cmd.Subscription, cmd.Durable, cmd.StartMessageID = "reader", false, wire.Some(start)
	return cmd
}

func (r *rig) consuming(cmd *wire.Subscribe, permits uint32) *peer {
	r.Helper()
	p := r.connect(javaClient)
	ask[wire.Success](p, cmd)
	p.put(&wire.Flow{MessagePermits: permits})
	return p
}

// gets fails unless these entries come next.
func (p *peer) gets(entries ...int64) (last *wire.Message) {
	p.Helper()
	for _, entry := range entries {
		last = next[wire.Message](p)
		p.equal("message", last.MessageID, p.id(entry))
	}
	return last
}

// acks returns once the ack is durable.
func (p *peer) acks(kind int32, ids ...wire.MessageID) {
	p.Helper()
	got := ask[wire.AckResponse](p, &wire.Ack{AckType: kind, MessageID: ids, RequestID: wire.Some[uint64](7)})
	p.equal("answer to an ack", got, &wire.AckResponse{RequestID: 7})
}

func (p *peer) closeConsumer() {
	p.Helper()
	ask[wire.Success](p, &wire.CloseConsumer{})
}
