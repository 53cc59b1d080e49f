package compat

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/support"
)

func TestEveryGatewayAdvertisesTheSameAPIs(t *testing.T) {
	c := harness.RunServe(t, 3)
	client, err := kgo.NewClient(kgo.SeedBrokers(c.KafkaAddrs()...))
	must(t, err)
	defer client.Close()

	var first []support.Fact
	for i, gateway := range client.SeedBrokers() {
		req := kmsg.NewPtrApiVersionsRequest()
		req.ClientSoftwareName, req.ClientSoftwareVersion = "compat", "1"
		resp, err := req.RequestWith(bounded(t), gateway)
		must(t, err)
		must(t, kerr.ErrorForCode(resp.ErrorCode))
		var facts []support.Fact
		for _, api := range resp.ApiKeys {
			versions := fmt.Sprintf("%d–%d", api.MinVersion, api.MaxVersion)
			if api.MinVersion == api.MaxVersion {
				versions = fmt.Sprint(api.MinVersion)
			}
			facts = append(facts, support.Fact{Table: support.APIs, Cells: []string{fmt.Sprint(api.ApiKey), kmsg.NameForKey(api.ApiKey), versions}})
		}
		for _, f := range resp.FinalizedFeatures {
			facts = append(facts, support.Fact{Table: support.Features, Cells: []string{"`" + f.Name + "`", fmt.Sprint(f.MaxVersionLevel)}})
		}
		if i == 0 {
			first = facts
		}
		must(t, differ(facts, first))
	}
	for _, f := range first {
		support.Record(t, f.Table, f.Cells...)
	}
}
