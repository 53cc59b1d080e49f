package kafkaproto

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/gateway/record/recordtest"
	"sluice/metadata"
)

func (c *testConn) describeConfigs(kind kmsg.ConfigResourceType, name string, only ...string) kmsg.DescribeConfigsResponseResource {
	c.t.Helper()
	return call[*kmsg.DescribeConfigsResponse](c, &kmsg.DescribeConfigsRequest{
		Version: 4, IncludeSynonyms: true,
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: only}},
	}).Resources[0]
}

func (c *testConn) expectOverrides(topic string, want map[string]string) {
	c.t.Helper()
	got := map[string]string{}
	for _, config := range c.describeConfigs(kmsg.ConfigResourceTypeTopic, topic).Configs {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			got[config.Name] = *config.Value
		}
	}
	if !maps.Equal(got, want) {
		c.t.Errorf("%s overrides %v, want %v", topic, got, want)
	}
}

func TestTopicConfigsBecomePoliciesAndAreEnforced(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	c := s.dial()
	created := c.createTopics(false, newTopic("t", 1, "retention.ms=1000", "retention.bytes=2000", "max.message.bytes=300", "segment.bytes=4000000",
		"segment.ms=5000", "message.timestamp.before.max.ms=600000", "message.timestamp.after.max.ms=700000"))
	expectCode(t, "creating", created[0].ErrorCode, nil)
	want := s.gateway.Catalog().Inherited(catalog.Default())
	want.Retention, want.RetentionBytes, want.MaxMessageBytes = time.Second, 2000, 300
	want.LedgerMaxBytes, want.LedgerMaxAge = 4e6, 5*time.Second
	want.TimestampBeforeMax, want.TimestampAfterMax = 600*time.Second, 700*time.Second
	if got := s.gateway.Catalog().ByID(created[0].TopicID).Policy; got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	now := time.Now().UnixMilli()
	for b, want := range map[*recordtest.Batch]*kerr.Error{
		recordtest.New(nil, now-500_000, now+690_000): nil,
		recordtest.New(nil, now, now-610_000):         kerr.InvalidTimestamp,
		recordtest.New(nil, now+800_000):              kerr.InvalidTimestamp,
		recordtest.New(make([]byte, 300), now):        kerr.MessageTooLarge,
	} {
		expectCode(t, "producing", c.tryProduce(produceRequest("t", 0, b.Bytes())).ErrorCode, want)
	}
}

func TestWhatIsDescribedCanBeSetAgain(t *testing.T) {
	for _, c := range (&defaults{namespace: catalog.DefaultPolicy()}).topicConfigs(&metadata.Policies{}) {
		var p metadata.Policies
		if err := setConfig(&p, c.name, &c.value); err != nil {
			t.Error(err)
		}
		if got, set := c.get(&p); !set || got != c.value {
			t.Errorf("%s: set %q and got %q", c.name, c.value, got)
		}
	}
}

func TestBadConfigIsRefusedWithItsCause(t *testing.T) {
	for config, cause := range map[string]string{
		"retension.ms=1":                            "unknown topic config",
		"retention.ms=soon":                         "whole number",
		"retention.ms=-2":                           "from -1",
		"segment.bytes=100":                         "from 1048576",
		"max.message.bytes=100000000":               "to 67108864",
		"cleanup.policy=compact,shred":              "both or neither",
		"cleanup.policy=none":                       "both or neither",
		"max.compaction.lag.ms=0":                   "from 1",
		"local.retention.ms=-3":                     "from -2",
		"message.timestamp.type=Now":                "one of CreateTime, LogAppendTime",
		"compression.type=gzip":                     "must be producer",
		"remote.log.delete.on.disable=true":         "never deletes records",
		"max.decompressed.message.bytes=1000":       "a lower limit is refused",
		"preallocate=maybe":                         "true or false",
		"min.cleanable.dirty.ratio=NaN":             "from 0 to 1",
		"leader.replication.throttled.replicas=1:a": "partition:broker",
	} {
		name, value, _ := strings.Cut(config, "=")
		err := setConfig(&metadata.Policies{}, name, &value)
		if errorCode(err) != kerr.InvalidConfig.Code || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", config, err, cause)
		}
	}
}

