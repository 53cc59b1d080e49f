package kafkaproto

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
)

// createPartitions serves CreatePartitions. An assignment places nothing: slots do.
func (s *session) createPartitions(ctx context.Context, req *kmsg.CreatePartitionsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(req.TimeoutMillis))
	defer cancel()
	errs := changeEach(req.Topics,
		func(t *kmsg.CreatePartitionsRequestTopic) string { return t.Topic },
		func(_ int, asked *kmsg.CreatePartitionsRequestTopic) error {
			if err := s.authorize(auth.Alter, s.topicResource(asked.Topic)); err != nil {
				return err
			}
			err := s.updateTopic(ctx, asked.Topic, req.ValidateOnly, func(t *catalog.Topic) error {
				if asked.Count <= t.Partitions {
					return refuse(kerr.InvalidPartitions, "topic %s has %d partitions, and %d is not more", asked.Topic, t.Partitions, asked.Count)
				}
				if added := int(asked.Count - t.Partitions); len(asked.Assignment) > 0 && len(asked.Assignment) != added {
					return refuse(kerr.InvalidReplicaAssignment, "%d partitions are added and %d are assigned", added, len(asked.Assignment))
				}
				t.Partitions = asked.Count
				return nil
			})
			if !req.ValidateOnly {
				s.audit(kmsg.CreatePartitions, err, "topic", asked.Topic, "partitions", asked.Count)
			}
			return err
		})
	resp := req.ResponseKind().(*kmsg.CreatePartitionsResponse)
	for i, err := range errs {
		resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{
			Topic: req.Topics[i].Topic, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err),
		})
	}
	return resp
}
