package kafkaproto

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/kafkaproto/group"
)

// shareGroupHeartbeat serves ShareGroupHeartbeat.
func (s *session) shareGroupHeartbeat(ctx context.Context, req *kmsg.ShareGroupHeartbeatRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ShareGroupHeartbeatResponse)
	if err := s.authorizeMember(req.GroupID, req.SubscribedTopicNames); err != nil {
		resp.ErrorCode, resp.ErrorMessage = errorCode(err), errorMessage(err)
		return resp
	}
	if err := checkShareHeartbeat(req); err != nil {
		resp.ErrorCode, resp.ErrorMessage = kerr.InvalidRequest.Code, errorMessage(err)
		return resp
	}
	topics := s.topics(authorized)
	for _, name := range req.SubscribedTopicNames {
		_, _ = topics.byName(ctx, name) // to have the catalog catch up; a member may wait for a topic
	}
	standing, err := s.server.groups.ShareHeartbeat(ctx, s.groupNamed(req.GroupID), group.ShareHeartbeat{
		MemberID: req.MemberID, Epoch: req.MemberEpoch, Rack: req.RackID, Topics: req.SubscribedTopicNames,
		ClientID: clientID(ctx), ClientHost: "/" + s.remoteHost, Find: topics.get,
	})
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = groupErrorCode(err), errorMessage(err)
		return resp
	}
	resp.MemberID, resp.MemberEpoch, resp.HeartbeatIntervalMillis = &req.MemberID, standing.Epoch, int32(standing.Interval.Milliseconds())
	if standing.Assigns {
		resp.Assignment = new(kmsg.ShareGroupHeartbeatResponseAssignment)
		for _, a := range standing.Assignment {
			resp.Assignment.TopicPartitions = append(resp.Assignment.TopicPartitions,
				kmsg.ShareGroupHeartbeatResponseAssignmentTopicPartition{TopicID: a.Topic, Partitions: a.Partitions})
		}
	}
	return resp
}

func checkShareHeartbeat(req *kmsg.ShareGroupHeartbeatRequest) error {
	blank := func(s string) bool { return strings.TrimSpace(s) == "" }
	switch {
	case blank(req.MemberID) || len(req.MemberID) > group.MaxShareMemberID:
		return refuse(kerr.InvalidRequest, "a member id must have from 1 to %d bytes", group.MaxShareMemberID)
	case blank(req.GroupID):
		return errors.New("the request names no group")
	case req.RackID != nil && blank(*req.RackID):
		return errors.New("a rack id cannot be empty")
	case req.MemberEpoch == 0 && len(req.SubscribedTopicNames) == 0:
		return errors.New("a member that joins must subscribe to a topic")
	case req.MemberEpoch < -1:
		return errors.New("a member's epoch cannot be below -1")
	}
	return nil
}

// shareGroupDescribe serves ShareGroupDescribe.
func (s *session) shareGroupDescribe(ctx context.Context, req *kmsg.ShareGroupDescribeRequest) kmsg.Response {
	names := distinctGroups(req.GroupIDs)
	resp := req.ResponseKind().(*kmsg.ShareGroupDescribeResponse)
	resp.Groups = make([]kmsg.ShareGroupDescribeResponseGroup, len(names))
	forEachGroup(len(names), func(i int) {
		answer := &resp.Groups[i]
		answer.Default()
		answer.GroupID = names[i]
		d, err := s.describeShareGroup(ctx, names[i])
		if err != nil {
			answer.ErrorCode, answer.ErrorMessage = shareGroupError(names[i], err)
			return
		}
		answer.GroupState, answer.GroupEpoch, answer.AssignmentEpoch, answer.Assignor = string(d.State), d.Epoch, d.AssignmentEpoch, group.ShareAssignor
		if req.IncludeAuthorizedOperations {
			answer.AuthorizedOperations = s.operationsOn(s.groupResource(names[i]))
		}
		for _, m := range d.Members {
			answer.Members = append(answer.Members, s.describeShareMember(m))
		}
	})
	return resp
}

func (s *session) describeShareGroup(ctx context.Context, name string) (d group.ShareDescription, err error) {
	if err := s.authorize(auth.Describe, s.groupResource(name)); err != nil {
		return d, err
	}
	d, err = s.server.groups.DescribeShare(ctx, s.groupNamed(name))
	for _, m := range d.Members {
		for _, a := range m.Assignment {
			if t := s.server.gateway.Catalog().ByID(a.Topic); s.sees(t) && s.authorize(auth.Describe, auth.Topic(t.Name)) != nil {
				return d, errHiddenTopics
			}
		}
	}
	return d, err
}

func (s *session) describeShareMember(m group.ShareMember) kmsg.ShareGroupDescribeResponseGroupMember {
	member := kmsg.ShareGroupDescribeResponseGroupMember{
		MemberID: m.ID, RackID: m.Rack, MemberEpoch: m.Epoch, ClientID: m.ClientID, ClientHost: m.ClientHost, SubscribedTopicNames: m.Topics,
	}
	for _, a := range m.Assignment {
		if t := s.server.gateway.Catalog().ByID(a.Topic); s.sees(t) {
			member.Assignment.TopicPartitions = append(member.Assignment.TopicPartitions,
				kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition{TopicID: t.ID, Topic: t.Name.Name, Partitions: a.Partitions})
		}
	}
	return member
}

// shareGroupError is the code and the message for a coordinator's refusal.
func shareGroupError(name string, err error) (int16, *string) {
	switch {
	case err == nil:
		return 0, nil
	case name == "" && errors.Is(err, group.ErrNotFound):
		err = group.ErrInvalidName
	}
	return groupErrorCode(err), groupErrorMessage(name, err)
}
