package kafkaproto

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/gateway/record/recordtest"
	"sluice/kafkaproto/group"
	"sluice/metadata"
)

// shareRig is a share group and a topic of the same name, on a server that others share.
type shareRig struct {
	*testServer
	name  string
	topic *catalog.Topic
	admin *testConn
}

func newShareRig(t *testing.T, s *testServer, partitions int32) *shareRig {
	own := *s
	own.t = t
	name := strings.ReplaceAll(t.Name(), "/", ".")
	r := &shareRig{testServer: &own, name: name, topic: own.createTopic(name, partitions), admin: own.dial()}
	r.configure(group.ConfigShareOffsetReset, "earliest")
	return r
}

func runShareCases(t *testing.T, partitions int32, cases map[string]func(*testing.T, *shareRig)) {
	t.Parallel()
	s := startServer(t, testOptions{})
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, newShareRig(t, s, partitions))
		})
	}
}

// configure gets round the bounds that Kafka's API puts on a group's configs.
func (r *shareRig) configure(name, value string) {
	r.t.Helper()
	err := r.gateway.Catalog().UpdateGroupSettings(r.t.Context(), metadata.GroupName{Namespace: catalog.Default(), Name: r.name}, func(values map[string]string) error {
		maps.Copy(values, map[string]string{name: value})
		return nil
	})
	if err != nil {
		r.t.Fatal(err)
	}
}

// fill writes batches of so many records to partition 0.
func (r *shareRig) fill(counts ...int) {
	r.t.Helper()
	for _, count := range counts {
		r.admin.produce(r.name, 0, recordtest.New([]byte("v"), make([]int64, count)...))
	}
}

// sharer is a member, on a connection of its own.
type sharer struct {
	*testConn
	rig            *shareRig
	id             string
	epoch, session int32
	assigned       []int32 // of the rig's topic
}

func (r *shareRig) member(id string) *sharer { return &sharer{testConn: r.dial(), rig: r, id: id} }

func (r *shareRig) join(id string) *sharer {
	r.t.Helper()
	m := r.member(id)
	eventually(r.t, "the member has partitions", func() bool {
		expectCode(r.t, "joining", m.beat(r.name), nil)
		return len(m.assigned) > 0
	})
	return m
}

func (m *sharer) beat(topics ...string) int16 {
	m.t.Helper()
	resp := call[*kmsg.ShareGroupHeartbeatResponse](m.testConn, &kmsg.ShareGroupHeartbeatRequest{
		Version: 1, GroupID: m.rig.name, MemberID: m.id, MemberEpoch: m.epoch, SubscribedTopicNames: topics,
	})
	if resp.ErrorCode == 0 {
		m.epoch = resp.MemberEpoch
	}
	if resp.Assignment != nil {
		m.assigned = nil
		for _, a := range resp.Assignment.TopicPartitions {
			if a.TopicID == m.rig.topic.ID {
				m.assigned = a.Partitions
			}
		}
	}
	return resp.ErrorCode
}

func (m *sharer) leave() {
	m.t.Helper()
	m.epoch = -1
	expectCode(m.t, "leaving", m.beat(), nil)
}

// request is the session's next fetch, of partition 0 and without waiting.
func (m *sharer) request(maxRecords int32) *kmsg.ShareFetchRequest {
	m.session++
	return &kmsg.ShareFetchRequest{
		Version: 2, GroupID: &m.rig.name, MemberID: &m.id, ShareSessionEpoch: m.session - 1, MaxBytes: 1 << 20, MaxRecords: maxRecords,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: m.rig.topic.ID, Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}}},
	}
}

// got reads a reply, whose acquired records must be want: "first-last#delivery ...".
func (m *sharer) got(req *kmsg.ShareFetchRequest, want string) kmsg.ShareFetchResponseTopicPartition {
	m.t.Helper()
	resp := receive[*kmsg.ShareFetchResponse](m.testConn, req)
	if resp.ErrorCode != 0 {
		m.t.Fatalf("%s fetching: %v", m.id, kerr.ErrorForCode(resp.ErrorCode))
	}
	p := resp.Topics[0].Partitions[0]
	var got []string
	for _, a := range p.AcquiredRecords {
		got = append(got, fmt.Sprintf("%d-%d#%d", a.FirstOffset, a.LastOffset, a.DeliveryCount))
	}
	if strings.Join(got, " ") != want || p.ErrorCode != 0 || p.AcknowledgeErrorCode != 0 {
		m.t.Fatalf("%s got %q with codes %d and %d, want %q", m.id, got, p.ErrorCode, p.AcknowledgeErrorCode, want)
	}
	return p
}

func (m *sharer) gets(maxRecords int32, want string) kmsg.ShareFetchResponseTopicPartition {
	m.t.Helper()
	req := m.request(maxRecords)
	m.send(req)
	return m.got(req, want)
}

// park starts a long poll.
func (m *sharer) park() *kmsg.ShareFetchRequest {
	req := m.request(100)
	req.MaxWaitMillis = int32(patient.Milliseconds())
	m.send(req)
	return req
}

func (m *sharer) ackRequest(first, last int64, types ...int8) *kmsg.ShareAcknowledgeRequest {
	m.session++
	return &kmsg.ShareAcknowledgeRequest{
		Version: 2, GroupID: &m.rig.name, MemberID: &m.id, ShareSessionEpoch: m.session - 1, IsRenewAck: types[0] == ackRenew,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: m.rig.topic.ID, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{
			AcknowledgementBatches: []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{{FirstOffset: first, LastOffset: last, AcknowledgeTypes: types}},
		}}}},
	}
}

func (m *sharer) acks(want *kerr.Error, first, last int64, types ...int8) {
	m.t.Helper()
	resp := call[*kmsg.ShareAcknowledgeResponse](m.testConn, m.ackRequest(first, last, types...))
	expectCode(m.t, "the request", resp.ErrorCode, nil)
	expectCode(m.t, fmt.Sprint("acknowledging ", first, last, types), resp.Topics[0].Partitions[0].ErrorCode, want)
}

// stands requires the group's offsets to be want: "partition:start+lag ...".
func (r *shareRig) stands(want string) {
	r.t.Helper()
	g := call[*kmsg.DescribeShareGroupOffsetsResponse](r.admin, &kmsg.DescribeShareGroupOffsetsRequest{
		Version: 1, Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: r.name}},
	}).Groups[0]
	var got []string
	for _, t := range g.Topics {
		for _, p := range t.Partitions {
			got = append(got, fmt.Sprintf("%d:%d%+d", p.Partition, p.StartOffset, p.Lag))
		}
	}
	if strings.Join(got, " ") != want || g.ErrorCode != 0 {
		r.t.Fatalf("the group stands at %q with code %d, want %q", got, g.ErrorCode, want)
	}
}
