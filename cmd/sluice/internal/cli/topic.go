package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/internal/config"
)

const (
	defaultNamespace = "public/default"
	kafkaReach       = ".\n\nIt speaks Kafka's protocol, so it reaches the persistent topics of your home" +
		"\n(" + defaultNamespace + " unless you have another) whose names Kafka allows,\nwhichever protocol wrote them."
	// everyPartition stands for a --partition that was left out.
	everyPartition = -1
	askPause       = 100 * time.Millisecond
)

// topicName takes Kafka's name for a topic, or Pulsar's longer ones.
func topicName(home, arg string) (string, error) {
	name := strings.TrimPrefix(strings.TrimPrefix(arg, "persistent://"), home+"/")
	switch {
	case name == "":
		return "", errors.New("the topic's name is empty")
	case strings.Contains(name, "/"):
		return "", fmt.Errorf("this speaks Kafka's protocol, which reaches only the persistent topics of %s; use a Pulsar client for %q", home, arg)
	}
	return name, nil
}

// inKafka reports whether Kafka's protocol reaches a topic by that name.
func inKafka(home, arg string) bool {
	name, err := topicName(home, arg)
	return err == nil && catalog.CheckKafkaName(name) == nil
}

// A topic is one that exists.
type topic struct {
	name       string
	id         kadm.TopicID
	partitions []kmsg.MetadataResponseTopicPartition // by number
}

// topic looks a topic up and, with create, asks for it to be made if it is missing.
func (k cluster) topic(ctx context.Context, arg string, create bool) (topic, error) {
	name, err := topicName(k.home, arg)
	if err != nil {
		return topic{}, err
	}
	t, err := askAbout(ctx, k.kafka, name, create)
	if err != nil {
		return topic{}, err
	}
	switch err := kerr.ErrorForCode(t.ErrorCode); {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return topic{}, k.missingTopic(ctx, name)
	case errors.Is(err, kerr.InvalidTopicException):
		return topic{}, fmt.Errorf("%q cannot name a topic in Kafka's protocol, which this speaks; use up to 249 letters, digits, dots, dashes and underscores", name)
	case err != nil:
		return topic{}, fmt.Errorf("topic %q: %w", name, err)
	}
	slices.SortFunc(t.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
	return topic{name, t.TopicID, t.Partitions}, nil
}

// askAbout asks again, until ctx ends, while the gateway says that it cannot tell yet.
func askAbout(ctx context.Context, kafka kmsg.Requestor, name string, create bool) (t kmsg.MetadataResponseTopic, err error) {
	for {
		req := kmsg.NewPtrMetadataRequest()
		req.Topics, req.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: &name}}, create
		resp, err := req.RequestWith(ctx, kafka)
		if err != nil {
			return t, err
		}
		if len(resp.Topics) != 1 {
			return t, fmt.Errorf("asked about topic %q and was told of %d", name, len(resp.Topics))
		}
		if t = resp.Topics[0]; t.ErrorCode != kerr.LeaderNotAvailable.Code {
			return t, nil
		}
		select {
		case <-time.After(askPause):
		case <-ctx.Done():
			return t, nil
		}
	}
}

func (k cluster) missingTopic(ctx context.Context, name string) error {
	topics, _ := k.ListTopics(ctx) // only for the hint
	return fmt.Errorf("topic %q does not exist%s", name,
		cmp.Or(config.Suggest(name, topics.Names()), "; create it with sluice topics create "+name))
}

// checkPartition tests the value of --partition.
func (t topic) checkPartition(partition int32) error {
	if int(partition) >= len(t.partitions) {
		return config.Errorf("partition", "topic %q has partitions 0 to %d", t.name, len(t.partitions)-1)
	}
	return nil
}

// span is the offsets that a partition holds: from Start up to, but not including, End.
type span struct {
	Partition int32 `json:"partition"`
	Gateway   int32 `json:"gateway"`
	Start     int64 `json:"startOffset"`
	End       int64 `json:"endOffset"`
}

// spans lists one partition, or everyPartition.
func (k cluster) spans(ctx context.Context, t topic, partition int32) ([]span, error) {
	if err := t.checkPartition(partition); err != nil {
		return nil, err
	}
	starts, err := k.ListStartOffsets(ctx, t.name)
	if err != nil {
		return nil, err
	}
	ends, err := k.ListEndOffsets(ctx, t.name)
	if err != nil {
		return nil, err
	}
	var spans []span
	for _, p := range t.partitions {
		if partition != everyPartition && p.Partition != partition {
			continue
		}
		start, okStart := starts.Lookup(t.name, p.Partition)
		end, okEnd := ends.Lookup(t.name, p.Partition)
		if !okStart || !okEnd {
			return nil, fmt.Errorf("topic %q changed while it was being read; try again", t.name)
		}
		if err := cmp.Or(start.Err, end.Err); err != nil {
			return nil, fmt.Errorf("partition %d of topic %q: %w", p.Partition, t.name, err)
		}
		spans = append(spans, span{p.Partition, p.Leader, start.Offset, end.Offset})
	}
	return spans, nil
}

// configs are the topic's settings, by Kafka's names, in order.
func (k cluster) configs(ctx context.Context, t topic) ([]kadm.Config, error) {
	all, err := k.DescribeTopicConfigs(ctx, t.name)
	if err != nil {
		return nil, err
	}
	r, err := all.On(t.name, nil)
	if err := cmp.Or(err, r.Err); err != nil {
		return nil, refusal(err, r.ErrMessage)
	}
	slices.SortFunc(r.Configs, func(a, b kadm.Config) int { return cmp.Compare(a.Key, b.Key) })
	return r.Configs, nil
}
