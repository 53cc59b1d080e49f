package kafkaproto

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/metadata"
)

// configResource is what configs belong to.
type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

// describeConfigs serves DescribeConfigs. Version 3 adds types and documentation.
func (s *session) describeConfigs(ctx context.Context, req *kmsg.DescribeConfigsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeConfigsResponse)
	s.catchUp(ctx)
	topics, seen := s.topics(), make(map[configResource]bool)
	for _, r := range req.Resources {
		// A few bytes ask for kilobytes, so a resource is described only once.
		resource := configResource{r.ResourceType, r.ResourceName}
		if seen[resource] {
			continue
		}
		seen[resource] = true
		configs, err := s.configsOf(ctx, topics, resource)
		err = orElse(kerr.RequestTimedOut, err)
		out := kmsg.DescribeConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err),
		}
		for _, c := range configs {
			if len(r.ConfigNames) == 0 || slices.Contains(r.ConfigNames, c.name) {
				out.Configs = append(out.Configs, c.describe(req, r.ResourceType == kmsg.ConfigResourceTypeBroker))
			}
		}
		resp.Resources = append(resp.Resources, out)
	}
	return resp
}

// catchUp lets a tool read what it has just written through another gateway.
// Without etcd, the view must do.
func (s *session) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = s.server.gateway.Catalog().Sync(ctx)
}

func (s *session) configsOf(ctx context.Context, topics *finder, r configResource) ([]config, error) {
	switch self := strconv.Itoa(int(s.controller())); {
	case r.kind == kmsg.ConfigResourceTypeTopic:
		t, err := topics.byLegalName(ctx, r.name)
		if err != nil {
			return nil, err
		}
		inherited := topics.catalog.Inherited(s.namespace)
		return topicConfigs(&t.Overrides, &inherited), nil
	case r.kind == kmsg.ConfigResourceTypeGroupConfig:
		return s.describeGroupConfigs(r.name)
	case r.kind != kmsg.ConfigResourceTypeBroker:
		return nil, refuse(kerr.InvalidRequest, "only topics, groups and brokers have configs")
	case r.name == "":
		return nil, nil // the cluster's dynamic defaults, of which there are none
	case r.name != self:
		return nil, refuse(kerr.InvalidRequest, "this is broker %s, not %q", self, r.name)
	default:
		return s.brokerConfigs(), nil
	}
}

// brokerConfigs is those of Kafka's broker configs that say something true of a gateway.
func (s *session) brokerConfigs() []config {
	var configs []config
	add := func(name string, kind kmsg.ConfigType, value, doc string) {
		configs = append(configs, config{
			setting: &setting{name: name, kind: kind, doc: doc}, value: value, source: kmsg.ConfigSourceStaticBrokerConfig,
		})
	}
	addInt := func(name string, value int, doc string) { add(name, kmsg.ConfigTypeInt, strconv.Itoa(value), doc) }

	topics, self := s.server.gateway.Catalog(), s.server.gateway.Slots().Self()
	addInt("broker.id", int(self.Node), "The gateway's node id.")
	addInt("node.id", int(self.Node), "The gateway's node id.")
	add("advertised.listeners", kmsg.ConfigTypeList, "PLAINTEXT://"+self.KafkaAddr, "Where clients are told to connect.")
	add("auto.create.topics.enable", kmsg.ConfigTypeBoolean, strconv.FormatBool(topics.Inherited(s.namespace).AutoCreate.Allowed), "Whether asking for a topic makes it.")
	addInt("num.partitions", int(topics.DefaultPartitions()), "The partitions of a topic that does not say.")
	addInt("default.replication.factor", 1, "A partition lists one replica, its owner. Its copies are on bookies.")
	add("delete.topic.enable", kmsg.ConfigTypeBoolean, "true", "Topics can be deleted.")
	addInt("max.connections", s.server.maxConnections, "The most connections to this gateway.")
	addInt("socket.request.max.bytes", maxProduceBytes, "The largest Produce.")
	add("connections.max.idle.ms", kmsg.ConfigTypeLong, strconv.FormatInt(s.server.timeouts.idle.Milliseconds(), 10), "When an idle connection is closed.")
	inherited := topics.Inherited(s.namespace)
	for _, c := range topicConfigs(&metadata.Policies{}, &inherited) {
		if c.broker != "" {
			add(c.broker, c.kind, c.value, c.doc)
		}
	}
	return configs
}

func (c config) describe(req *kmsg.DescribeConfigsRequest, readOnly bool) kmsg.DescribeConfigsResponseResourceConfig {
	out := kmsg.DescribeConfigsResponseResourceConfig{
		Name: c.name, Value: &c.value, ReadOnly: readOnly, Source: c.source, ConfigType: c.kind,
	}
	if req.IncludeDocumentation {
		out.Documentation = &c.doc
	}
	if !req.IncludeSynonyms {
		return out
	}
	if c.source != kmsg.ConfigSourceDefaultConfig {
		out.ConfigSynonyms = append(out.ConfigSynonyms,
			kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{Name: c.name, Value: &c.value, Source: c.source})
	}
	if c.broker != "" {
		out.ConfigSynonyms = append(out.ConfigSynonyms,
			kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{Name: c.broker, Value: &c.inherited, Source: kmsg.ConfigSourceDefaultConfig})
	}
	return out
}
