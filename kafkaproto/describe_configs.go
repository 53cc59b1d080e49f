package kafkaproto

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
)

// configResource is what configs belong to.
type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

var errNoConfigs = refuse(kerr.InvalidRequest, "only topics, groups and brokers have configs")

// describeConfigs serves DescribeConfigs. Version 3 adds types and documentation.
func (s *session) describeConfigs(ctx context.Context, req *kmsg.DescribeConfigsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeConfigsResponse)
	s.catchUp(ctx)
	topics, seen := s.topics(authorized), make(map[configResource]bool)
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
				out.Configs = append(out.Configs, c.describe(req))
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

func (s *session) authorizeConfigs(op auth.Operation, r configResource) error {
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		return s.authorize(op, s.topicResource(r.name))
	case kmsg.ConfigResourceTypeGroupConfig:
		return s.authorize(op, s.groupResource(r.name))
	case kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger, kmsg.ConfigResourceTypeClientMetrics:
		return s.authorize(op, s.clusterResource()) // what can be set for brokers is the namespace's own
	default:
		return errNoConfigs
	}
}

func (s *session) configsOf(ctx context.Context, topics *finder, r configResource) ([]config, error) {
	if err := s.authorizeConfigs(auth.DescribeConfigs, r); err != nil {
		return nil, err
	}
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		t, err := topics.byLegalName(ctx, r.name)
		if err != nil {
			return nil, err
		}
		return s.defaults().describedConfigs(&t.Overrides), nil
	case kmsg.ConfigResourceTypeGroupConfig:
		return s.describeGroupConfigs(r.name)
	case kmsg.ConfigResourceTypeBroker:
		return s.brokerConfigs(r.name)
	default:
		return nil, errNoConfigs
	}
}

func (c config) describe(req *kmsg.DescribeConfigsRequest) kmsg.DescribeConfigsResponseResourceConfig {
	out := kmsg.DescribeConfigsResponseResourceConfig{
		Name: c.name, Value: &c.value, ReadOnly: c.readOnly, Source: c.source, ConfigType: c.kind,
	}
	if req.IncludeDocumentation {
		out.Documentation = &c.doc
	}
	if req.IncludeSynonyms {
		out.ConfigSynonyms = c.levels
	}
	return out
}
