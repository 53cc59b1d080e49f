package kafkaproto

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
)

// listPartitionReassignments serves ListPartitionReassignments: the partitions
// whose slots are on their way to another gateway, whoever asked for that.
func (s *session) listPartitionReassignments(ctx context.Context, req *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(req.TimeoutMillis))
	defer cancel()
	resp := req.ResponseKind().(*kmsg.ListPartitionReassignmentsResponse)
	if err := s.authorize(auth.Describe, s.clusterResource()); err != nil {
		resp.ErrorCode, resp.ErrorMessage = errorCode(err), errorMessage(err)
		return resp
	}
	slots := s.server.gateway.Slots()
	if err := slots.Sync(ctx); err != nil {
		resp.ErrorCode, resp.ErrorMessage = kerr.RequestTimedOut.Code, errorMessage(err)
		return resp
	}
	asked := map[string][]int32{}
	for _, t := range req.Topics {
		asked[t.Topic] = append(asked[t.Topic], t.Partitions...)
	}
	moving := slots.Moving()
	for _, t := range s.topics(authorized).all() {
		out := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Name.Name}
		wanted := slices.Sorted(slices.Values(asked[t.Name.Name]))
		for index := range t.Partitions {
			its := slots.OfPartition(t.Name, index)
			heir, moves := moving[its]
			from, to := int32(slots.Owner(its).Node), int32(heir.Node)
			if _, named := slices.BinarySearch(wanted, index); moves && from != to && (named || req.Topics == nil) {
				out.Partitions = append(out.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: index, Replicas: []int32{to, from}, AddingReplicas: []int32{to}, RemovingReplicas: []int32{from},
				})
			}
		}
		if len(out.Partitions) > 0 {
			resp.Topics = append(resp.Topics, out)
		}
	}
	return resp
}
