package kafkaproto

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway"
	"sluice/gateway/catalog"
	"sluice/internal/id"
	"sluice/internal/vfs"
)

// startPair starts nodes 1 and 2, with a topic of two partitions, and returns the one that node 1 has.
func startPair(t *testing.T) (first, second *testServer, topic *catalog.Topic, index int32) {
	t.Helper()
	first = startServer(t, testOptions{})
	second = startServer(t, testOptions{cluster: first.cluster, gateway: func(cfg *gateway.Config) { cfg.Self.Node = 2 }})
	slots := first.gateway.Slots()
	eventually(t, "the slots are shared", func() bool { return len(second.gateway.Slots().Claims()) == slots.Count()/2 })
	topic = first.createTopic("moving", 2)
	if _, err := second.gateway.Slots().Claim(slots.OfPartition(topic.Name, 0)); err == nil {
		index = 1
	}
	return first, second, topic, index
}

// stallWrite returns once what write sends is waiting for the disk, as it does until resume.
func (s *testServer) stallWrite(write func()) (resume func()) {
	var syncing atomic.Bool
	gate := make(chan struct{})
	resume = sync.OnceFunc(func() { close(gate) })
	s.t.Cleanup(resume)
	s.cluster.Disk.SetHook(func(op vfs.Op, _ string) error {
		if op == vfs.OpSync {
			syncing.Store(true)
			<-gate
		}
		return nil
	})
	write()
	eventually(s.t, "the write is in flight", syncing.Load)
	return resume
}

func TestHandOverAnswersWhatItAcceptedAndNamesTheHeir(t *testing.T) {
	leaver, heir, topic, index := startPair(t)
	producer, consumer := leaver.dial(), leaver.dial()
	producer.produce("moving", index, batchOf(10))
	fetch := fetchRequest(topic, 1)
	fetch.Version, fetch.Topics[0].Partitions[0].Partition = 16, index

	inFlight := produceRequest("moving", index, batchOf(10).Bytes())
	resume := leaver.stallWrite(func() { producer.send(inFlight) })
	slots := leaver.gateway.Slots()
	slot := slots.OfPartition(topic.Name, index)
	left := make(chan error, 1)
	go func() { left <- leaver.gateway.Leave(t.Context()) }()
	eventually(t, "the slot is withdrawn", func() bool {
		_, err := slots.Claim(slot)
		return err != nil
	})
	resume()
	if p := producer.produced(inFlight); p.ErrorCode != 0 || p.BaseOffset != 1 {
		t.Fatalf("the write in flight was answered with %+v", p)
	}
	if err := <-left; err != nil {
		t.Fatal(err)
	}

	want := fmt.Sprintf("node 2 at %s, epoch %d", heir.addr, slots.Owner(slot).Epoch)
	expectHint := func(what string, code int16, node, epoch int32, host string, port int32) {
		t.Helper()
		expectCode(t, what, code, kerr.NotLeaderForPartition)
		if got := fmt.Sprintf("node %d at %s:%d, epoch %d", node, host, port, id.Epoch(epoch)); got != want {
			t.Errorf("%s points to %s, want %s", what, got, want)
		}
	}
	late := produceRequest("moving", index, batchOf(10).Bytes())
	late.Version = 11
	produced := call[*kmsg.ProduceResponse](producer, late)
	fetched := call[*kmsg.FetchResponse](consumer, fetch)
	if len(produced.Brokers) != 1 || len(fetched.Brokers) != 1 {
		t.Fatalf("the replies name the brokers %v and %v", produced.Brokers, fetched.Brokers)
	}
	p, f := produced.Topics[0].Partitions[0], fetched.Topics[0].Partitions[0]
	expectHint("Produce", p.ErrorCode, p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch, produced.Brokers[0].Host, produced.Brokers[0].Port)
	expectHint("Fetch", f.ErrorCode, f.CurrentLeader.LeaderID, f.CurrentLeader.LeaderEpoch, fetched.Brokers[0].Host, fetched.Brokers[0].Port)

	if offset := heir.dial().produce("moving", index, batchOf(10)); offset != 2 {
		t.Errorf("the heir went on at offset %d", offset)
	}
}

// Java's client throws on a tagged field that its version lacks.
func TestLeaderHintIsRightOrAbsentAtEveryVersion(t *testing.T) {
	t.Parallel()
	owner, other, topic, index := startPair(t)
	slots := owner.gateway.Slots()
	hint := fmt.Sprintf("1/%d 1@%s", slots.Owner(slots.OfPartition(topic.Name, index)).Epoch, owner.addr)
	expect := func(req kmsg.Request, from int16, got string, unknownTags int) {
		t.Helper()
		want := "-1/-1"
		if req.GetVersion() >= from {
			want = hint
		}
		if got != want || unknownTags > 0 {
			t.Errorf("%s v%d hints at %s, with %d other tags; want %s", kmsg.NameForKey(req.Key()), req.GetVersion(), got, unknownTags, want)
		}
	}
	for version := int16(3); version <= owner.apis.find(kmsg.Produce).max; version++ {
		req := produceRequest(topic.Name.Name, index, batchOf(1).Bytes())
		req.Version, req.Topics[0].TopicID = version, topic.ID
		resp := call[*kmsg.ProduceResponse](other.dial(), req)
		p := resp.Topics[0].Partitions[0]
		expectCode(t, "producing", p.ErrorCode, kerr.NotLeaderForPartition)
		got := fmt.Sprint(p.CurrentLeader.LeaderID, "/", p.CurrentLeader.LeaderEpoch)
		for _, b := range resp.Brokers {
			got += fmt.Sprintf(" %d@%s:%d", b.NodeID, b.Host, b.Port)
		}
		expect(req, 10, got, resp.UnknownTags.Len()+p.UnknownTags.Len())
	}
	for version := int16(4); version <= owner.apis.find(kmsg.Fetch).max; version++ {
		req := fetchRequest(topic, 0)
		req.Version, req.SessionEpoch, req.Topics[0].Partitions[0].Partition = version, -int32(version%2), index
		resp := call[*kmsg.FetchResponse](other.dial(), req)
		p := resp.Topics[0].Partitions[0]
		expectCode(t, "fetching", p.ErrorCode, kerr.NotLeaderForPartition)
		got := fmt.Sprint(p.CurrentLeader.LeaderID, "/", p.CurrentLeader.LeaderEpoch)
		for _, b := range resp.Brokers {
			got += fmt.Sprintf(" %d@%s:%d", b.NodeID, b.Host, b.Port)
		}
		expect(req, 16, got, resp.UnknownTags.Len()+p.UnknownTags.Len())
	}
}
