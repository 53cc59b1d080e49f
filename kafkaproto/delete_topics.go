package kafkaproto

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/internal/id"
)

// deleteTopics serves DeleteTopics. Version 6 may name a topic by id.
func (s *session) deleteTopics(ctx context.Context, req *kmsg.DeleteTopicsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(req.TimeoutMillis))
	defer cancel()
	resp := req.ResponseKind().(*kmsg.DeleteTopicsResponse)
	for _, name := range req.TopicNames {
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: &name})
	}
	for _, t := range req.Topics {
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: t.Topic, TopicID: t.TopicID})
	}
	errs := changeEach(resp.Topics, refToDelete, func(_ int, out *kmsg.DeleteTopicsResponseTopic) error {
		if out.Topic == nil && out.TopicID == (id.Topic{}) {
			return refuse(kerr.InvalidRequest, "name a topic or give its id")
		}
		deleted, err := s.deleteTopic(ctx, refToDelete(out))
		if err == nil {
			out.Topic, out.TopicID = &deleted.Name.Name, deleted.ID
		}
		return err
	})
	for i, err := range errs {
		resp.Topics[i].ErrorCode, resp.Topics[i].ErrorMessage = errorCode(err), errorMessage(err)
	}
	return resp
}

func refToDelete(t *kmsg.DeleteTopicsResponseTopic) topicRef {
	ref := topicRef{id: t.TopicID}
	if t.Topic != nil {
		ref.name = *t.Topic
	}
	return ref
}

func (s *session) deleteTopic(ctx context.Context, ref topicRef) (*catalog.Topic, error) {
	topics := s.server.gateway.Catalog()
	if ref.id == (id.Topic{}) {
		if err := checkSeen(ref.name); err != nil {
			return nil, err
		}
		return topics.Delete(ctx, s.topicName(ref.name))
	}
	if ref.name != "" {
		return nil, refuse(kerr.InvalidRequest, "name a topic or give its id, but not both")
	}
	t, err := s.topics().byID(ctx, ref.id)
	if err != nil {
		return nil, err
	}
	if t, err = topics.DeleteByID(ctx, t.ID); errors.Is(err, catalog.ErrNotFound) {
		return nil, kerr.UnknownTopicID
	}
	return t, err
}
