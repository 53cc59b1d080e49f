package proxy

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// replyBytesPerBatch is about the most that a Produce's reply, and what is kept for it, costs for each batch.
const replyBytesPerBatch = 512

func producedTopic(t *kmsg.ProduceRequestTopic) (topicRef, *[]kmsg.ProduceRequestTopicPartition) {
	return topicRef{t.Topic, t.TopicID}, &t.Partitions
}

func answeredTopic(t *kmsg.ProduceResponseTopic) (topicRef, *[]kmsg.ProduceResponseTopicPartition) {
	return topicRef{t.Topic, t.TopicID}, &t.Partitions
}

// produce sends each batch to its partition's owner, and does not wait for the replies.
func (c *call) produce(req *kmsg.ProduceRequest) error {
	sent := map[lane]batch{}
	ps, err := shape[kmsg.ProduceRequestTopic, kmsg.ProduceRequestTopicPartition](producedTopic).split(req.Topics,
		func(topic topicRef, p *kmsg.ProduceRequestTopicPartition) (*link, error) {
			at, b := lane{topic, p.Partition}, batchOf(p.Records)
			owner, err := c.ownerOfPartition(topic, p.Partition)
			if err == nil {
				b.link, err = c.linkInOrder(at, b, owner)
			}
			if _, twice := sent[at]; !twice {
				sent[at] = b
			}
			c.kept += int64(replyBytesPerBatch + 2*len(topic.name))
			return b.link, err
		})
	if err == nil {
		ps, err = ps.atLeastOne(c)
	}
	if err != nil {
		return err
	}

	xs := make([]*exchange, len(ps))
	for i, p := range ps {
		if req.Acks != 0 {
			xs[i] = c.expect(req)
			xs[i].prepaid = true
		}
		if len(ps) == 1 {
			p.link.send(c, c.frame.B, xs[i])
		} else {
			req.Topics = p.items
			c.askFor(p.link, req, xs[i])
		}
	}
	if req.Acks == 0 {
		return nil
	}
	c.finish = func() error {
		resp, err := joined(xs, func(into, from *kmsg.ProduceResponse) { mergeTopics(&into.Topics, from.Topics, answeredTopic) })
		if err != nil {
			return err
		}
		tooMany := c.order.review(sent, resp)
		if err := c.answer(resp); err != nil {
			return err
		}
		return tooMany
	}
	return nil
}
