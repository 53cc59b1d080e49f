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

// listGroups serves ListGroups with this gateway's groups; a client asks each
// gateway. Version 4 filters by state, and 5 by type.
func (s *session) listGroups(ctx context.Context, req *kmsg.ListGroupsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListGroupsResponse)
	list, err := s.server.groups.List(ctx, s.namespace)
	if err != nil {
		// Also for a slot that just moved: Java retries this code and not NOT_COORDINATOR.
		resp.ErrorCode = kerr.CoordinatorNotAvailable.Code
		return resp
	}
	hasState, hasType := groupFilter(req.StatesFilter), groupFilter(req.TypesFilter)
	all := s.allows(auth.Describe, s.clusterResource())
	for _, g := range list {
		if hasState(string(g.State)) && hasType(string(g.Type)) && (all || s.allows(auth.Describe, s.groupResource(g.Name))) {
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{
				Group: g.Name, ProtocolType: g.ProtocolType, GroupState: string(g.State), GroupType: string(g.Type),
			})
		}
	}
	return resp
}

// groupFilter passes the wanted values in any case, or all if none is wanted.
func groupFilter(wanted []string) func(string) bool {
	set := map[string]bool{}
	for _, value := range wanted {
		set[strings.ToLower(strings.TrimSpace(value))] = true
	}
	return func(value string) bool { return len(set) == 0 || set[strings.ToLower(value)] }
}

// describeGroups serves DescribeGroups. Version 3 adds the allowed operations,
// 4 static members, and 6 makes a missing group an error as well as Dead.
func (s *session) describeGroups(ctx context.Context, req *kmsg.DescribeGroupsRequest) kmsg.Response {
	names := distinctGroups(req.Groups)
	resp := req.ResponseKind().(*kmsg.DescribeGroupsResponse)
	resp.Groups = make([]kmsg.DescribeGroupsResponseGroup, len(names))
	forEachGroup(len(names), func(i int) { resp.Groups[i] = s.describeGroup(ctx, req, names[i]) })
	return resp
}

func (s *session) describeGroup(ctx context.Context, req *kmsg.DescribeGroupsRequest, name string) kmsg.DescribeGroupsResponseGroup {
	var d group.Description
	err := s.authorize(auth.Describe, s.groupResource(name))
	if err == nil {
		d, err = s.server.groups.Describe(ctx, s.groupNamed(name))
	}
	answer := kmsg.NewDescribeGroupsResponseGroup()
	answer.Group, answer.State = name, string(d.State)
	if errors.Is(err, group.ErrNotFound) {
		answer.State = "Dead"
		if req.Version < 6 {
			err = nil
		}
	}
	if err != nil {
		answer.ErrorCode, answer.ErrorMessage = groupErrorCode(err), groupErrorMessage(name, err)
		return answer
	}
	if req.IncludeAuthorizedOperations {
		answer.AuthorizedOperations = s.operationsOn(s.groupResource(name))
	}
	answer.ProtocolType, answer.Protocol = d.ProtocolType, d.Protocol
	for _, m := range d.Members {
		answer.Members = append(answer.Members, kmsg.DescribeGroupsResponseGroupMember{
			MemberID:         m.MemberID,
			InstanceID:       instanceOf(m.Identity),
			ClientID:         m.ClientID,
			ClientHost:       m.ClientHost,
			ProtocolMetadata: m.Metadata,
			MemberAssignment: m.Assignment,
		})
	}
	return answer
}

// deleteGroups serves DeleteGroups. Its versions differ only in their encoding.
func (s *session) deleteGroups(ctx context.Context, req *kmsg.DeleteGroupsRequest) kmsg.Response {
	names := distinctGroups(req.Groups)
	resp := req.ResponseKind().(*kmsg.DeleteGroupsResponse)
	resp.Groups = make([]kmsg.DeleteGroupsResponseGroup, len(names))
	forEachGroup(len(names), func(i int) {
		err := s.authorize(auth.Delete, s.groupResource(names[i]))
		if err == nil {
			err = s.server.groups.Delete(ctx, s.groupNamed(names[i]))
			s.audit(kmsg.DeleteGroups, err, "group", names[i])
		}
		resp.Groups[i] = kmsg.DeleteGroupsResponseGroup{Group: names[i], ErrorCode: groupErrorCode(err)}
	})
	return resp
}
