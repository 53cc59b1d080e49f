package kafkaproto

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
)

// The kinds of election.
const (
	preferredElection = 0
	uncleanElection   = 1
)

// electLeaders serves ElectLeaders. An owner is its partition's only replica, and
// so the preferred one, and a slot without one is being given one already: the call
// waits for that and reports how things stand. Version 1 adds the kind of election.
func (s *session) electLeaders(ctx context.Context, req *kmsg.ElectLeadersRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(req.TimeoutMillis))
	defer cancel()
	resp := req.ResponseKind().(*kmsg.ElectLeadersResponse)
	leaderless := kerr.PreferredLeaderNotAvailable
	switch req.ElectionType {
	case preferredElection:
	case uncleanElection:
		leaderless = kerr.EligibleLeadersNotAvailable
	default:
		resp.ErrorCode = kerr.InvalidRequest.Code
	}
	denied := s.authorize(auth.Alter, auth.Cluster()) // a slot has every tenant's partitions
	if resp.ErrorCode = cmp.Or(errorCode(denied), resp.ErrorCode); denied == nil {
		s.audit(kmsg.ElectLeaders, kerr.ErrorForCode(resp.ErrorCode), "type", req.ElectionType, "topics", len(req.Topics))
		s.server.gateway.Slots().AwaitFailover(ctx)
	}
	topics, brokers := s.topics(authorized).unless(denied), s.brokers()
	outcome := func(t *catalog.Topic, index int32, err error) kmsg.ElectLeadersResponseTopicPartition {
		if err = cmp.Or(kerr.ErrorForCode(resp.ErrorCode), err); err == nil {
			if err = kerr.ElectionNotNeeded; s.leadershipOf(t, index, brokers).errorCode != 0 {
				err = leaderless
			}
		}
		return kmsg.ElectLeadersResponseTopicPartition{Partition: index, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)}
	}
	for _, asked := range req.Topics {
		out := kmsg.ElectLeadersResponseTopic{Topic: asked.Topic}
		for _, index := range asked.Partitions {
			t, err := topics.withPartition(ctx, asked.Topic, index)
			out.Partitions = append(out.Partitions, outcome(t, index, err))
		}
		resp.Topics = append(resp.Topics, out)
	}
	if req.Topics != nil || resp.ErrorCode != 0 {
		return resp
	}
	// Asked about every partition, Kafka leaves out those that need no election.
	for _, t := range topics.all() {
		out := kmsg.ElectLeadersResponseTopic{Topic: t.Name.Name}
		for index := range t.Partitions {
			if s.leadershipOf(t, index, brokers).errorCode != 0 {
				out.Partitions = append(out.Partitions, outcome(t, index, leaderless))
			}
		}
		if len(out.Partitions) > 0 {
			resp.Topics = append(resp.Topics, out)
		}
	}
	return resp
}
