package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/geo/migrate/source"
	"sluice/metadata"
)

const (
	topicsInRequest = 256
	maxMessageBytes = "max.message.bytes"
)

// inheritedConfigs say what a topic keeps. They carry over even if the source's brokers set them.
func inheritedConfigs() []string {
	return []string{
		"retention.ms", "retention.bytes", "cleanup.policy", "delete.retention.ms",
		"min.compaction.lag.ms", "max.compaction.lag.ms", metadata.TimestampType, maxMessageBytes,
	}
}

// carried is what of a topic's configs is to be set here, and why the rest of its own is not.
type carried struct {
	configs map[string]string
	left    map[string]error
	// described is all that is in force at the source.
	described map[string]string
}

// carry chooses among the configs that the source describes. defaults are those of a topic here that sets none.
func carry(described []kmsg.DescribeConfigsResponseResourceConfig, defaults map[string]string) carried {
	c := carried{map[string]string{}, map[string]error{}, map[string]string{}}
	for _, config := range described {
		own := config.Source == kmsg.ConfigSourceDynamicTopicConfig
		if config.Value == nil {
			continue
		}
		c.described[config.Name] = *config.Value
		switch name := config.Name; {
		case strings.HasPrefix(name, "remote.") || strings.HasPrefix(name, "local.retention."):
			if own {
				c.left[name] = fmt.Errorf("%s is %s there, and here the cluster's own tiers apply", name, *config.Value)
			}
		case own:
			c.configs[name] = *config.Value
		case !slices.Contains(inheritedConfigs(), name) || *config.Value == defaults[name]:
		case name != maxMessageBytes || number(*config.Value) > number(defaults[name]):
			c.configs[name] = *config.Value
		}
	}
	return c
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64) // a broker has checked it
	return n
}

// configsOf returns what carries over for each of some topics of a source. With an error it still returns the others'.
func (s *Service) configsOf(ctx context.Context, from *source.Cluster, ns metadata.Namespace, topics []string) (all map[string]carried, err error) {
	all = make(map[string]carried, len(topics))
	defaults := s.frontend.Configs(ns, metadata.Policies{})
	for chunk := range slices.Chunk(topics, topicsInRequest) {
		req := kmsg.NewPtrDescribeConfigsRequest()
		for _, name := range chunk {
			req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name})
		}
		resp, failure := req.RequestWith(ctx, from)
		if failure != nil {
			return all, fmt.Errorf("reading the source's configs: %w", failure)
		}
		for _, r := range resp.Resources {
			if failure := kerr.ErrorForCode(r.ErrorCode); failure != nil {
				err = fmt.Errorf("reading the configs of topic %s at the source: %w", r.ResourceName, failure)
				continue
			}
			c := carry(r.Configs, defaults)
			for name, why := range s.frontend.Configure(ns, new(metadata.Policies), changes(nil, c.configs)) {
				c.left[name] = why
				delete(c.configs, name)
			}
			all[r.ResourceName] = c
		}
	}
	return all, err
}

// changes is what the source has done to a topic's configs. What it has left alone may be set otherwise here.
func changes(before, after map[string]string) map[string]*string {
	changed := map[string]*string{}
	for name := range maps.Keys(before) {
		if _, stays := after[name]; !stays {
			changed[name] = nil
		}
	}
	for name, value := range after {
		if old, known := before[name]; !known || old != value {
			changed[name] = &value
		}
	}
	return changed
}
