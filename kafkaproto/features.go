package kafkaproto

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
)

// feature is one of Kafka's feature flags. Here each has one level, which also
// keeps a minimum of 0, on which Java 3.6 throws, out of ApiVersions.
type feature struct {
	name  string
	level int16
}

// features is never modified.
var features = []feature{{"group.version", 1}, {"share.version", 1}, {"transaction.version", 2}}

// featuresEpoch must rise when features changes: Java's clients keep the levels of the highest that they have seen.
const featuresEpoch = 1

func addFeatures(resp *kmsg.ApiVersionsResponse) {
	resp.FinalizedFeaturesEpoch = featuresEpoch
	for _, f := range features {
		resp.SupportedFeatures = append(resp.SupportedFeatures,
			kmsg.ApiVersionsResponseSupportedFeature{Name: f.name, MinVersion: f.level, MaxVersion: f.level})
		resp.FinalizedFeatures = append(resp.FinalizedFeatures,
			kmsg.ApiVersionsResponseFinalizedFeature{Name: f.name, MinVersionLevel: f.level, MaxVersionLevel: f.level})
	}
}

// updateFeatures serves UpdateFeatures, which succeeds only if it asks for what
// is so already. As in Kafka, one refusal is the whole request's.
func (s *session) updateFeatures(_ context.Context, req *kmsg.UpdateFeaturesRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.UpdateFeaturesResponse)
	if err := s.authorize(auth.Alter, auth.Cluster()); err != nil {
		resp.ErrorCode, resp.ErrorMessage = errorCode(err), errorMessage(err)
		return resp
	}
	for _, u := range req.FeatureUpdates {
		if err := checkFeature(u, req.Version); err != nil {
			resp.ErrorCode, resp.ErrorMessage, resp.Results = errorCode(err), errorMessage(err), nil
			break
		}
		resp.Results = append(resp.Results, kmsg.UpdateFeaturesResponseResult{Feature: u.Feature})
	}
	return resp
}

func checkFeature(u kmsg.UpdateFeaturesRequestFeatureUpdate, version int16) error {
	const upgrade, unsafeDowngrade = 1, 3
	switch i := slices.IndexFunc(features, func(f feature) bool { return f.name == u.Feature }); {
	case version >= 1 && (u.UpgradeType < upgrade || u.UpgradeType > unsafeDowngrade):
		return refuse(kerr.InvalidUpdateVersion, "unknown upgrade type %d for %.100s", u.UpgradeType, u.Feature)
	case i < 0 && u.MaxVersionLevel != 0:
		return refuse(kerr.InvalidUpdateVersion, "this cluster has no feature %.100q", u.Feature)
	case i >= 0 && u.MaxVersionLevel != features[i].level:
		return refuse(kerr.InvalidUpdateVersion, "%s is fixed at %d, which serves the clients of every lower level too", u.Feature, features[i].level)
	}
	return nil
}
