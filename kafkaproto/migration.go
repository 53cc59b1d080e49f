package kafkaproto

import (
	"context"

	"sluice/gateway/offsets"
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
