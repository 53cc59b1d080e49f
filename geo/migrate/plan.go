package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"sluice/gateway/auth"
	"sluice/gateway/client"
	"sluice/gateway/quota"
	"sluice/gateway/schema"
	"sluice/geo/migrate/source"
	"sluice/metadata"
)

// planTimeout leaves time to answer within 20 s.
const planTimeout = 18 * time.Second

// Plan is what a migration would copy, and what it would not.
type Plan struct {
	ClusterID string `json:"clusterId"`
	Brokers   int    `json:"brokers"`
	// Bytes is the sum of the topics'.
	Bytes    int64               `json:"bytes"`
	Topics   []PlannedTopic      `json:"topics"`
	Groups   []PlannedGroup      `json:"groups"`
	ACLs     []auth.Rule         `json:"acls"`
	Quotas   []quota.ClientQuota `json:"quotas"`
	Users    []string            `json:"users"`
	Subjects []PlannedSubject    `json:"subjects"`
	// Problems has the serious ones first.
	Problems []Problem `json:"problems"`
}

// PlannedTopic is a topic of the source.
type PlannedTopic struct {
	Topic      string `json:"topic"`
	Partitions int    `json:"partitions"`
	// Bytes counts one replica, and is nil if it is not known. Estimated says that it rests on a sample.
	Bytes     *int64            `json:"bytes"`
	Estimated bool              `json:"estimated,omitempty"`
	Configs   map[string]string `json:"configs"`
}

// PlannedGroup is a group that has commits in some of the topics.
type PlannedGroup struct {
	Group      string `json:"group"`
	Live       bool   `json:"live"`
	Partitions int    `json:"partitions"`
}

// PlannedSubject is a subject of the source's registry.
type PlannedSubject struct {
	Subject  string `json:"subject"`
	Versions int    `json:"versions"`
	Deleted  int    `json:"deleted"`
}

// planner is one call of Plan. Its parts run together, and each fills in its own fields of the plan.
type planner struct {
	*Service
	Request
	ns     metadata.Namespace
	from   *source.Cluster
	layout *source.Layout
	in     scope
	plan   Plan
}

// Plan changes nothing on either side. It fails only if the source cannot be reached:
// whatever else it cannot find out is one of the plan's problems. Users need only their names.
func (s *Service) Plan(ctx context.Context, ns metadata.Namespace, r Request) (Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	chosen, err := newSelector(r.Topics)
	if err != nil {
		return Plan{}, err
	}
	s.reconciling.Lock()
	running := s.frontend != nil
	s.reconciling.Unlock()
	if !running {
		return Plan{}, fmt.Errorf("%w: this node is starting", client.ErrUnavailable)
	}
	g := s.cfg.Gateway
	err = errors.Join(s.catalog().Sync(ctx), s.migrations.Sync(ctx), s.passages.Sync(ctx), s.copies.Sync(ctx), g.Auth().Sync(ctx), g.Quotas().Sync(ctx), g.Schemas().Sync(ctx))
	if err != nil {
		return Plan{}, err
	}
	if _, found := s.catalog().Namespace(ns); !found {
		return Plan{}, fmt.Errorf("%w: %s", metadata.ErrNoNamespace, ns)
	}
	p := planner{Service: s, Request: r, ns: ns, in: scope{chosen: chosen, here: s.topicsHere(ns)}}
	if p.from, p.layout, err = s.probe(ctx, r.Source); err != nil {
		return Plan{}, err
	}
	defer p.from.Close()
	for _, name := range slices.Sorted(maps.Keys(p.layout.Topics)) {
		if chosen.matches(name) {
			p.in.moving = append(p.in.moving, name)
		}
	}
	return p.run(ctx), nil
}

func (p *planner) run(ctx context.Context) Plan {
	p.plan = Plan{
		ClusterID: p.layout.ClusterID, Brokers: p.layout.Brokers, Topics: []PlannedTopic{}, Groups: []PlannedGroup{},
		ACLs: []auth.Rule{}, Quotas: []quota.ClientQuota{}, Users: []string{}, Subjects: []PlannedSubject{},
	}
	parts := []func(context.Context) problems{
		p.cluster, p.topics, p.groups, p.transactions, p.rights, p.brokers, p.tokens, p.acls, p.quotas, p.users, p.schemas,
	}
	found := make([]problems, len(parts))
	var wg sync.WaitGroup
	for i, part := range parts {
		wg.Go(func() { found[i] = part(ctx) })
	}
	wg.Wait()
	p.plan.Problems = append([]Problem{}, slices.Concat(found...).sorted()...)
	return p.plan
}

// unread is the problem of a question that got no answer. right is what the login needs for it.
func unread(about string, err error, right string) (found problems) {
	switch {
	case err == nil:
	case source.Lacks(err):
		found.add(false, about, "the source cannot list them: "+err.Error(), "if it has any, see to them by hand")
	case source.Denied(err):
		found.add(true, about, err.Error(), "give the source's login "+right)
	default:
		found.add(true, about, err.Error(), "the plan is incomplete; make it again")
	}
	return found
}

// existing is the namespace's migration, if it has one.
func (p *planner) existing() migration {
	item, _ := p.migrations.Get(keyOf(p.ns, ""))
	return item.Value
}

