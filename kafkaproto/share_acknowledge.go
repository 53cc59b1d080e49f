package kafkaproto

import (
	"context"
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/subscription"
	"sluice/internal/id"
)

// The types of acknowledgement.
const (
	ackGap = iota
	ackAccept
	ackRelease
	ackReject
	ackRenew
)

// shareAck is a run of offsets, with one type for all of them or one for each.
type shareAck struct {
	first, last int64
	types       []int8
}

// shareAcknowledge serves ShareAcknowledge. Version 2 adds renewal.
func (s *session) shareAcknowledge(ctx context.Context, req *kmsg.ShareAcknowledgeRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ShareAcknowledgeResponse)
	c, err := s.newShareCall(req.GroupID, req.MemberID, req.IsRenewAck)
	if err == nil {
		err = c.enterAcknowledge(req)
	}
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = errorCode(err), errorMessage(err)
		return resp
	}
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	c.open(ctx)
	c.acknowledge(ctx)
	if req.ShareSessionEpoch == closingEpoch {
		c.close(ctx)
	}

	resp.AcquisitionLockTimeoutMillis = int32(c.rules.LockTime.Milliseconds())
	for _, b := range c.redirect() {
		resp.NodeEndpoints = append(resp.NodeEndpoints, kmsg.ShareAcknowledgeResponseNodeEndpoint{NodeID: b.node, Host: b.host, Port: b.port})
	}
	for _, parts := range byTopic(c.parts) {
		t := kmsg.ShareAcknowledgeResponseTopic{TopicID: parts[0].id.Topic}
		for _, p := range parts {
			if p.ackErr == nil {
				p.ackErr = p.err
			}
			answer := kmsg.ShareAcknowledgeResponseTopicPartition{Partition: p.id.Partition, ErrorCode: errorCode(p.ackErr), ErrorMessage: errorMessage(p.ackErr)}
			answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch = p.leader.leader, p.leader.epoch
			t.Partitions = append(t.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, t)
	}
	return resp
}

func (c *shareCall) enterAcknowledge(req *kmsg.ShareAcknowledgeRequest) error {
	for _, t := range req.Topics {
		for _, asked := range t.Partitions {
			if err := c.checkNamed(); err != nil {
				return err
			}
			p := c.part(id.Log{Topic: t.TopicID, Partition: asked.Partition})
			for _, b := range asked.AcknowledgementBatches {
				p.acks = append(p.acks, shareAck{b.FirstOffset, b.LastOffset, b.AcknowledgeTypes})
			}
		}
	}
	_, err := c.sessions.advance(c.who, req.ShareSessionEpoch, nil, nil)
	return err
}

// acknowledge applies each partition's acknowledgements, all or none, and waits until they are durable.
func (c *shareCall) acknowledge(ctx context.Context) {
	var settled []*sharePart
	for _, p := range c.parts {
		if len(p.acks) == 0 {
			continue
		}
		if p.ackErr = c.settle(p); p.ackErr == nil {
			settled = append(settled, p)
		}
	}
	parallel(settled, parallelConfirms, func(p *sharePart) {
		if err := p.share.Save(ctx); err != nil {
			p.ackErr = refuse(kerr.RequestTimedOut, "the acknowledgements may or may not have been stored: %v", err)
		}
	})
}

func (c *shareCall) settle(p *sharePart) error {
	if p.err != nil {
		return p.err
	}
	settlements, err := settlementsOf(p.acks, c.renews)
	if err != nil {
		return err
	}
	for _, one := range settlements {
		if one.Outcome == subscription.Renew && !c.settings.ShareRenew {
			return refuse(kerr.InvalidRecordState, "share.renew.acknowledge.enable is false for this group")
		}
	}
	switch err := p.share.Settle(c.who.id, settlements, c.rules); {
	case errors.Is(err, subscription.ErrNotHeld):
		return refuse(kerr.InvalidRecordState, "%v", err)
	case errors.Is(err, subscription.ErrNotAcquired):
		return refuse(kerr.InvalidRequest, "%v", err)
	case err != nil:
		return orElse(kerr.NotLeaderForPartition, err)
	case c.renews:
		c.sessions.hold(c.who, p.id, p.share, c.rules.LockTime)
	}
	return nil
}

// settlementsOf checks one partition's acknowledgements, and joins like neighbours.
func settlementsOf(acks []shareAck, renews bool) (settlements []subscription.Settlement, err error) {
	var reached int64
	for _, a := range acks {
		if a.first < reached || a.last < a.first || a.last == math.MaxInt64 {
			return nil, refuse(kerr.InvalidRequest, "the acknowledged offsets %d to %d are out of order or out of range", a.first, a.last)
		}
		reached = a.last + 1
		if n := int64(len(a.types)); n != 1 && n != reached-a.first {
			return nil, refuse(kerr.InvalidRequest, "the offsets %d to %d have %d types of acknowledgement", a.first, a.last, n)
		}
		each := id.Offset(reached-a.first) / id.Offset(len(a.types))
		for i, kind := range a.types {
			one := subscription.Settlement{From: id.Offset(a.first) + id.Offset(i)}
			switch one.To = one.From + each; {
			case kind == ackGap, kind == ackAccept, kind == ackReject:
				one.Outcome = subscription.Done
			case kind == ackRelease:
				one.Outcome = subscription.Retry
			case kind == ackRenew && renews:
				one.Outcome = subscription.Renew
			default:
				return nil, refuse(kerr.InvalidRequest, "%d is not a type of acknowledgement that this request may have", kind)
			}
			if n := len(settlements); n > 0 && settlements[n-1].To == one.From && settlements[n-1].Outcome == one.Outcome {
				settlements[n-1].To = one.To
			} else {
				settlements = append(settlements, one)
			}
		}
	}
	return settlements, nil
}
