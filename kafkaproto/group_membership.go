package kafkaproto

import (
	"bytes"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/kafkaproto/group"
)

// joinGroup serves JoinGroup. Version 1 adds the rebalance timeout, 4 gives a
// new member its id before it joins, 5 adds static members, 7 makes the protocol
// nullable, and 9 lets a static leader skip the assignment.
func (s *session) joinGroup(ctx context.Context, req *kmsg.JoinGroupRequest) kmsg.Response {
	join := group.Join{
		Profile: group.Profile{
			Identity:         memberOf(req.MemberID, req.InstanceID),
			ClientID:         clientID(ctx),
			ClientHost:       "/" + s.remoteHost, // as Java prints an address
			SessionTimeout:   time.Duration(req.SessionTimeoutMillis) * time.Millisecond,
			RebalanceTimeout: time.Duration(req.RebalanceTimeoutMillis) * time.Millisecond,
		},
		InitialDelay:      s.server.groups.initialDelay,
		ProtocolType:      req.ProtocolType,
		RequireID:         req.Version >= 4,
		CanSkipAssignment: req.Version >= 9,
	}
	if req.Version == 0 || join.RebalanceTimeout < 0 {
		join.RebalanceTimeout = join.SessionTimeout
	}
	for _, p := range req.Protocols {
		join.Protocols = append(join.Protocols, group.Protocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
	}
	var joined group.Joined
	err := s.authorize(auth.Read, s.groupResource(req.Group))
	if err == nil {
		joined, err = s.server.groups.Join(ctx, s.groupNamed(req.Group), join)
	}

	resp := req.ResponseKind().(*kmsg.JoinGroupResponse)
	resp.ErrorCode = groupErrorCode(err)
	resp.MemberID = joined.MemberID
	if err != nil {
		resp.Generation = -1
		if resp.MemberID == "" {
			resp.MemberID = req.MemberID
		}
		return resp
	}
	resp.Generation, resp.LeaderID, resp.SkipAssignment = joined.Generation, joined.Leader, joined.SkipAssignment
	resp.ProtocolType, resp.Protocol = &joined.ProtocolType, &joined.Protocol
	for _, m := range joined.Members {
		resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
			MemberID: m.MemberID, InstanceID: instanceOf(m.Identity), ProtocolMetadata: m.Metadata,
		})
	}
	return resp
}

// syncGroup serves SyncGroup. Version 3 adds static members, and 5 names the
// protocol in both directions.
func (s *session) syncGroup(ctx context.Context, req *kmsg.SyncGroupRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.SyncGroupResponse)
	if req.Version >= 5 && (req.ProtocolType == nil || req.Protocol == nil) {
		resp.ErrorCode = groupErrorCode(group.ErrInconsistentProtocol)
		return resp
	}
	if resp.ErrorCode = errorCode(s.authorize(auth.Read, s.groupResource(req.Group))); resp.ErrorCode != 0 {
		return resp
	}
	assignments := map[string][]byte{}
	for _, a := range req.GroupAssignment {
		assignments[a.MemberID] = bytes.Clone(a.MemberAssignment)
	}
	synced, err := s.server.groups.Sync(ctx, s.groupNamed(req.Group), group.Sync{
		Identity:     memberOf(req.MemberID, req.InstanceID),
		Generation:   req.Generation,
		ProtocolType: req.ProtocolType,
		Protocol:     req.Protocol,
		Assignments:  assignments,
	})
	resp.ErrorCode = groupErrorCode(err)
	if err == nil {
		resp.ProtocolType, resp.Protocol, resp.MemberAssignment = &synced.ProtocolType, &synced.Protocol, synced.Assignment
	}
	return resp
}

// heartbeat serves Heartbeat. Version 3 adds static members.
func (s *session) heartbeat(ctx context.Context, req *kmsg.HeartbeatRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.HeartbeatResponse)
	err := s.authorize(auth.Read, s.groupResource(req.Group))
	if err == nil {
		err = s.server.groups.Heartbeat(ctx, s.groupNamed(req.Group), memberOf(req.MemberID, req.InstanceID), req.Generation)
	}
	resp.ErrorCode = groupErrorCode(err)
	return resp
}

// leaveGroup serves LeaveGroup. Version 3 takes many members, and names a static
// one by its instance id.
func (s *session) leaveGroup(ctx context.Context, req *kmsg.LeaveGroupRequest) kmsg.Response {
	var leavers []group.Identity
	if req.Version < 3 {
		leavers = append(leavers, group.Identity{MemberID: req.MemberID})
	}
	for _, m := range req.Members {
		leavers = append(leavers, memberOf(m.MemberID, m.InstanceID))
	}
	var errs []error
	err := s.authorize(auth.Read, s.groupResource(req.Group))
	if err == nil {
		errs, err = s.server.groups.Leave(ctx, s.groupNamed(req.Group), leavers)
	}

	resp := req.ResponseKind().(*kmsg.LeaveGroupResponse)
	switch {
	case err != nil:
		resp.ErrorCode = groupErrorCode(err)
	case req.Version < 3:
		resp.ErrorCode = groupErrorCode(errs[0])
	default:
		for i, m := range req.Members {
			resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
				MemberID: m.MemberID, InstanceID: m.InstanceID, ErrorCode: groupErrorCode(errs[i]),
			})
		}
	}
	return resp
}