func (p *planner) cluster(context.Context) (found problems) {
	switch m := p.existing(); {
	case p.layout.ClusterID == p.cfg.Gateway.Cluster().ID.String():
		found.add(true, "the source", "it is this cluster", "give the address of a Kafka broker")
	case m.StartedMs != 0 && m.ClusterID != p.layout.ClusterID:
		found.add(true, "namespace "+p.ns.String(), "it follows Kafka cluster "+m.ClusterID, "finish that migration, or use another namespace")
	}
	if len(p.in.moving) == 0 {
		found.add(true, "topics", "none matches", "a pattern must match the whole name, and the source's login must be allowed to describe the topic")
	}
	return found
}

func (p *planner) acls(ctx context.Context) (found problems) {
	acls, err := p.from.ACLs(ctx)
	switch {
	case source.Lacks(err) && p.cfg.Gateway.Auth().Enforced():
		found.add(true, "ACLs", "the source has no authorizer, and this cluster refuses what no rule allows", "give its clients their rights with `sluice acls`")
		return found
	case source.Lacks(err):
		found.add(false, "ACLs", "the source has no authorizer", "there are none to copy")
		return found
	case err != nil:
		return unread("ACLs", err, "Describe on the cluster")
	}
	rules, found := p.rulesOf(acls, p.in)
	if p.plan.ACLs = append(p.plan.ACLs, rules...); len(rules) > maxCopiedRules {
		found.add(true, "ACLs", fmt.Sprintf("there are %d, and a namespace may have %d", len(rules), maxCopiedRules), "replace some with prefixes, or split the topics between namespaces")
	}
	slices.SortFunc(p.plan.ACLs, func(a, b auth.Rule) int {
		return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Operation, b.Operation))
	})
	return found
}

func (p *planner) quotas(ctx context.Context) problems {
	entries, err := p.from.Quotas(ctx)
	if err != nil {
		return unread("quotas", err, "DescribeConfigs on the cluster")
	}
	quotas, found := p.quotasOf(entries)
	here, before := byEntity(p.cfg.Gateway.Quotas().ClientQuotas(p.ns)), map[quota.Entity][2][]int64{}
	for _, item := range p.copies.List(keyOf(p.ns, quotaKeys)) {
		before[item.Value.Entity] = item.Value.Rates
	}
	for _, q := range quotas {
		next, _ := merged(ratesOf(q), here[q.Entity], before[q.Entity])
		found.keptApart(q.Entity, ratesOf(q), next)
	}
	if p.plan.Quotas = append(p.plan.Quotas, quotas...); len(quotas) > maxCopiedQuotas {
		found.add(true, "quotas", fmt.Sprintf("there are %d, and a namespace may have %d", len(quotas), maxCopiedQuotas), "replace some with a default")
	}
	slices.SortFunc(p.plan.Quotas, func(a, b quota.ClientQuota) int { return cmp.Compare(entityName(a.Entity), entityName(b.Entity)) })
	return found
}

func (p *planner) users(ctx context.Context) problems {
	names, err := p.from.Users(ctx)
	p.plan.Users = append(p.plan.Users, names...)
	filed := map[string]bool{}
	for _, u := range p.Users {
		filed[u.Name], names = true, append(names, u.Name)
	}
	o := p.standing(p.ns, slices.Compact(slices.Sorted(slices.Values(names))), filed, loginOf(p.Request))
	return slices.Concat(unread("users", err, "Describe on the cluster"), o.left, o.apart)
}

// schemas copies them into a store in memory.
func (p *planner) schemas(ctx context.Context) (found problems) {
	m := p.existing()
	settings := cmp.Or(p.Registry, m.Registry)
	if settings == nil {
		if _, has := p.layout.Topics["_schemas"]; has {
			found.add(true, "schemas", "the source has the topic _schemas, and no registry was given", "give its URL with --registry")
		}
		return found
	}
	from, err := settings.Open()
	if err != nil {
		return unread("schemas", err, "")
	}
	defer from.Close()
	own := p.cfg.Gateway.Schemas()
	s := &sweep{from: from, to: own.Scratch(p.ns), ns: p.ns, run: cmp.Or(m.StartedMs, -1), thorough: true}
	if err = s.to.SetSource(ctx, p.ns, func() (schema.Source, error) { return schema.Source{Run: s.run}, nil }); err == nil {
		err = s.all(ctx)
	}
	var last schema.ID
	for _, subject := range own.Subjects(p.ns, true) {
		for _, v := range own.Subject(s.name(subject)).Versions {
			last = max(last, v.ID)
		}
	}
	switch {
	case ctx.Err() != nil && len(s.subjects) > 0:
		found.add(false, "schemas", fmt.Sprintf("there was time to read %d subjects", len(s.subjects)), "`verify` reads them all")
	case err != nil:
		found.add(true, "schemas", err.Error(), "check the registry's URL and login")
	case last > s.highest && m.Registry == nil:
		found.add(true, "schemas", fmt.Sprintf("ids up to %d are in use here, and the source is at %d, so it may yet issue one of ours", last, s.highest),
			"delete ours permanently, or migrate into another namespace")
	}
	p.plan.Subjects = append(p.plan.Subjects, s.subjects...)
	slices.SortFunc(p.plan.Subjects, func(a, b PlannedSubject) int { return cmp.Compare(a.Subject, b.Subject) })
	found.join(append(s.found.apart, s.found.left...))
	return found
}
