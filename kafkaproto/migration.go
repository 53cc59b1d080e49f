package kafkaproto

import (
	"context"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/offsets"
	"sluice/gateway/quota"
	"sluice/geo/migrate"
	"sluice/kafkaproto/group"
	"sluice/metadata"
)

// migration is what a migration from Kafka needs of a server.
type migration struct{ *Server }

// Migration returns the server's side of migrations.
func (s *Server) Migration() migrate.Frontend { return migration{s} }

func (m migration) Configure(_ metadata.Namespace, p *metadata.Policies, configs map[string]*string) map[string]error {
	passed := map[string]error{}
	for name, value := range configs {
		s, err := findSetting(name)
		switch {
		case err != nil:
		case value == nil:
			s.unset(p)
		default:
			err = s.set(p, *value)
		}
		if err != nil {
			passed[name] = err
		}
	}
	return passed
}

func (m migration) Configs(ns metadata.Namespace, p metadata.Policies) map[string]string {
	values := map[string]string{}
	for _, c := range defaultsOf(m.gateway.Catalog(), ns).topicConfigs(&p) {
		values[c.name] = c.value
	}
	return values
}

func (m migration) Groups(ctx context.Context, ns metadata.Namespace) (map[string]bool, error) {
	list, err := m.groups.List(ctx, ns)
	live := make(map[string]bool, len(list))
	for _, g := range list {
		if g.Type != group.Share {
			live[g.Name] = g.State != group.Empty
		}
	}
	return live, err
}

func (m migration) Revise(ctx context.Context, g offsets.Group, decide func(bool, []offsets.TopicCommits) []offsets.Commit) error {
	return m.groups.Revise(ctx, g, decide)
}

func (migration) Rule(acl kmsg.CreateACLsRequestCreation) (auth.Rule, error) { return ruleOf(acl) }

func (migration) Quota(entry kmsg.DescribeClientQuotasResponseEntry) (q quota.ClientQuota, left []error) {
	var parts []kmsg.AlterClientQuotasRequestEntryEntity
	for _, part := range entry.Entity {
		parts = append(parts, kmsg.AlterClientQuotasRequestEntryEntity{Type: part.Type, Name: part.Name})
	}
	var err error
	if q.Entity, err = entityOf(parts); err == nil {
		err = q.Check()
	}
	if err != nil {
		return quota.ClientQuota{}, []error{err}
	}
	for _, v := range entry.Values {
		// Kafka has let some tools store a fraction.
		if err := applyQuotaOps(&q, []kmsg.AlterClientQuotasRequestEntryOp{{Key: v.Key, Value: math.Ceil(v.Value)}}); err != nil {
			left = append(left, err)
		}
	}
	return q, left
}
