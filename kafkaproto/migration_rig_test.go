package kafkaproto

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/geo/migrate"
	"sluice/geo/migrate/source"
)

// side is one of the two clusters of a migration. The source is a Sluice too: compat-tests has Apache Kafka.
type side struct {
	*testServer
	admin *kadm.Client
}

// move is a migration's test.
type move struct {
	*migrate.Service
	t        *testing.T
	from, to side
}

func newMove(t *testing.T) *move {
	t.Parallel()
	m := &move{t: t}
	m.from = m.sideOf(startServer(t, testOptions{}))
	m.startTarget(gatewaytest.New(t))
	return m
}

func (m *move) sideOf(s *testServer) side {
	return side{s, kadm.NewClient(side{testServer: s}.client())}
}

func (m *move) startTarget(cluster *gatewaytest.Cluster) {
	s := startServer(m.t, testOptions{cluster: cluster, server: func(s *Server) {
		var err error
		m.Service, err = migrate.Open(m.t.Context(), migrate.Config{Gateway: s.gateway, Peers: s.peers, Store: cluster.Store, Pace: 50 * time.Millisecond})
		m.ok(err)
		s.migrations = m.Service
		m.Run(s.Migration())
	}})
	m.t.Cleanup(m.Close)
	m.to = m.sideOf(s)
}

// stopTarget returns how to start it again.
func (m *move) stopTarget() (start func()) {
	m.Close()
	m.ok(errors.Join(m.to.Close(), m.to.gateway.Close(m.t.Context())))
	return func() { m.startTarget(m.to.cluster) }
}

func (m *move) ok(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *move) start(pattern string) {
	m.t.Helper()
	m.ok(m.Start(m.t.Context(), catalog.Default(), migrate.Request{Source: source.Settings{Seeds: []string{m.from.addr}}, Topics: pattern}))
}

func (m *move) status(topic string) (s migrate.TopicStatus) {
	m.t.Helper()
	status, err := m.Status(m.t.Context(), catalog.Default(), topic)
	if m.ok(err); len(status.Topics) > 0 {
		s = status.Topics[0]
	}
	return s
}

func (m *move) await(topic string, state migrate.State) migrate.TopicStatus {
	m.t.Helper()
	eventually(m.t, topic+" is "+string(state), func() bool { return m.status(topic).State == state })
	return m.status(topic)
}

func (m *move) verify() migrate.Report {
	m.t.Helper()
	for run, began := fmt.Sprint(time.Now().UnixNano()), time.Now(); ; {
		r, err := m.Verify(m.t.Context(), catalog.Default(), "", run)
		if m.ok(err); r.Done {
			return r
		} else if time.Since(began) > patient {
			m.t.Fatalf("verify waits for %s", r.Waiting)
		}
	}
}

func (m *move) alike() migrate.Report {
	m.t.Helper()
	r := m.verify()
	if len(r.Differences) > 0 {
		m.t.Fatalf("the sides differ: %q", r.Differences)
	}
	return r
}

// until repeats a call as the command line does, and returns why it was refused.
func (m *move) until(call func(context.Context) (migrate.Outcome, error)) string {
	m.t.Helper()
	for began := time.Now(); ; {
		o, err := call(m.t.Context())
		if m.ok(err); o.Done || len(o.Refused) > 0 {
			return strings.Join(o.Refused, "\n")
		} else if time.Since(began) > patient {
			m.t.Fatalf("still waiting for %s", o.Waiting)
		}
	}
}

func (m *move) promote(pattern string) string {
	m.t.Helper()
	return m.until(func(ctx context.Context) (migrate.Outcome, error) {
		return m.Promote(ctx, catalog.Default(), pattern, 500*time.Millisecond)
	})
}

func (m *move) rollBack(pattern string) string {
	m.t.Helper()
	return m.until(func(ctx context.Context) (migrate.Outcome, error) { return m.Rollback(ctx, catalog.Default(), pattern) })
}

