package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	topicResource  = kmsg.ConfigResourceTypeTopic
	groupResource  = kmsg.ConfigResourceTypeGroupConfig
	brokerResource = kmsg.ConfigResourceTypeBroker
)

// parseChange reads name=value, name+=value, name-=value, or a bare name to delete.
func parseChange(text string) kmsg.IncrementalAlterConfigsRequestResourceConfig {
	name, value, set := strings.Cut(text, "=")
	c := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: strings.TrimRight(name, "+-"), Value: &value}
	switch {
	case !set:
		c.Op, c.Value = kmsg.IncrementalAlterConfigOpDelete, nil
	case strings.HasSuffix(name, "+"):
		c.Op = kmsg.IncrementalAlterConfigOpAppend
	case strings.HasSuffix(name, "-"):
		c.Op = kmsg.IncrementalAlterConfigOpSubtract
	}
	return c
}

func alterIncrementally(kind kmsg.ConfigResourceType, name string, changes ...string) *kmsg.IncrementalAlterConfigsRequest {
	r := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, text := range changes {
		r.Configs = append(r.Configs, parseChange(text))
	}
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{r}}
}

func replaceConfigs(kind kmsg.ConfigResourceType, name string, configs ...string) *kmsg.AlterConfigsRequest {
	r := kmsg.AlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, text := range configs {
		c := parseChange(text)
		r.Configs = append(r.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: c.Name, Value: c.Value})
	}
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{r}}
}

func describeConfigs(kind kmsg.ConfigResourceType, name string, only ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: only}}}
}

func inFull(r *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsRequest {
	r.IncludeSynonyms, r.IncludeDocumentation = true, true
	return r
}

// validateEach tries changes, one at a time, without making them.
func (p *player) validateEach(kind kmsg.ConfigResourceType, name string, changes ...string) {
	for _, change := range changes {
		req := alterIncrementally(kind, name, change)
		req.ValidateOnly, req.Version = true, p.version(kmsg.IncrementalAlterConfigs)
		resp, closed := p.exchange(req)
		p.record(change, resp, closed)
	}
}

func playConfigs(p *player) {
	t, none := p.create("t", 1, "retention.bytes=1000000"), p.missing()
	touched := []string{"retention.bytes", "cleanup.policy", "min.cleanable.dirty.ratio", "delete.retention.ms", "no.such"}
	p.ask("all", describeConfigs(topicResource, t.name))
	p.ask("in full", inFull(describeConfigs(topicResource, t.name, touched...)))
	p.ask("missing", describeConfigs(topicResource, none.name))
	p.ask("bad name", describeConfigs(topicResource, p.name("bad name")))
	p.ask("twice", edited(describeConfigs(topicResource, t.name, "no.such"), func(r *kmsg.DescribeConfigsRequest) { r.Resources = append(r.Resources, r.Resources[0]) }))

	p.validateEach(topicResource, t.name,
		"no.such=1", "no.such", "retention.ms=-2", "retention.ms= 5 ", "retention.ms=", "retention.ms+=1", "retention.bytes=-5", "segment.bytes=1000", "segment.ms=0",
		"max.message.bytes=0", "max.message.bytes=100000000", "cleanup.policy=", "cleanup.policy=shred", "cleanup.policy=compact,compact", "cleanup.policy-=delete",
		"min.cleanable.dirty.ratio=2", "min.insync.replicas=0", "min.insync.replicas=2", "preallocate=TRUE", "preallocate=1", "compression.type=gzip", "compression.type=zip",
		"compression.gzip.level=0", "message.timestamp.type=LogAppendTime", "message.timestamp.type=createtime", "message.timestamp.after.max.ms=-1",
		"remote.storage.enable=true", "local.retention.ms=-3", "leader.replication.throttled.replicas=*", "leader.replication.throttled.replicas=a",
		"remote.log.delete.on.disable=true", "max.decompressed.message.bytes=1000", "errors.deadletterqueue.group.enable=true",
	)
	alter := func(changes ...string) *kmsg.IncrementalAlterConfigsRequest {
		return alterIncrementally(topicResource, t.name, changes...)
	}
	p.ask("change", alter("retention.bytes", "cleanup.policy+=compact", "min.cleanable.dirty.ratio=0.25"))
	p.ask("half bad", alter("delete.retention.ms=1", "segment.ms=x"))
	p.ask("lags the wrong way", alter("min.compaction.lag.ms=2", "max.compaction.lag.ms=1"))
	p.ask("config twice", alter("segment.ms=1", "segment.ms=2"))
	p.ask("resource twice", edited(alter("segment.ms=1"), func(r *kmsg.IncrementalAlterConfigsRequest) { r.Resources = append(r.Resources, r.Resources[0]) }))
	p.ask("null", edited(alter("segment.ms=1"), func(r *kmsg.IncrementalAlterConfigsRequest) { r.Resources[0].Configs[0].Value = nil }))
	p.ask("missing", alterIncrementally(topicResource, none.name, "segment.ms=1"))
	p.ask("unknown kind", alterIncrementally(64, t.name, "segment.ms=1"))
	p.ask("changed", inFull(describeConfigs(topicResource, t.name, touched...)))

	p.ask("replace", replaceConfigs(topicResource, t.name, "delete.retention.ms=5"))
	p.ask("unknown config", replaceConfigs(topicResource, t.name, "no.such=5"))
	p.ask("null", replaceConfigs(topicResource, t.name, "segment.ms"))
	p.ask("missing", replaceConfigs(topicResource, none.name))
	p.ask("only validate", edited(replaceConfigs(topicResource, t.name), func(r *kmsg.AlterConfigsRequest) { r.ValidateOnly = true }))
	p.ask("replaced", describeConfigs(topicResource, t.name, touched...))

	p.ask("all", &kmsg.ListConfigResourcesRequest{})
	p.askFrom(1, "topics", &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(topicResource)}})
	p.askFrom(1, "unknown kind", &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{64}})
}

