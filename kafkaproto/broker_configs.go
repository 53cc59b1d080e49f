package kafkaproto

import (
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/offsets"
	"sluice/gateway/txn"
	"sluice/metadata"
)

// A broker's configs are of three kinds:
//   - The defaults of topics. Set for the whole cluster, they are the policies of the client's namespace.
//   - Those that have no meaning here. They are kept by name among those policies,
//     and for one broker by its id, a slash and the name.
//   - Facts about a gateway, which are read-only.

const forThreads = "A gateway has no pools of threads."

// keptBrokerSettings is never modified. A test holds docs/kafka.md to it.
var keptBrokerSettings = []setting{
	keptLong("log.cleaner.backoff.ms", "15000", 0, "Compaction starts when it is due, without polling."),
	keptInt("num.io.threads", "8", 1, math.MaxInt32, forThreads),
	keptInt("num.network.threads", "3", 1, math.MaxInt32, forThreads),
	keptInt("num.replica.fetchers", "1", 1, math.MaxInt32, forFollowers),
	throttle("leader.replication.throttled.rate"),
	throttle("follower.replication.throttled.rate"),
	throttle("replica.alter.log.dirs.io.max.bytes.per.second"),
}

func throttle(name string) setting {
	s := keptLong(name, longest, 0, "A reassignment copies nothing.")
	s.internal = true
	return s
}

func keptName(broker, name string) string {
	if broker == "" {
		return name
	}
	return broker + "/" + name
}

func (s *session) checkBroker(name string) error {
	if self := strconv.Itoa(int(s.controller())); name != "" && name != self {
		return refuse(kerr.InvalidRequest, "this is broker %s, not %.100q", self, name)
	}
	return nil
}

// brokerConfigs describes this gateway, or for the name "" what has been set for every broker.
func (s *session) brokerConfigs(name string) ([]config, error) {
	if err := s.checkBroker(name); err != nil {
		return nil, err
	}
	defaults := s.defaults()
	configs := s.gatewayFacts()
	for _, c := range defaults.topicConfigs(&metadata.Policies{}) {
		if c.broker != "" {
			renamed := *c.setting
			renamed.name, renamed.readOnly = c.broker, c.view == nil
			c.setting = &renamed
			configs = append(configs, c)
		}
	}
	for i := range keptBrokerSettings {
		kept := &keptBrokerSettings[i]
		c := config{setting: kept}
		c.override(kept.name, kept.fallback, kmsg.ConfigSourceDefaultConfig)
		if value, set := defaults.set.Kafka[kept.name]; set {
			c.override(kept.name, value, kmsg.ConfigSourceDynamicDefaultBrokerConfig)
		}
		if value, set := defaults.set.Kafka[keptName(name, kept.name)]; set && name != "" {
			c.override(kept.name, value, kmsg.ConfigSourceDynamicBrokerConfig)
		}
		if !kept.internal || c.source != kmsg.ConfigSourceDefaultConfig {
			configs = append(configs, c)
		}
	}
	if name == "" {
		configs = slices.DeleteFunc(configs, func(c config) bool { return c.source != kmsg.ConfigSourceDynamicDefaultBrokerConfig })
		for i := range configs {
			configs[i].levels = configs[i].levels[:1]
		}
	}
	return configs, nil
}