func (m *move) same(got any, want string) {
	m.t.Helper()
	if fmt.Sprint(got) != want {
		m.t.Fatalf("got %v, want %s", got, want)
	}
}

func (m *move) mentions(got any, want string) {
	m.t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		m.t.Fatalf("got %q, which lacks %q", fmt.Sprint(got), want)
	}
}

func (s side) client(opts ...kgo.Opt) *kgo.Client {
	s.t.Helper()
	c, err := kgo.NewClient(append(opts, kgo.SeedBrokers(s.addr), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.MetadataMinAge(10*time.Millisecond), kgo.DisableClientMetrics())...)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(c.Close)
	return c
}

// send writes one batch to partition 0, and returns its first offset.
func send(t *testing.T, c *kgo.Client, topic string, values ...string) (int64, error) {
	records := make([]*kgo.Record, len(values))
	for i, v := range values {
		records[i] = &kgo.Record{Topic: topic, Key: []byte(v[:1]), Value: []byte(v)}
	}
	ctx, cancel := context.WithTimeout(t.Context(), patient)
	defer cancel()
	err := c.ProduceSync(ctx, records...).FirstErr()
	return records[0].Offset, err
}

func (s side) write(topic string, values ...string) int64 {
	s.t.Helper()
	c := s.client()
	defer c.Close()
	offset, err := send(s.t, c, topic, values...)
	if err != nil {
		s.t.Fatal(err)
	}
	return offset
}

// transact writes in a transaction, and returns how to end it.
func (s side) transact(name, topic string, values ...string) (end func(kgo.TransactionEndTry)) {
	s.t.Helper()
	c := s.client(kgo.TransactionalID(name))
	err := c.BeginTransaction()
	if err == nil {
		_, err = send(s.t, c, topic, values...)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	return func(how kgo.TransactionEndTry) {
		s.t.Helper()
		_, before := s.bounds(topic)
		if err := c.EndTransaction(s.t.Context(), how); err != nil {
			s.t.Fatal(err)
		}
		eventually(s.t, "the marker is written", func() bool { _, end := s.bounds(topic); return end > before })
	}
}

func (s side) bounds(topic string) (start, end int64) {
	s.t.Helper()
	starts, err := s.admin.ListStartOffsets(s.t.Context(), topic)
	ends, err2 := s.admin.ListEndOffsets(s.t.Context(), topic)
	if err := errors.Join(err, err2, starts.Error(), ends.Error()); err != nil {
		s.t.Fatal(err)
	}
	return starts[topic][0].Offset, ends[topic][0].Offset
}

// read returns the committed records of partition 0, each as offset:value.
func (s side) read(topic string) (got []string) {
	s.t.Helper()
	at, end := s.bounds(topic)
	c := s.client(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(50*time.Millisecond),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().AtStart()}}))
	defer c.Close()
	ctx, cancel := context.WithTimeout(s.t.Context(), patient)
	defer cancel()
	for at < end {
		fetches := c.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			s.t.Fatalf("at %d of %d: %v", at, end, err)
		}
		for _, r := range fetches.Records() {
			if at = r.Offset + 1; !r.Attrs.IsControl() {
				got = append(got, fmt.Sprintf("%d:%s", r.Offset, r.Value))
			}
		}
	}
	return slices.Clip(got)
}

func (s side) commit(group, topic string, offset int64, metadata string) {
	s.t.Helper()
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: topic, At: offset, LeaderEpoch: 1, Metadata: metadata})
	if err := s.admin.CommitAllOffsets(s.t.Context(), group, offsets); err != nil {
		s.t.Fatal(err)
	}
}

// committed is as offset/epoch/metadata.
func (s side) committed(group, topic string) string {
	s.t.Helper()
	offsets, err := s.admin.FetchOffsets(s.t.Context(), group)
	if err != nil {
		s.t.Fatal(err)
	}
	o, _ := offsets.Lookup(topic, 0)
	return fmt.Sprintf("%d/%d/%s", o.At, o.LeaderEpoch, o.Metadata)
}
