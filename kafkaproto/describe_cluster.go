package kafkaproto

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
)

// The kinds of endpoint that a client may ask about.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

// describeCluster serves DescribeCluster. Version 1 can ask for KRaft's
// controllers, and version 2 for fenced brokers; we have neither.
func (s *session) describeCluster(_ context.Context, req *kmsg.DescribeClusterRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeClusterResponse)
	if req.EndpointType != brokerEndpoints {
		code := kerr.UnsupportedEndpointType
		if req.EndpointType == controllerEndpoints {
			code = kerr.MismatchedEndpointType
		}
		resp.ErrorCode, resp.ErrorMessage = code.Code, new("this endpoint is a broker, and Sluice has no other kind")
		return resp
	}
	resp.ClusterID, resp.ControllerID = s.clusterID(), s.controller()
	for _, b := range s.brokers() {
		resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: b.node, Host: b.host, Port: b.port})
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = s.clusterOperations()
	}
	return resp
}

// clusterOperations is none for a client that may not describe the cluster.
func (s *session) clusterOperations() int32 {
	if !s.allows(auth.Describe, s.clusterResource()) {
		return 0
	}
	return s.operationsOn(s.clusterResource())
}
