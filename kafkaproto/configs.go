package kafkaproto

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/metadata"
)

// replicaList is the form of the only free lists, those of throttled replicas.
var replicaList = regexp.MustCompile(`^(\*|\d+:\d+(,\d+:\d+)*)?$`)

// config is a setting as a client is told of it.
type config struct {
	*setting
	value  string
	source kmsg.ConfigSource
	levels []synonym // each place that gives it a value, the one that counts first
}

type synonym = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym

// override gives c a value, which goes by name at its source.
func (c *config) override(name, value string, source kmsg.ConfigSource) {
	c.value, c.source = value, source
	if name != "" {
		c.levels = slices.Insert(c.levels, 0, synonym{Name: name, Value: &value, Source: source})
	}
}

// defaults is what the topics of a namespace inherit.
type defaults struct {
	cluster, namespace catalog.Policy
	set                metadata.Policies // on the namespace; not to be modified
}

func (s *session) defaults() *defaults { return defaultsOf(s.server.gateway.Catalog(), s.namespace) }

func defaultsOf(topics *catalog.Catalog, ns metadata.Namespace) *defaults {
	r, _ := topics.Namespace(ns)
	return &defaults{cluster: topics.Defaults(), namespace: topics.Inherited(ns), set: r.Policies}
}

func findSetting(name string) (*setting, error) {
	for i := range settings {
		if settings[i].name == name {
			return &settings[i], nil
		}
	}
	return nil, refuse(kerr.InvalidConfig, "unknown topic config %q", name)
}

// topicConfigs describes every setting of a topic with the given overrides.
func (d *defaults) topicConfigs(overrides *metadata.Policies) []config {
	configs := make([]config, len(settings))
	overrides, inherited := new(overrides.Clone()), d.namespace
	unfoldCopying(overrides)
	if overrides.CompactBytes != nil {
		inherited.Compaction.Bytes = *overrides.CompactBytes // which bears on cleanup.policy
	}
	for i := range settings {
		s, c := &settings[i], &configs[i]
		c.setting = s
		if s.view == nil {
			c.override(s.broker, s.fallback, kmsg.ConfigSourceDefaultConfig)
		} else if value, set := s.get(&d.set); set && s.broker != "" {
			c.override(s.broker, s.view.inherited(&d.cluster), kmsg.ConfigSourceDefaultConfig)
			c.override(s.broker, value, kmsg.ConfigSourceDynamicDefaultBrokerConfig)
		} else {
			c.override(s.broker, s.view.inherited(&inherited), kmsg.ConfigSourceDefaultConfig)
		}
		if value, set := s.get(overrides); set {
			c.override(s.name, value, kmsg.ConfigSourceDynamicTopicConfig)
		}
	}
	return configs
}

func setConfig(p *metadata.Policies, name string, value *string) error {
	s, err := findSetting(name)
	if err != nil {
		return err
	}
	if value == nil {
		return refuse(kerr.InvalidConfig, "topic config %s has no value", name)
	}
	return s.set(p, *value)
}

// editConfigs applies a request's changes to a topic's policies, and checks them as a whole.
func (s *session) editConfigs(p *metadata.Policies, edit func(*metadata.Policies) error) error {
	unfoldCopying(p)
	if err := edit(p); err != nil {
		return err
	}
	if p.Offload != nil && *p.Offload && !s.server.gateway.HasBucket() && p.Kafka[copyDisable] == "true" {
		return refuse(kerr.InvalidConfig, "%s needs a cluster that was started with --offload-url", remoteEnable)
	}
	foldCopying(p)
	return checkLocalRetention(s.defaults().topicConfigs(p))
}

// foldCopying makes the one policy of offload from the two configs that Kafka has
// for it. While copying is disabled, the other is kept by name.
func foldCopying(p *metadata.Policies) {
	if p.Kafka[copyDisable] != "true" {
		return
	}
	if p.Offload != nil {
		keepByName(p, remoteEnable, strconv.FormatBool(*p.Offload))
	}
	p.Offload = new(false)
}

func unfoldCopying(p *metadata.Policies) {
	switch enabled, set := p.Kafka[remoteEnable]; {
	case p.Kafka[copyDisable] != "true":
	case p.Offload == nil || *p.Offload: // changed by another protocol since
		delete(p.Kafka, copyDisable)
	case set:
		p.Offload = new(enabled == "true")
	default:
		p.Offload = nil
	}
	delete(p.Kafka, remoteEnable)
}

