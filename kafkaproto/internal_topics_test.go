package kafkaproto

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestTopicWithAnInternalNameOfKafkasIsMarked(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	c := s.dial()
	for name, want := range map[string]bool{"__consumer_offsets": true, "__mine": false} {
		s.createTopic(name, 1)
		req := kmsg.NewPtrDescribeTopicPartitionsRequest()
		req.Topics = []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: name}}
		described := call[*kmsg.DescribeTopicPartitionsResponse](c, req).Topics[0].IsInternal
		if listed := c.metadata(false, name)[0].IsInternal; listed != want || described != want {
			t.Errorf("%s is internal in Metadata: %v, and in DescribeTopicPartitions: %v", name, listed, described)
		}
	}
}