func TestAlteringConfigs(t *testing.T) {
	t.Parallel()
	c := startServer(t, testOptions{}).dial()
	c.createTopics(false, newTopic("t", 1, "retention.ms=1", "flush.ms=2"))
	type change = kmsg.IncrementalAlterConfigsRequestResourceConfig
	alter := func(validateOnly bool, changes ...change) int16 {
		return call[*kmsg.IncrementalAlterConfigsResponse](c, &kmsg.IncrementalAlterConfigsRequest{
			Version: 1, ValidateOnly: validateOnly,
			Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t", Configs: changes}},
		}).Resources[0].ErrorCode
	}
	const list = "leader.replication.throttled.replicas"
	set := change{Name: "segment.ms", Value: new("3")}
	appendTo := func(name, value string) change {
		return change{Name: name, Op: kmsg.IncrementalAlterConfigOpAppend, Value: &value}
	}
	expectCode(t, "validating", alter(true, set), nil)
	expectCode(t, "half bad", alter(false, set, appendTo("cleanup.policy", "shred")), kerr.InvalidConfig)
	expectCode(t, "appending to a number", alter(false, appendTo("flush.ms", "1")), kerr.InvalidConfig)
	expectCode(t, "twice", alter(false, set, set), kerr.InvalidRequest)
	c.expectOverrides("t", map[string]string{"retention.ms": "1", "flush.ms": "2"})

	expectCode(t, "changing", alter(false, set, appendTo(list, "0:1, 0:2"), change{Name: "retention.ms", Op: kmsg.IncrementalAlterConfigOpDelete}), nil)
	expectCode(t, "subtracting", alter(false, change{Name: list, Op: kmsg.IncrementalAlterConfigOpSubtract, Value: new("0:1")}), nil)
	c.expectOverrides("t", map[string]string{"segment.ms": "3", "flush.ms": "2", list: "0:2"})

	configs := []kmsg.AlterConfigsRequestResourceConfig{{Name: "retention.bytes", Value: new("4")}}
	got := call[*kmsg.AlterConfigsResponse](c, &kmsg.AlterConfigsRequest{Version: 2, Resources: []kmsg.AlterConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t", Configs: configs},
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "none", Configs: configs},
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1", Configs: configs},
	}}).Resources
	for i, want := range []*kerr.Error{nil, kerr.UnknownTopicOrPartition, kerr.InvalidRequest} {
		expectCode(t, "replacing those of "+got[i].ResourceName, got[i].ErrorCode, want)
	}
	c.expectOverrides("t", map[string]string{"retention.bytes": "4"})
}

func TestDescribingAndListingResources(t *testing.T) {
	t.Parallel()
	c := startServer(t, testOptions{}).dial()
	c.createTopics(false, newTopic("t", 1, "retention.ms=1"))
	got := c.describeConfigs(kmsg.ConfigResourceTypeTopic, "t", "retention.ms").Configs
	if len(got) != 1 || got[0].ReadOnly || got[0].ConfigType != kmsg.ConfigTypeLong || *got[0].ConfigSynonyms[1].Value != "604800000" {
		t.Errorf("a topic's config: %+v", got)
	}
	got = c.describeConfigs(kmsg.ConfigResourceTypeBroker, "1", "socket.request.max.bytes").Configs
	if len(got) != 1 || !got[0].ReadOnly || *got[0].Value != "104857600" {
		t.Errorf("a broker's config: %+v", got)
	}
	expectCode(t, "another broker", c.describeConfigs(kmsg.ConfigResourceTypeBroker, "2").ErrorCode, kerr.InvalidRequest)
	expectCode(t, "an unknown topic", c.describeConfigs(kmsg.ConfigResourceTypeTopic, "none").ErrorCode, kerr.UnknownTopicOrPartition)

	list := func(version int16, types ...int8) (names string, code int16) {
		resp := call[*kmsg.ListConfigResourcesResponse](c, &kmsg.ListConfigResourcesRequest{Version: version, ResourceTypes: types})
		for _, r := range resp.ConfigResources {
			names += r.Name
		}
		return names, resp.ErrorCode
	}
	all, _ := list(1)
	topics, _ := list(1, int8(kmsg.ConfigResourceTypeTopic))
	early, _ := list(0)
	if _, code := list(1, 3); all != "1t" || topics != "t" || early != "" || code != kerr.UnsupportedVersion.Code {
		t.Errorf("listed %q, %q and %q, and an unknown type got %d", all, topics, early, code)
	}
}
