package migrate

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"sluice/gateway/catalog"
	"sluice/gateway/client"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/managedlog"
	"sluice/gateway/offsets"
	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
	"sluice/metadata"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is one gateway that migrates topic "t" from a broker. kafkaproto has the tests with clients.
type rig struct {
	*gatewaytest.Topic
	service *Service
	broker  *broker
	front   *front
}

func newRig(t *testing.T, partitions int, configs map[string]string) *rig {
	t.Parallel()
	r := &rig{broker: newBroker(t, partitions, configs)}
	r.Topic = &gatewaytest.Topic{TB: t, Cluster: gatewaytest.New(t), Name: metadata.TopicName{Namespace: catalog.Default(), Name: "t"}}
	r.Gateway = r.Cluster.Start(t, nil)
	peers := client.New(r.Gateway, nil)
	t.Cleanup(peers.Close)
	var err error
	r.service, err = Open(t.Context(), Config{Gateway: r.Gateway, Peers: peers, Store: r.Cluster.Store, Pace: 50 * time.Millisecond})
	r.OK(err)
	t.Cleanup(r.service.Close)
	r.front = &front{rig: r}
	r.service.Run(r.front)
	return r
}

func compactedTopic() map[string]string { return map[string]string{"cleanup.policy": "compact"} }

func (r *rig) start(rate int64) {
	r.Helper()
	r.OK(r.service.Start(r.Context(), r.Name.Namespace, Request{Source: source.Settings{Seeds: []string{r.broker.listener.Addr().String()}}, Rate: &rate}))
}

func (r *rig) follow() {
	r.Helper()
	r.start(0)
	r.await(Following)
}

func (r *rig) link() *link { return r.service.link(r.Name.Namespace) }

func (r *rig) await(state State) (s TopicStatus) {
	r.Helper()
	r.Eventually("the topic is "+string(state), func() bool {
		status, err := r.service.Status(r.Context(), r.Name.Namespace, "")
		if r.OK(err); len(status.Topics) > 0 {
			s = status.Topics[0]
		}
		return s.State == state
	})
	return s
}

func (r *rig) awaitEnd(want id.Offset) {
	r.Helper()
	r.Eventually(fmt.Sprint("the copy ends at ", want), func() bool { _, end := r.Log().Bounds(); return end == want })
}

// finish repeats a call until it is done, and returns why it was refused.
func (r *rig) finish(call func() (Outcome, error)) (refused string) {
	r.Helper()
	r.Eventually("the call is done", func() bool {
		o, err := call()
		r.OK(err)
		refused = strings.Join(o.Refused, "\n")
		return o.Done || refused != ""
	})
	return refused
}

func (r *rig) promote(quiet time.Duration) {
	r.Helper()
	same(r.TB, r.finish(func() (Outcome, error) { return r.service.Promote(r.Context(), r.Name.Namespace, "", quiet) }), "")
}

func (r *rig) rollBack() (refused string) {
	r.Helper()
	return r.finish(func() (Outcome, error) { return r.service.Rollback(r.Context(), r.Name.Namespace, "") })
}

// forward returns the offset that a producer would be told.
func (r *rig) forward(b *recordtest.Batch) (base id.Offset, err error) {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	done := make(chan error, 1)
	w := &Write{Topic: r.Record(), Batch: parsed(r, 0, b), Done: func(a managedlog.Appended, err error) { base = a.Base; done <- err }}
	if r.service.Forward(ctx, []*Write{w}); w.Err != nil {
		return -1, w.Err
	}
	err = <-done
	return base, err
}

// values lists the committed records here, each as offset:value.
func (r *rig) values() (got []string) {
	r.Helper()
	log := r.Log()
	start, end := log.Committed().Bounds()
	for in := r.link().readHere(id.Log{Topic: r.Record().ID, Partition: r.Index}, log, start, end); ; in.skip() {
		next, err := in.peek(r.Context())
		if r.OK(err); next == nil {
			return got
		}
		got = append(got, fmt.Sprintf("%d:%s", next.Offset, next.Value))
	}
}

// front is a frontend with two configs, and one group.
type front struct {
	Frontend
	rig *rig

	mu      sync.Mutex
	live    bool
	commits []offsets.Commit
}

func (*front) Configure(_ metadata.Namespace, p *metadata.Policies, configs map[string]*string) map[string]error {
	if value := configs["cleanup.policy"]; value != nil {
		p.Cleanup = new(metadata.CleanupCompact)
	}
	if value := configs["retention.ms"]; value != nil {
		ms, _ := strconv.ParseInt(*value, 10, 64)
		p.RetentionMs = &ms
	}
	return nil
}

func (*front) Configs(metadata.Namespace, metadata.Policies) map[string]string { return nil }

func (*front) Groups(context.Context, metadata.Namespace) (map[string]bool, error) { return nil, nil }

func (f *front) Revise(_ context.Context, _ offsets.Group, decide func(bool, []offsets.TopicCommits) []offsets.Commit) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if commits := decide(f.live, []offsets.TopicCommits{{Topic: f.rig.Record(), Commits: f.commits}}); len(commits) > 0 {
		f.commits = commits
	}
	return nil
}

func same(t testing.TB, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Fatalf("got %v, want %s", got, want)
	}
}

func mentions(t testing.TB, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Fatalf("got %q, which lacks %q", fmt.Sprint(got), want)
	}
}

func described(name, value string, from kmsg.ConfigSource) kmsg.DescribeConfigsResponseResourceConfig {
	return kmsg.DescribeConfigsResponseResourceConfig{Name: name, Value: &value, Source: from}
}

const transactionalBit, controlBit = 0x10, 0x20

// batchOf has a record for each value, whose first byte is its key.
func batchOf(values ...string) *recordtest.Batch {
	var records []kmsg.Record
	for _, v := range values {
		records = append(records, kmsg.Record{Key: []byte(v[:1]), Value: []byte(v)})
	}
	return recordtest.Of(1000, records...)
}

func inTxn(producer int64, b *recordtest.Batch) *recordtest.Batch {
	b.From(producer, 0, 0).Attributes |= transactionalBit
	return b
}

func markerOf(producer int64, how record.Outcome) *recordtest.Batch {
	b := recordtest.Of(1000, kmsg.Record{Key: []byte{0, 0, 0, byte(how - record.Abort)}, Value: make([]byte, 6)})
	b.From(producer, 0, -1).Attributes = transactionalBit | controlBit
	return b
}

// emptied is what Kafka's cleaner keeps of a batch that is its producer's last.
func emptied(b *recordtest.Batch) *recordtest.Batch {
	b.NumRecords, b.Records, b.FirstTimestamp = 0, nil, -1
	return b
}

func parsed(t interface{ Fatal(...any) }, base id.Offset, b *recordtest.Batch) record.Batch {
	b.FirstOffset = int64(base)
	batch, err := record.ParseCopied(b.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	return batch
}
