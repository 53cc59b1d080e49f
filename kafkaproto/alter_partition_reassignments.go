package kafkaproto

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/slot"
	"sluice/internal/id"
)

// alterPartitionReassignments serves AlterPartitionReassignments. A partition has
// one replica, its owner, so the first of those given gets the partition's slot,
// with all else that is in it. Version 1 can forbid a list of another length.
func (s *session) alterPartitionReassignments(ctx context.Context, req *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(req.TimeoutMillis))
	defer cancel()
	resp := req.ResponseKind().(*kmsg.AlterPartitionAssignmentsResponse)
	resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
	if err := s.authorize(auth.Alter, auth.Cluster()); err != nil { // a slot has every tenant's partitions
		resp.ErrorCode, resp.ErrorMessage = errorCode(err), errorMessage(err)
		for _, asked := range req.Topics {
			out := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: asked.Topic}
			for _, p := range asked.Partitions {
				out.Partitions = append(out.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition, ErrorCode: resp.ErrorCode})
			}
			resp.Topics = append(resp.Topics, out)
		}
		return resp
	}
	slots, topics := s.server.gateway.Slots(), s.topics(authorized)
	err := slots.Sync(ctx)
	r := reassignment{slots: slots, brokers: s.brokers(), to: map[id.Slot]id.Node{}, anyLength: req.Version == 0 || req.AllowReplicationFactorChange}
	for _, asked := range req.Topics {
		out := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			t, refusal := topics.withPartition(ctx, asked.Topic, p.Partition)
			if refusal == nil {
				refusal = r.add(slots.OfPartition(t.Name, p.Partition), p.Replicas)
			}
			out.Partitions = append(out.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{
				Partition: p.Partition, ErrorCode: errorCode(refusal), ErrorMessage: errorMessage(refusal),
			})
		}
		resp.Topics = append(resp.Topics, out)
	}
	if err == nil {
		err = slots.Assign(ctx, r.to)
	}
	if s.audit(kmsg.AlterPartitionAssignments, err, "slots", fmt.Sprint(r.to)); err != nil {
		code := kerr.RequestTimedOut // if etcd failed us, the change may have been made
		if errors.Is(err, slot.ErrBadHeir) {
			code = kerr.InvalidReplicaAssignment
		}
		resp.Topics, resp.ErrorCode, resp.ErrorMessage = nil, code.Code, errorMessage(err)
	}
	return resp
}

// reassignment gathers the moves of one request.
type reassignment struct {
	slots     *slot.Map
	brokers   []broker
	anyLength bool
	to        map[id.Slot]id.Node
}

// add takes a partition's new replicas. Null cancels its move.
func (r *reassignment) add(its id.Slot, replicas []int32) error {
	if replicas == nil {
		if _, moving := r.slots.Heir(its); !moving {
			return kerr.NoReassignmentInProgress
		}
		replicas = []int32{int32(r.slots.Owner(its).Node)}
	}
	for i, node := range replicas {
		if slices.Contains(replicas[:i], node) || !slices.ContainsFunc(r.brokers, func(b broker) bool { return b.node == node }) {
			return refuse(kerr.InvalidReplicaAssignment, "replica %d is named twice, or is not a live broker", node)
		}
	}
	switch {
	case len(replicas) == 0:
		return refuse(kerr.InvalidReplicaAssignment, "the list of replicas is empty")
	case len(replicas) > 1 && !r.anyLength:
		return refuse(kerr.InvalidReplicationFactor, "a partition has one replica, its owner, and %d are given", len(replicas))
	}
	heir := id.Node(replicas[0])
	if other, taken := r.to[its]; taken && other != heir {
		return refuse(kerr.InvalidReplicaAssignment, "it shares slot %d with a partition that this request sends to broker %d", its, other)
	}
	if err := r.slots.CheckHeir(its, heir); err != nil {
		return refuse(kerr.InvalidReplicaAssignment, "%v", err)
	}
	r.to[its] = heir
	return nil
}