func playGroupConfigs(p *player) {
	g := p.name("g")
	touched := []string{"share.auto.offset.reset", "consumer.session.timeout.ms", "share.delivery.count.limit"}
	list := &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(groupResource)}}
	p.ask("all", inFull(describeConfigs(groupResource, g)))
	p.ask("unnamed", describeConfigs(groupResource, ""))
	p.ask("unnamed", alterIncrementally(groupResource, "", "share.delivery.count.limit=3"))
	for _, name := range []string{
		"consumer.session.timeout.ms", "consumer.heartbeat.interval.ms", "consumer.assignment.interval.ms", "share.session.timeout.ms",
		"share.heartbeat.interval.ms", "share.record.lock.duration.ms", "share.delivery.count.limit", "share.partition.max.record.locks",
	} {
		for _, value := range []string{"-1", "1", "2", "10", "11", "99", "100", "4000", "4001", "5000", "14999", "15000", "15001", "45000", "60000", "60001"} {
			p.validateEach(groupResource, g, name+"="+value)
		}
	}
	p.validateEach(groupResource, g, "no.such=1", "no.such", "share.isolation.level=read_committed", "share.isolation.level=READ_COMMITTED",
		"share.isolation.level+=x", "share.renew.acknowledge.enable=no", "streams.num.standby.replicas=1", "errors.deadletterqueue.topic.name=dlq.a")
	for _, reset := range []string{"earliest", "EARLIEST", "none", "by_duration", "by_duration:", "by_duration:P1D", "by_duration:pt1.5s", "by_duration:-PT1S", "by_duration:P1W", "by_duration:PT"} {
		p.validateEach(groupResource, g, "share.auto.offset.reset="+reset)
	}
	p.ask("set", alterIncrementally(groupResource, g, "share.auto.offset.reset=earliest", "consumer.session.timeout.ms=50000"))
	p.ask("set", inFull(describeConfigs(groupResource, g, touched...)))
	p.askFrom(1, "set", list)
	p.ask("replace", replaceConfigs(groupResource, g, "share.delivery.count.limit=3"))
	p.ask("replaced", describeConfigs(groupResource, g, touched...))
	p.ask("delete", alterIncrementally(groupResource, g, touched...))
	p.askFrom(1, "deleted", list)
}

// playBrokerConfigs has one round, and changes only what no other scenario reads.
func playBrokerConfigs(p *player) {
	const backoff = "log.cleaner.backoff.ms"
	p.ask("known", describeConfigs(brokerResource, "1", "broker.id", "num.partitions", "auto.create.topics.enable", "log.cleanup.policy", "log.retention.ms",
		"transaction.max.timeout.ms", "transactional.id.expiration.ms", "group.consumer.session.timeout.ms", "offsets.retention.minutes", "num.replica.alter.log.dirs.threads"))
	p.ask("another broker", describeConfigs(brokerResource, "2"))
	p.ask("not a number", describeConfigs(brokerResource, "x"))
	p.ask("loggers", describeConfigs(kmsg.ConfigResourceTypeBrokerLogger, "1", "no.such"))
	p.ask("client metrics", describeConfigs(kmsg.ConfigResourceTypeClientMetrics, "m", "no.such"))
	p.validateEach(brokerResource, "", "log.retention.ms=1000", "log.retention.ms=x", "log.cleanup.policy+=compact", "log.message.timestamp.type=LogAppendTime", "node.id=2", "no.such=1", "max.connections=100")
	p.validateEach(brokerResource, "1", "log.retention.bytes=1000", "leader.replication.throttled.rate=1000", "leader.replication.throttled.rate")
	p.validateEach(brokerResource, "2", backoff+"=1")
	p.ask("for all", alterIncrementally(brokerResource, "", backoff+"=14000"))
	p.ask("for one", alterIncrementally(brokerResource, "1", backoff+"=13000"))
	p.ask("for all", inFull(describeConfigs(brokerResource, "", backoff)))
	p.ask("for one", inFull(describeConfigs(brokerResource, "1", backoff)))
	p.ask("replace", replaceConfigs(brokerResource, "1"))
	p.ask("replaced", describeConfigs(brokerResource, "1", backoff))
}
