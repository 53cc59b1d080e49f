package kafkaproto

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
)

func TestFeaturesAreFixed(t *testing.T) {
	t.Parallel()
	c := startServer(t, testOptions{}).dial()
	resp := call[*kmsg.ApiVersionsResponse](c, &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "test", ClientSoftwareVersion: "1"})
	var got string
	for i, f := range resp.FinalizedFeatures {
		got += fmt.Sprint(f.Name, "=", f.MaxVersionLevel, " ")
		if s := resp.SupportedFeatures[i]; s.Name != f.Name || s.MinVersion == 0 || s.MaxVersion != f.MaxVersionLevel {
			t.Errorf("%+v is finalized, and %+v supported", f, s)
		}
	}
	if got != "group.version=1 share.version=1 transaction.version=2 " || resp.FinalizedFeaturesEpoch < 0 {
		t.Errorf("finalized %q in epoch %d", got, resp.FinalizedFeaturesEpoch)
	}
	for f, want := range map[feature]*kerr.Error{
		{"transaction.version", 2}: nil, {"transaction.version", 1}: kerr.InvalidUpdateVersion,
		{"streams.version", 0}: nil, {"streams.version", 1}: kerr.InvalidUpdateVersion,
	} {
		req := &kmsg.UpdateFeaturesRequest{Version: 2, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: f.name, MaxVersionLevel: f.level, UpgradeType: 2}}}
		expectCode(t, fmt.Sprint(f), call[*kmsg.UpdateFeaturesResponse](c, req).ErrorCode, want)
	}
}

func TestLogDirsHaveTheSizesOfLoadedAndIdleLogs(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	s.createTopic("t", 3)
	s.dial().produce("t", 1, batchOf(50_000))
	sizes := func(topics []kmsg.DescribeLogDirsRequestTopic) (sizes []int64) {
		dir := call[*kmsg.DescribeLogDirsResponse](s.dial(), &kmsg.DescribeLogDirsRequest{Version: 4, Topics: topics}).Dirs[0]
		expectCode(t, "describing", dir.ErrorCode, nil)
		for _, topic := range dir.Topics {
			for _, p := range topic.Partitions {
				sizes = append(sizes, p.Size/1000)
			}
		}
		return sizes
	}
	loaded := sizes(nil)
	s = s.restart()
	eventually(t, "the gateway has its slots", func() bool { return len(s.gateway.Slots().Claims()) == s.gateway.Slots().Count() })
	named := sizes([]kmsg.DescribeLogDirsRequestTopic{{Topic: "t", Partitions: []int32{7, 1, 1}}, {Topic: "none", Partitions: []int32{0}}})
	if got := fmt.Sprint(loaded, sizes(nil), named, sizes([]kmsg.DescribeLogDirsRequestTopic{})); got != "[0 50 0] [0 50 0] [50] []" {
		t.Errorf("kilobytes when loaded, when idle, by name and of none: %s", got)
	}
}

func TestClusterWideBrokerConfigsAreTheDefaultsOfTopics(t *testing.T) {
	t.Parallel()
	const kind = kmsg.ConfigResourceTypeBroker
	s := startServer(t, testOptions{})
	c := s.dial()
	s.createTopic("t", 1)
	levels := func(kind kmsg.ConfigResourceType, name, config string) (text string) {
		for _, described := range c.describeConfigs(kind, name, config).Configs {
			for _, l := range described.ConfigSynonyms {
				text += fmt.Sprint(*l.Value, "@", int(l.Source), " ")
			}
		}
		return text
	}
	expectCode(t, "for one broker", c.alterResource(kind, "1", "message.max.bytes=300"), kerr.InvalidRequest)
	expectCode(t, "a flag", c.alterResource(kind, "", "num.partitions=3"), kerr.InvalidRequest)
	expectCode(t, "a bad value", c.alterResource(kind, "", "message.max.bytes=lots"), kerr.InvalidRequest)
	expectCode(t, "for all", c.alterResource(kind, "", "message.max.bytes=300", "log.cleaner.backoff.ms=1"), nil)
	expectCode(t, "one that is kept", c.alterResource(kind, "1", "log.cleaner.backoff.ms=2"), nil)
	expectCode(t, "producing", c.tryProduce(produceRequest("t", 0, batchOf(300).Bytes())).ErrorCode, kerr.MessageTooLarge)
	for got, want := range map[string]string{
		levels(kmsg.ConfigResourceTypeTopic, "t", "max.message.bytes"): "300@3 5242880@5 ",
		levels(kind, "1", "log.cleaner.backoff.ms"):                    "2@2 1@3 15000@5 ",
		levels(kind, "", "log.cleaner.backoff.ms"):                     "1@3 ",
		levels(kind, "", "log.retention.ms"):                           "",
	} {
		if got != want {
			t.Errorf("described %q, want %q", got, want)
		}
	}
	expectCode(t, "deleting", c.alterResource(kind, "", "message.max.bytes"), nil)
	if topics := s.gateway.Catalog(); topics.Inherited(catalog.Default()) != topics.Defaults() {
		t.Error("the namespace still has a policy")
	}
}
