package kafkaproto

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway"
	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/internal/id"
	"sluice/metadata"
)

const groupPatience = time.Minute

// groupCluster is gateways that serve Kafka, and that a test can stop and start.
type groupCluster struct {
	*testing.T
	storage   *gatewaytest.Cluster
	retention time.Duration // of commits, for the nodes that start next
}

type groupNode struct {
	addr    string
	gateway *gateway.Gateway
	stop    func()
}

// startGroupCluster starts node 1, with a topic "orders" of four partitions.
func startGroupCluster(t *testing.T) (*groupCluster, *groupNode) {
	c := &groupCluster{T: t, storage: gatewaytest.New(t)}
	n := c.start(1)
	c.createTopic(n, "orders")
	return c, n
}

func (c *groupCluster) start(node id.Node) *groupNode {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	c.must(err)
	n := &groupNode{addr: l.Addr().String()}
	n.gateway = c.storage.Start(c.T, func(cfg *gateway.Config) { cfg.Self = metadata.Gateway{Node: node, KafkaAddr: n.addr} })
	server := New(Config{OffsetsRetention: c.retention, Gateway: n.gateway})
	served := make(chan error, 1)
	go func() { served <- server.Serve(l) }()
	n.stop = sync.OnceFunc(func() {
		if err := errors.Join(server.Close(), <-served, n.gateway.Close(context.Background())); err != nil {
			c.Errorf("stopping node %d: %v", node, err)
		}
	})
	c.Cleanup(n.stop)
	return n
}

func (c *groupCluster) createTopic(n *groupNode, name string) *catalog.Topic {
	topic, err := n.gateway.Catalog().Create(c.Context(), metadata.TopicName{Namespace: catalog.Default(), Name: name}, 4, metadata.Policies{})
	c.must(err)
	return topic
}

func (c *groupCluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *groupCluster) until(what string, met func() bool) {
	c.Helper()
	for deadline := time.Now().Add(groupPatience); !met(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (c *groupCluster) expectCode(what string, got int16, want *kerr.Error) {
	c.Helper()
	if kerr.TypedErrorForCode(got) != want {
		c.Fatalf("%s: got %v, want %v", what, kerr.ErrorForCode(got), want)
	}
}

// send writes a request on a connection of its own. The function that it
// returns waits for the reply.
func (c *groupCluster) send(n *groupNode, req kmsg.Request) func() kmsg.Response {
	c.Helper()
	conn, err := net.Dial("tcp", n.addr)
	c.must(err)
	c.Cleanup(func() { _ = conn.Close() })
	c.must(conn.SetDeadline(time.Now().Add(groupPatience)))
	_, err = conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("app")).AppendRequest(nil, req, 1))
	c.must(err)
	return func() kmsg.Response {
		c.Helper()
		defer func() { _ = conn.Close() }()
		var header [8]byte
		_, err := io.ReadFull(conn, header[:])
		c.must(err)
		body := make([]byte, binary.BigEndian.Uint32(header[:])-4)
		_, err = io.ReadFull(conn, body)
		c.must(err)
		resp := req.ResponseKind()
		if resp.IsFlexible() {
			body = body[1:] // no tags
		}
		c.must(resp.ReadFrom(body))
		return resp
	}
}

func joinRequest(version int16, name, memberID string) *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{"orders"}}
	return &kmsg.JoinGroupRequest{
		Version: version, Group: name, MemberID: memberID, SessionTimeoutMillis: 120_000, RebalanceTimeoutMillis: 120_000,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
}

// form makes a stable group of one member, in generation 1, and returns its id.
func (c *groupCluster) form(n *groupNode, join *kmsg.JoinGroupRequest) string {
	c.Helper()
	joined := c.send(n, join)().(*kmsg.JoinGroupResponse)
	if join.Version >= 4 && join.InstanceID == nil {
		c.expectCode("first join", joined.ErrorCode, kerr.MemberIDRequired)
		join.MemberID = joined.MemberID
		joined = c.send(n, join)().(*kmsg.JoinGroupResponse)
	}
	c.expectCode("join", joined.ErrorCode, nil)
	if joined.Generation != 1 || joined.LeaderID != joined.MemberID || len(joined.Members) != 1 || *joined.Protocol != "range" {
		c.Fatalf("joined %+v", joined)
	}
	synced := c.send(n, &kmsg.SyncGroupRequest{
		Version: min(join.Version, 5), Group: join.Group, Generation: 1, MemberID: joined.MemberID,
		ProtocolType: &join.ProtocolType, Protocol: joined.Protocol,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: []byte("opaque")}},
	})().(*kmsg.SyncGroupResponse)
	c.expectCode("sync", synced.ErrorCode, nil)
	if string(synced.MemberAssignment) != "opaque" {
		c.Fatalf("assigned %q", synced.MemberAssignment)
	}
	return joined.MemberID
}

func (c *groupCluster) heartbeat(n *groupNode, name, memberID string) int16 {
	req := &kmsg.HeartbeatRequest{Version: 4, Group: name, MemberID: memberID, Generation: 1}
	return c.send(n, req)().(*kmsg.HeartbeatResponse).ErrorCode
}

func (c *groupCluster) describe(n *groupNode, version int16, name string) kmsg.DescribeGroupsResponseGroup {
	req := &kmsg.DescribeGroupsRequest{Version: version, Groups: []string{name}}
	return c.send(n, req)().(*kmsg.DescribeGroupsResponse).Groups[0]
}

// commitRequest is from outside the group, for offset 42 of partition 0.
func commitRequest(version int16, name, topic string) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Version: version, Group: name, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 42, LeaderEpoch: 7, Metadata: new("note")}},
	}}}
}

func (c *groupCluster) commit(n *groupNode, req *kmsg.OffsetCommitRequest) int16 {
	return c.send(n, req)().(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode
}

// committed fetches the commit of a topic's partition 0.
func (c *groupCluster) committed(n *groupNode, version int16, name, topic string) kmsg.OffsetFetchResponseTopicPartition {
	c.Helper()
	resp := c.send(n, &kmsg.OffsetFetchRequest{
		Version: version, Group: name, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}},
		Groups: []kmsg.OffsetFetchRequestGroup{{Group: name, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: topic, Partitions: []int32{0}}}}},
	})().(*kmsg.OffsetFetchResponse)
	if version < 8 {
		c.expectCode("fetch", resp.ErrorCode, nil)
		return resp.Topics[0].Partitions[0]
	}
	c.expectCode("fetch", resp.Groups[0].ErrorCode, nil)
	return kmsg.OffsetFetchResponseTopicPartition(resp.Groups[0].Topics[0].Partitions[0])
}