// checkLocalRetention holds what a topic sets of each tier's limits to those of the next, as Kafka does.
func checkLocalRetention(configs []config) error {
	find := func(name string) config {
		return configs[slices.IndexFunc(configs, func(c config) bool { return c.name == name })]
	}
	if find(remoteEnable).value != "true" {
		return nil
	}
	for _, unit := range []string{"ms", "bytes"} {
		lag, local, total := find("remote.copy.lag."+unit), find("local.retention."+unit), find("retention."+unit)
		if local.source == kmsg.ConfigSourceDynamicTopicConfig && total.number() >= 0 && (local.number() == -1 || local.number() > total.number()) {
			return refuse(kerr.InvalidConfig, "%s is %s and must be -2, or from 0 to %s, which is %s", local.name, local.value, total.name, total.value)
		}
		if local.number() == -2 {
			local = total
		}
		if lag.source == kmsg.ConfigSourceDynamicTopicConfig && local.number() >= 0 && lag.number() > local.number() {
			return refuse(kerr.InvalidConfig, "%s is %s and must not exceed %s, which is %s", lag.name, lag.value, local.name, local.value)
		}
	}
	return nil
}

func (c config) number() int64 {
	n, _ := strconv.ParseInt(c.value, 10, 64) // it was checked, or made from a number
	return n
}

func (s *setting) get(p *metadata.Policies) (value string, set bool) {
	if s.view != nil {
		return s.view.get(p)
	}
	value, set = p.Kafka[s.name]
	return value, set
}

func (s *setting) set(p *metadata.Policies, text string) error {
	value, err := s.parse(strings.TrimSpace(text))
	if err != nil {
		return err
	}
	if s.unset(p); s.view != nil {
		s.view.set(p, value)
	} else {
		keepByName(p, s.name, value)
	}
	return nil
}

func keepByName(p *metadata.Policies, name, value string) {
	if p.Kafka == nil {
		p.Kafka = map[string]string{}
	}
	p.Kafka[name] = value
}

func (s *setting) unset(p *metadata.Policies) {
	if s.view != nil {
		s.view.unset(p)
	}
	delete(p.Kafka, s.name)
}

// parse checks text and returns it in its usual form.
func (s *setting) parse(text string) (value string, err error) {
	var valid bool
	expected := strconv.FormatInt(s.least, 10) + " to " + strconv.FormatInt(s.most, 10)
	switch s.kind {
	case kmsg.ConfigTypeInt, kmsg.ConfigTypeLong:
		number, err := strconv.ParseInt(text, 10, 64)
		value, valid = strconv.FormatInt(number, 10), err == nil && s.least <= number && number <= s.most
		expected = "a whole number from " + expected
	case kmsg.ConfigTypeDouble:
		f, err := strconv.ParseFloat(text, 64)
		value, valid = text, err == nil && float64(s.least) <= f && f <= float64(s.most)
		expected = "a number from " + expected
	case kmsg.ConfigTypeBoolean:
		value = strings.ToLower(text)
		valid, expected = value == "true" || value == "false", "true or false"
	case kmsg.ConfigTypeList:
		value = strings.Join(splitList(text), ",")
		valid, expected = replicaList.MatchString(value), "* or a list of partition:broker"
		if s.name == cleanupPolicy {
			valid = slices.Contains([]string{"", "delete", "compact", "compact,delete", "delete,compact"}, value)
			expected = "delete, compact, both or neither"
		}
	default:
		value, valid, expected = text, slices.Contains(s.words, text), "one of "+strings.Join(s.words, ", ")
		if s.valid != nil {
			valid = s.valid(text)
		}
	}
	if s.name == gzipLevel && value == "0" {
		valid, expected = false, "-1, or from 1 to 9"
	}
	if s.fixed {
		valid, expected = value == s.fallback, cmp.Or(s.fallback, "empty")
	}
	if valid {
		return value, nil
	}
	if s.fixed || s.limited {
		expected += ". " + s.doc
	}
	return "", refuse(kerr.InvalidConfig, "%s is %.100q and must be %s", s.name, text, expected)
}

func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return slices.Compact(items)
}
