package kafkaproto

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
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
		return s.deleteTopic(ctx, out)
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

// deleteTopic fills in what the client may learn of the topic.
func (s *session) deleteTopic(ctx context.Context, out *kmsg.DeleteTopicsResponseTopic) error {
	ref := refToDelete(out)
	if ref.name != "" && ref.id != (id.Topic{}) {
		return refuse(kerr.InvalidRequest, "name a topic or give its id, but not both")
	}
	byID, anyTopic := ref.id != id.Topic{}, s.allows(auth.Delete, s.clusterResource())
	topics := s.topics(auth.Describe)
	if anyTopic || byID {
		topics = s.topics(authorized)
	}
	t, err := topics.byNameOrID(ctx, byID, ref.name, ref.id)
	if err != nil {
		return err
	}
	if !anyTopic {
		switch err := s.authorize(auth.Delete, auth.Topic(t.Name)); {
		case err == nil:
		case s.allows(auth.Describe, auth.Topic(t.Name)):
			out.Topic = &t.Name.Name
			return err
		default:
			return kerr.TopicAuthorizationFailed // without the message, which has the name
		}
	}

	name := t.Name
	if !byID {
		t, err = topics.catalog.Delete(ctx, name)
	} else if t, err = topics.catalog.DeleteByID(ctx, t.ID); errors.Is(err, catalog.ErrNotFound) {
		err = kerr.UnknownTopicID
	}
	if s.audit(kmsg.DeleteTopics, err, "topic", name.Name); err == nil {
		out.Topic, out.TopicID = &t.Name.Name, t.ID
	}
	return err
}
