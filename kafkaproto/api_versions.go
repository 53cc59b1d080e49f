package kafkaproto

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// apiVersions serves ApiVersions. Version 3 adds the client's name and the
// cluster's features.
func (s *session) apiVersions(_ context.Context, req *kmsg.ApiVersionsRequest) kmsg.Response {
	return describeAPIs(s.server.apis, req)
}

func describeAPIs(apis apiTable, req *kmsg.ApiVersionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ApiVersionsResponse)
	if self := apis.find(kmsg.ApiVersions); !self.serves(req.Version) {
		// Every client reads version 0, and learns from it how to ask again.
		resp.Version, resp.ErrorCode = 0, kerr.UnsupportedVersion.Code
		apis = apiTable{self}
	}
	addFeatures(resp)
	for _, a := range apis {
		if a != nil {
			resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: a.key.Int16(), MinVersion: a.min, MaxVersion: a.max})
		}
	}
	return resp
}
