package kafkaproto

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
)

// listConfigResources serves ListConfigResources. Version 0 lists only
// subscriptions to client metrics, of which there are none. In version 1 an
// empty list means every type.
func (s *session) listConfigResources(ctx context.Context, req *kmsg.ListConfigResourcesRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListConfigResourcesResponse)
	if resp.ErrorCode = errorCode(s.authorize(auth.DescribeConfigs, s.clusterResource())); resp.ErrorCode != 0 {
		return resp
	}
	for _, kind := range req.ResourceTypes {
		switch kmsg.ConfigResourceType(kind) {
		case kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger,
			kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeGroupConfig:
		default:
			resp.ErrorCode = kerr.UnsupportedVersion.Code
			return resp
		}
	}
	wanted := func(kind kmsg.ConfigResourceType) bool {
		return req.Version >= 1 && (len(req.ResourceTypes) == 0 || slices.Contains(req.ResourceTypes, int8(kind)))
	}
	add := func(kind kmsg.ConfigResourceType, name string) {
		resp.ConfigResources = append(resp.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
	}
	s.catchUp(ctx)
	if wanted(kmsg.ConfigResourceTypeGroupConfig) {
		for _, name := range s.server.gateway.Catalog().GroupsWithSettings(s.namespace) {
			add(kmsg.ConfigResourceTypeGroupConfig, name)
		}
	}
	if wanted(kmsg.ConfigResourceTypeBroker) {
		for _, b := range s.brokers() {
			add(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(b.node)))
		}
	}
	if wanted(kmsg.ConfigResourceTypeTopic) {
		for _, t := range s.topics(authorized).all() {
			add(kmsg.ConfigResourceTypeTopic, t.Name.Name)
		}
	}
	return resp
}