// gatewayFacts is the rest of Kafka's broker configs that say something true of a gateway.
func (s *session) gatewayFacts() []config {
	var configs []config
	add := func(name string, kind kmsg.ConfigType, value, doc string) {
		c := config{setting: &setting{name: name, kind: kind, doc: doc, readOnly: true}}
		c.override(name, value, kmsg.ConfigSourceStaticBrokerConfig)
		configs = append(configs, c)
	}
	addInt := func(name string, value int64, doc string) {
		add(name, kmsg.ConfigTypeInt, strconv.FormatInt(value, 10), doc)
	}

	topics, self := s.server.gateway.Catalog(), s.server.gateway.Slots().Self()
	addInt("broker.id", int64(s.idOf(self.Node)), "The gateway's node id.")
	addInt("node.id", int64(s.idOf(self.Node)), "The gateway's node id.")
	add("advertised.listeners", kmsg.ConfigTypeList, s.securityProtocol(self)+"://"+s.addressOf(self), "Where clients are told to connect.")
	add("log.dirs", kmsg.ConfigTypeList, logDir, "Stands for the bookies. A gateway has no disk.")
	add("auto.create.topics.enable", kmsg.ConfigTypeBoolean, strconv.FormatBool(topics.Inherited(s.namespace).AutoCreate.Allowed), "Whether asking for a topic makes it.")
	addInt("num.partitions", int64(topics.DefaultPartitions()), "The partitions of a topic that does not say.")
	addInt("default.replication.factor", 1, "A partition lists one replica, its owner. Its copies are on bookies.")
	addInt("min.insync.replicas", 1, "A partition lists one replica. The cluster's ack quorum decides what is durable.")
	add("delete.topic.enable", kmsg.ConfigTypeBoolean, "true", "Topics can be deleted.")
	add("log.cleaner.enable", kmsg.ConfigTypeBoolean, "true", "Topics can be compacted.")
	add("remote.log.storage.system.enable", kmsg.ConfigTypeBoolean, strconv.FormatBool(s.server.gateway.HasBucket()), "Whether the cluster has a bucket.")
	addInt("max.connections", int64(s.server.maxConnections), "The most connections to this gateway.")
	addInt("socket.request.max.bytes", maxProduceBytes, "The largest Produce.")
	add("connections.max.idle.ms", kmsg.ConfigTypeLong, strconv.FormatInt(s.server.timeouts.idle.Milliseconds(), 10), "When an idle connection is closed.")
	addInt("transaction.max.timeout.ms", txn.MaxTimeout.Milliseconds(), "The longest timeout that a transaction may ask for.")
	addInt("transactional.id.expiration.ms", txn.NameExpiry.Milliseconds(), "When an unused transactional id is forgotten.")
	addInt("group.initial.rebalance.delay.ms", s.server.groups.initialDelay.Milliseconds(), "How long a new classic group waits for more members.")
	addInt("group.min.session.timeout.ms", 6000, "The shortest session timeout of a classic group.")
	addInt("group.max.session.timeout.ms", 1_800_000, "The longest session timeout of a classic group.")
	addInt("group.max.size", 5000, "The most members of a classic group.")
	addInt("group.consumer.max.size", 5000, "The most members of a consumer group.")
	add("group.consumer.assignors", kmsg.ConfigTypeList, "uniform,range", "The assignors of consumer groups, the default first.")
	add("group.consumer.migration.policy", kmsg.ConfigTypeString, "bidirectional", "A running group can change its protocol either way.")
	minutes := int64(math.MaxInt32)
	if retention, _ := s.server.groups.Retention(); retention >= 0 {
		minutes = min(minutes, int64(math.Ceil(retention.Minutes())))
	}
	addInt("offsets.retention.minutes", minutes, "How long the commits of an idle group are kept.")
	addInt("offset.metadata.max.bytes", offsets.MaxMetadata, "The most metadata in a commit.")
	addInt("max.incremental.fetch.session.cache.slots", maxFetchSessions, "The most fetch sessions on this gateway.")
	addInt("group.share.max.share.sessions", maxShareSessions, "The most share sessions on this gateway.")
	for _, g := range groupSettings {
		if g.acts && g.broker != "" {
			add(g.broker, g.kind, g.fallback, g.doc)
		}
	}
	return configs
}

// securityProtocol is Kafka's name for how this client came to the gateway.
func (s *session) securityProtocol(self metadata.Gateway) string {
	protocol, secure := "PLAINTEXT", self.Listener(s.origin.Listener).TLS
	if s.origin.Proxy != nil {
		secure = s.origin.Proxy.TLS
	}
	if secure {
		protocol = "SSL"
	}
	if by := s.principal.Load().Method; by == auth.ByPassword || by == auth.ByToken {
		return "SASL_" + protocol
	}
	return protocol
}

func (s *session) alterBroker(ctx context.Context, name string, a alteration) error {
	if err := s.checkBroker(name); err != nil {
		return err
	}
	edit := func(r *metadata.NamespaceRecord) error {
		if a.replace {
			clearBrokerConfigs(&r.Policies, name)
		}
		for _, c := range a.changes {
			if err := changeBrokerConfig(&r.Policies, name, c); err != nil {
				return err
			}
		}
		return nil
	}
	if a.validateOnly {
		return s.server.gateway.Catalog().ValidateNamespaceUpdate(s.namespace, edit)
	}
	return s.server.gateway.Catalog().UpdateNamespace(ctx, s.namespace, edit)
}

func clearBrokerConfigs(p *metadata.Policies, broker string) {
	for _, kept := range keptBrokerSettings {
		delete(p.Kafka, keptName(broker, kept.name))
	}
	for i := range settings {
		if broker == "" && settings[i].broker != "" {
			settings[i].unset(p)
		}
	}
}

// changeBrokerConfig refuses with INVALID_REQUEST, as Kafka does for a broker.
func changeBrokerConfig(p *metadata.Policies, broker string, c configChange) error {
	var target setting
	if i := slices.IndexFunc(keptBrokerSettings, func(s setting) bool { return s.name == c.Name }); i >= 0 {
		target = keptBrokerSettings[i]
		target.name = keptName(broker, c.Name)
	} else if i := slices.IndexFunc(settings, func(s setting) bool { return s.broker == c.Name && s.view != nil }); i >= 0 && broker == "" {
		target = settings[i]
	} else if c.Op == kmsg.IncrementalAlterConfigOpDelete {
		return nil // it was never set
	} else if i >= 0 {
		return refuse(kerr.InvalidRequest, "%s cannot differ between brokers, for partitions move freely among them; set it as the cluster's default", c.Name)
	} else {
		return refuse(kerr.InvalidRequest, "broker config %.100q cannot be altered: Sluice lacks it, or takes it from the flags of its node", c.Name)
	}
	if err := target.change(p, c); err != nil {
		return refuse(kerr.InvalidRequest, "%v", err)
	}
	return nil
}
