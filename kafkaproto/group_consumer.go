package kafkaproto

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/internal/id"
	"sluice/kafkaproto/group"
)

// consumerGroupHeartbeat serves ConsumerGroupHeartbeat. Version 1 adds regular
// expressions, and has the client make its own member id.
func (s *session) consumerGroupHeartbeat(ctx context.Context, req *kmsg.ConsumerGroupHeartbeatRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ConsumerGroupHeartbeatResponse)
	if err := s.authorizeMember(req.Group, req.SubscribedTopicNames); err != nil {
		resp.ErrorCode, resp.ErrorMessage = errorCode(err), errorMessage(err)
		return resp
	}
	if req.InstanceID != nil && *req.InstanceID == "" {
		resp.ErrorCode, resp.ErrorMessage = kerr.InvalidRequest.Code, new("the instance id is empty")
		return resp
	}
	beat := group.ConsumerHeartbeat{
		Identity:         memberOf(req.MemberID, req.InstanceID),
		Epoch:            req.MemberEpoch,
		ClientID:         clientID(ctx),
		ClientHost:       "/" + s.remoteHost,
		RebalanceTimeout: time.Duration(req.RebalanceTimeoutMillis) * time.Millisecond,
		Rack:             req.RackID,
		Assignor:         req.ServerAssignor,
		Topics:           req.SubscribedTopicNames,
		Regex:            req.SubscribedTopicRegex,
		Viewer:           s.viewer(),
	}
	if req.Version == 0 && req.MemberID == "" && req.MemberEpoch == 0 {
		beat.MemberID = rand.Text()
	}
	if req.Topics != nil {
		beat.Owned = []id.Log{}
	}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			beat.Owned = append(beat.Owned, id.Log{Topic: t.TopicID, Partition: p})
		}
	}

	standing, err := s.server.groups.ConsumerHeartbeat(ctx, s.groupNamed(req.Group), beat)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = groupErrorCode(err), groupErrorMessage(req.Group, err)
		return resp
	}
	resp.MemberID, resp.MemberEpoch = &standing.MemberID, standing.Epoch
	resp.HeartbeatIntervalMillis = int32(standing.Interval.Milliseconds())
	if standing.Assigned == nil {
		return resp
	}
	var topics []kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic
	for i, log := range standing.Assigned {
		if i == 0 || log.Topic != standing.Assigned[i-1].Topic {
			topics = append(topics, kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: log.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, log.Partition)
	}
	resp.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{Topics: topics}
	return resp
}

// authorizeMember takes the rights to be in a group, and to be assigned topics.
func (s *session) authorizeMember(name string, topics []string) error {
	if err := s.authorize(auth.Read, s.groupResource(name)); err != nil {
		return err
	}
	return s.authorizeTopics(auth.Describe, topics)
}

// viewer outlives the connection, so it holds none of that.
func (s *session) viewer() group.Viewer {
	a, p := s.authority(), s.principal.Load()
	if !a.Enforced() {
		return group.Viewer{}
	}
	return group.Viewer{
		Name:      p.Within.String() + " " + p.Name,
		Describes: func(t *catalog.Topic) bool { return a.Allows(p, auth.Describe, auth.Topic(t.Name)) },
		Valid:     func() bool { return a.Valid(p) == nil },
	}
}

var errHiddenTopics = refuse(kerr.TopicAuthorizationFailed, "it is assigned topics that the client may not describe")

func groupErrorMessage(name string, err error) *string {
	return errorMessage(fmt.Errorf("group %.255s: %w", name, err))
}

// consumerGroupDescribe serves ConsumerGroupDescribe. Version 1 says which
// protocol each member speaks.
func (s *session) consumerGroupDescribe(ctx context.Context, req *kmsg.ConsumerGroupDescribeRequest) kmsg.Response {
	names := distinctGroups(req.Groups)
	resp := req.ResponseKind().(*kmsg.ConsumerGroupDescribeResponse)
	resp.Groups = make([]kmsg.ConsumerGroupDescribeResponseGroup, len(names))
	forEachGroup(len(names), func(i int) {
		answer := &resp.Groups[i]
		answer.Default()
		answer.Group = names[i]
		d, err := s.describeConsumerGroup(ctx, names[i])
		if err != nil {
			answer.ErrorCode, answer.ErrorMessage = groupErrorCode(err), groupErrorMessage(names[i], err)
			return
		}
		answer.State, answer.Epoch, answer.AssignmentEpoch, answer.AssignorName = string(d.State), d.Epoch, d.TargetEpoch, d.Assignor
		if req.IncludeAuthorizedOperations {
			answer.AuthorizedOperations = s.operationsOn(s.groupResource(names[i]))
		}
		for _, m := range d.Members {
			answer.Members = append(answer.Members, describedConsumer(m))
		}
	})
	return resp
}

func (s *session) describeConsumerGroup(ctx context.Context, name string) (d group.ConsumerDescription, err error) {
	if err := s.authorize(auth.Describe, s.groupResource(name)); err != nil {
		return d, err
	}
	d, err = s.server.groups.DescribeConsumer(ctx, s.groupNamed(name))
	for _, m := range d.Members {
		for _, t := range slices.Concat(m.Assigned, m.Target) {
			if s.authorize(auth.Describe, s.topicResource(t.Name)) != nil {
				return d, errHiddenTopics
			}
		}
	}
	return d, err
}

func describedConsumer(m group.ConsumerMember) kmsg.ConsumerGroupDescribeResponseGroupMember {
	assignment := func(topics []group.TopicPartitions) (a kmsg.Assignment) {
		for _, t := range topics {
			a.TopicPartitions = append(a.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: t.ID, Topic: t.Name, Partitions: t.Partitions})
		}
		return a
	}
	described := kmsg.ConsumerGroupDescribeResponseGroupMember{
		MemberID: m.MemberID, InstanceID: instanceOf(m.Identity), MemberEpoch: m.Epoch,
		ClientID: m.ClientID, ClientHost: m.ClientHost, SubscribedTopics: m.Topics, SubscribedTopicRegex: &m.Regex,
		Assignment: assignment(m.Assigned), TargetAssignment: assignment(m.Target),
	}
	if m.Rack != "" {
		described.RackID = &m.Rack
	}
	if !m.Classic {
		described.MemberType = 1
	}
	return described
}
