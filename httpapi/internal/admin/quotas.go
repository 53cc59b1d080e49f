package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/quota"
	"sluice/metadata"
)

// quotaRoutes have each quota set from the level above it, so that those it binds cannot lift it.
func quotaRoutes() []route {
	type r = request
	tenant, namespace, topic := ours(tenantPath)+"/quota", ours(namespacePath)+"/quota", ours(topicPath)+"/quota"
	clients := ours(namespacePath) + "/clientQuotas"
	return []route{
		fresh("GET", tenant, tenantAdmin, (*r).getTenantQuota),
		fresh("POST", tenant, superuser, (*r).setTenantQuota),
		fresh("DELETE", tenant, superuser, withoutBody((*r).setTenantQuota)),
		fresh("GET", namespace, onNamespace(auth.DescribeConfigs), (*r).getNamespaceQuota),
		fresh("POST", namespace, tenantAdmin, (*r).setNamespaceQuota),
		fresh("DELETE", namespace, tenantAdmin, withoutBody((*r).setNamespaceQuota)),
		fresh("GET", topic, onTopic(auth.DescribeConfigs), (*r).getTopicQuota),
		fresh("POST", topic, onNamespace(auth.AlterConfigs), (*r).setTopicQuota),
		fresh("DELETE", topic, onNamespace(auth.AlterConfigs), withoutBody((*r).setTopicQuota)),
		fresh("GET", clients, onNamespace(auth.DescribeConfigs), (*r).listClientQuotas),
		fresh("POST", clients, onNamespace(auth.AlterConfigs), (*r).setClientQuota),
		fresh("DELETE", clients, onNamespace(auth.AlterConfigs), withoutBody((*r).setClientQuota)),
	}
}

func withoutBody(serve handler) handler {
	return func(r *request, ctx context.Context) (any, error) {
		r.body = nil
		return serve(r, ctx)
	}
}

// quotaUse is a quota, and how much of it is used as far as that is counted.
type quotaUse struct {
	Quota metadata.Quota   `json:"quota"`
	Usage map[string]int64 `json:"usage"`
}

func (r *request) quotaUse(q metadata.Quota, ns metadata.Namespace, t *catalog.Topic) quotaUse {
	u, use := r.gateway.Quotas().Usage(ns, t), quotaUse{q, map[string]int64{}}
	for name, n := range map[string]*int64{
		"storageBytes": u.StorageBytes, "namespaces": u.Namespaces, "topics": u.Topics, "partitions": u.Partitions,
		"connections": u.Connections, "producers": u.Producers, "consumers": u.Consumers,
	} {
		if n != nil {
			use.Usage[name] = *n
		}
	}
	return use
}

func quotaIn(p metadata.Policies) metadata.Quota { return *cmp.Or(p.Quota, &metadata.Quota{}) }

func putQuota(p *metadata.Policies, q metadata.Quota) {
	if p.Quota = &q; q == (metadata.Quota{}) {
		p.Quota = nil
	}
}

func rateFields(in, out *metadata.Rate) fields {
	of := func(r *metadata.Rate) func([]byte) error {
		return fields{"bytes": &r.Bytes, "messages": &r.Messages, "seconds": &r.Seconds}.decode
	}
	return fields{"in": of(in), "out": of(out)}
}

func parseQuota(body []byte) (q metadata.Quota, err error) {
	f := fields{
		"storageBytes": &q.StorageBytes, "namespaces": &q.Namespaces, "topics": &q.Topics, "partitions": &q.Partitions,
		"connections": &q.Connections, "producers": &q.Producers, "consumers": &q.Consumers,
	}
	maps.Copy(f, rateFields(&q.In, &q.Out))
	err = f.decode(body)
	return q, err
}

// limitsOf is a quota for the audit log: the limits that it sets, as the API writes them.
func limitsOf(q metadata.Quota) json.RawMessage {
	text, _ := json.Marshal(q) // numbers only
	return text
}

// setQuota reads the body, and stores it with write.
func (r *request) setQuota(write func(metadata.Quota) error) (any, error) {
	q, err := parseQuota(r.body)
	if err != nil {
		return nil, err
	}
	r.audited = []any{"quota", limitsOf(q)}
	return nil, write(q)
}

func (r *request) getTenantQuota(context.Context) (any, error) {
	t, err := r.tenant()
	return r.quotaUse(t.Quota, metadata.Namespace{Tenant: t.Name}, nil), err
}

func (r *request) setTenantQuota(ctx context.Context) (any, error) {
	return r.setQuota(func(q metadata.Quota) error { return r.catalog.SetTenantQuota(ctx, r.path["tenant"], q) })
}

func (r *request) getNamespaceQuota(context.Context) (any, error) {
	ns, err := r.namespace()
	return r.quotaUse(quotaIn(ns.Policies), ns.Name, nil), err
}

func (r *request) setNamespaceQuota(ctx context.Context) (any, error) {
	return r.setQuota(func(q metadata.Quota) error {
		return r.editNamespacePolicies(ctx, func(p *metadata.Policies) error { putQuota(p, q); return nil })
	})
}

func (r *request) getTopicQuota(ctx context.Context) (any, error) {
	s, err := r.topic(ctx)
	if err != nil {
		return nil, err
	}
	return r.quotaUse(s.Quota(), s.Name.Namespace, s.Topic), nil
}

func (r *request) setTopicQuota(ctx context.Context) (any, error) {
	return r.setQuota(func(q metadata.Quota) error {
		return r.editTopicPolicies(ctx, func(p *metadata.Policies) error { putQuota(p, q); return nil })
	})
}

func (r *request) listClientQuotas(ctx context.Context) (any, error) {
	ns, err := r.namespace()
	if err = cmp.Or(err, r.gateway.Quotas().Sync(ctx)); err != nil {
		return nil, err
	}
	return list(r.gateway.Quotas().ClientQuotas(ns.Name)), nil
}

// setClientQuota replaces the rates of the entity in the query.
func (r *request) setClientQuota(ctx context.Context) (any, error) {
	entity := quota.Entity{
		User: quota.Match{Name: r.query.Get("user"), Default: r.flag("eachUser")},
		ID:   quota.Match{Name: r.query.Get("clientId"), Default: r.flag("eachClientId")},
	}
	var in, out metadata.Rate
	if err := rateFields(&in, &out).decode(r.body); err != nil {
		return nil, err
	}
	if u, err := r.auth.User(r.principal, entity.User.Name); err == nil && u.Home != r.namespaceName() && !absent(r.body) {
		return nil, invalid("the home of user %s is %s, so a quota here would not bind it", entity.User.Name, u.Home)
	}
	r.audited = []any{"entity", fmt.Sprintf("%+.512v", entity), "quota", limitsOf(metadata.Quota{In: in, Out: out})}
	return nil, r.gateway.Quotas().EditClientQuota(ctx, r.namespaceName(), entity, func(c *quota.ClientQuota) error {
		c.In, c.Out = in, out
		return nil
	})
}
