package kafkaproto

import (
	"cmp"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/catalog"
	"sluice/internal/id"
	"sluice/metadata"
)

// broker is a live gateway that Kafka clients can reach.
type broker struct {
	node int32
	host string
	port int32
}

// proxyNode is the id of the one broker that the clients of a proxy see. No gateway has it.
const proxyNode = 0

// idOf is the id by which this client knows a gateway.
func (s *session) idOf(node id.Node) int32 {
	if s.origin.Proxy != nil {
		return proxyNode
	}
	return int32(node)
}

// addressOf is where this client is to reach a gateway: at the listener, or the
// proxy, that it came by. It is empty if the gateway has no such listener.
func (s *session) addressOf(g metadata.Gateway) string {
	if s.origin.Proxy != nil {
		return s.origin.Proxy.Addr
	}
	return g.Listener(s.origin.Listener).Kafka
}

// brokers is ordered by node.
func (s *session) brokers() []broker {
	var brokers []broker
	for _, g := range s.server.gateway.Slots().Gateways() {
		host, portText, err := net.SplitHostPort(s.addressOf(g))
		if err != nil {
			continue // its listener is off
		}
		if port, err := strconv.ParseUint(portText, 10, 16); err == nil {
			brokers = append(brokers, broker{node: s.idOf(g.Node), host: host, port: int32(port)})
		}
	}
	return slices.Compact(brokers)
}

// controller is where clients send changes to topics. Any gateway can make
// them, and this one is known to be up.
func (s *session) controller() int32 { return s.idOf(s.server.gateway.Slots().Self().Node) }

func (s *session) clusterID() string { return s.server.gateway.Cluster().ID.String() }

// leadership is a partition as clients are told of it. Its one replica is its
// owner: the copies are on bookies, which are not brokers.
type leadership struct {
	errorCode int16
	leader    int32
	epoch     int32
	replicas  []int32
}

// leadershipOf names a leader only if it is among the brokers of the same reply.
func (s *session) leadershipOf(t *catalog.Topic, index int32, brokers []broker) leadership {
	slots := s.server.gateway.Slots()
	owner := slots.Owner(slots.OfPartition(t.Name, index))
	leader := s.idOf(owner.Node)
	_, listed := slices.BinarySearchFunc(brokers, leader, func(b broker, node int32) int { return cmp.Compare(b.node, node) })
	if !owner.Live || !listed {
		return leadership{errorCode: kerr.LeaderNotAvailable.Code, leader: -1, epoch: int32(owner.Epoch), replicas: []int32{}}
	}
	return leadership{leader: leader, epoch: int32(owner.Epoch), replicas: []int32{leader}}
}
