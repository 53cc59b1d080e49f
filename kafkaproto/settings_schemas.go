package kafkaproto

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/metadata"
)

// One policy has two names. It is described by the one that set it, since tools
// that keep a topic as it was declared look for that.
const (
	schemaValidation    = "sluice.schema.validation"
	confluentValidation = "confluent.value.schema.validation"
)

func validationView(name string) *view {
	v := viewOf(func(p *metadata.Policies) **bool { return &p.SchemaValidation },
		func(p *catalog.Policy) bool { return name == schemaValidation && p.Schemas.Validate }, strconv.FormatBool, strconv.ParseBool)
	named := func(p *metadata.Policies) bool {
		_, confluent := p.Kafka[confluentValidation]
		return confluent == (name == confluentValidation)
	}
	return &view{
		inherited: v.inherited,
		get: func(p *metadata.Policies) (string, bool) {
			value, set := v.get(p)
			return value, set && named(p)
		},
		set: func(p *metadata.Policies, value string) {
			v.set(p, value)
			if delete(p.Kafka, confluentValidation); name == confluentValidation {
				keepByName(p, name, "")
			}
		},
		unset: func(p *metadata.Policies) {
			if named(p) {
				v.unset(p)
			}
		},
	}
}

func prefixView() *view {
	return viewOf(func(p *metadata.Policies) **bool { return &p.SchemaPrefix },
		func(p *catalog.Policy) bool { return p.Schemas.Prefix }, strconv.FormatBool, strconv.ParseBool)
}

// describedConfigs leaves out those that Kafka lacks, unless they are set or on: a
// tool that copies a topic to Kafka would be refused them.
func (d *defaults) describedConfigs(overrides *metadata.Policies) []config {
	return slices.DeleteFunc(d.topicConfigs(overrides), func(c config) bool {
		overridden := c.name == schemaValidation && overrides.SchemaValidation != nil
		return c.internal && c.source != kmsg.ConfigSourceDynamicTopicConfig && (c.value == "false" || overridden)
	})
}
