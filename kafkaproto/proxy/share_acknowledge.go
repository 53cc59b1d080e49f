package proxy

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// shareAcknowledge goes to the owners of its partitions and, if it closes the session, to every gateway that has one.
func (c *call) shareAcknowledge(req *kmsg.ShareAcknowledgeRequest) error {
	type (
		topic     = kmsg.ShareAcknowledgeRequestTopic
		partition = kmsg.ShareAcknowledgeRequestTopicPartition
		answered  = kmsg.ShareAcknowledgeResponseTopic
	)
	sc, refusal := c.enterShare(req.GroupID, req.MemberID, req.ShareSessionEpoch, false)
	if refusal != nil {
		return c.answer(&kmsg.ShareAcknowledgeResponse{Version: req.Version, ErrorCode: refusal.Code, ErrorMessage: &refusal.Description})
	}
	var topics shape[topic, partition] = func(t *topic) (topicRef, *[]partition) { return topicRef{id: t.TopicID}, &t.Partitions }
	ps, err := topics.split(req.Topics, func(t topicRef, p *partition) (*link, error) { return c.ownerOfPartition(t, p.Partition) })
	if err != nil {
		return err
	}
	if sc.closing {
		for l := range sc.share.gateways {
			ps.of(l)
		}
	}
	if ps, err = ps.atLeastOne(c); err != nil {
		return err
	}
	xs := make([]*exchange, len(ps))
	for i, p := range ps {
		req.Topics = p.items
		_, req.ShareSessionEpoch = sc.advance(p.link, 0)
		xs[i] = c.ask(p.link, req)
	}
	c.finish = func() error {
		resp, err := joined(xs, func(into, from *kmsg.ShareAcknowledgeResponse) {
			into.ErrorCode, into.ErrorMessage = cmp.Or(into.ErrorCode, from.ErrorCode), cmp.Or(into.ErrorMessage, from.ErrorMessage)
			mergeTopics(&into.Topics, from.Topics, func(t *answered) (topicRef, *[]kmsg.ShareAcknowledgeResponseTopicPartition) {
				return topicRef{id: t.TopicID}, &t.Partitions
			})
		})
		if err == nil {
			err = sc.conclude(&resp.ErrorCode, &resp.ErrorMessage)
		}
		if err != nil {
			return err
		}
		return c.answer(resp)
	}
	return nil
}
