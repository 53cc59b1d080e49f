package kafkaproto

import (
	"context"
	"regexp"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
)

// The kinds of key that FindCoordinator is asked about.
const (
	groupKey       = 0
	transactionKey = 1
	shareKey       = 2
)

var sharePartitionKey = regexp.MustCompile(`^.+:[\w-]{22}:\d+$`)

// findCoordinator serves FindCoordinator. Version 1 adds the kind of key,
// 4 takes many keys, and 6 adds share keys.
func (s *session) findCoordinator(ctx context.Context, req *kmsg.FindCoordinatorRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.FindCoordinatorResponse)
	s.server.gateway.Slots().AwaitFailover(ctx)
	brokers := s.brokers()
	if req.Version < 4 {
		c := s.coordinatorOf(brokers, req, req.CoordinatorKey)
		resp.ErrorCode, resp.ErrorMessage = c.ErrorCode, c.ErrorMessage
		resp.NodeID, resp.Host, resp.Port = c.NodeID, c.Host, c.Port
		return resp
	}
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, s.coordinatorOf(brokers, req, key))
	}
	return resp
}

func (s *session) coordinatorOf(brokers []broker, req *kmsg.FindCoordinatorRequest, key string) kmsg.FindCoordinatorResponseCoordinator {
	none := func(code *kerr.Error, why string) kmsg.FindCoordinatorResponseCoordinator {
		return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorCode: code.Code, ErrorMessage: &why}
	}
	var denied error
	switch kind := req.CoordinatorType; {
	case kind == groupKey:
		denied = s.authorize(auth.Describe, s.groupResource(key))
	case kind == transactionKey:
		denied = s.authorize(auth.Describe, s.txnResource(key))
	case kind == shareKey && req.Version >= 6: // only Kafka's brokers call a share coordinator, so any gateway will do
		if denied = s.authorize(auth.ClusterAction, s.clusterResource()); denied == nil && !sharePartitionKey.MatchString(key) {
			return none(kerr.InvalidRequest, "a share key is group:topic id:partition")
		}
	default:
		return none(kerr.InvalidRequest, "unknown key type "+strconv.Itoa(int(kind)))
	}
	if denied != nil {
		return none(kerr.TypedErrorForCode(errorCode(denied)), *errorMessage(denied))
	}

	slots := s.server.gateway.Slots()
	owner := slots.Owner(slots.OfKey(s.namespace, key))
	for _, b := range brokers {
		if owner.Live && b.node == s.idOf(owner.Node) {
			return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: b.node, Host: b.host, Port: b.port}
		}
	}
	return none(kerr.CoordinatorNotAvailable, "no live gateway with a Kafka listener owns the key's slot")
}
