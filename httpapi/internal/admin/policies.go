package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"net/url"
	"slices"
	"time"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/metadata"
)

// policy is one of Pulsar's views of the settings that a namespace or a topic has.
type policy struct {
	// The last segment of its routes at each level, and its name among a namespace's
	// whole policies. Empty where it has none.
	namespace, topic, field string
	// suffix is added to the route that reads it.
	suffix string
	// A namespace has some set by PUT, and one removed by a route of its own as well.
	put    bool
	remove string
	// ours is a policy that Pulsar lacks.
	ours bool
	// shared is a policy that bears on other tenants, and so is a superuser's to change.
	shared bool
	// allotted is a namespace's share of its tenant, and so is for the tenant's admins to change.
	allotted bool
	// byCluster is one that stands under the cluster's name among the whole policies.
	byCluster bool
	// none is what a namespace's route gives, if not "no content", for one that is not set.
	none any
	// unset is, if not null, what stands among the whole policies for one that is not set.
	unset string

	// show returns nil for a policy that is not to be shown.
	show func(view) any
	// set takes what show gives. An absent value unsets the policy.
	set func(*metadata.Policies, []byte) error
	// value makes set's value of a request that sets or, with no body, removes. Nil takes the body.
	value func(query url.Values, body []byte, remove bool) ([]byte, error)
}

// view is the policies at one level.
type view struct {
	own     metadata.Policies
	inForce catalog.Policy
	applied bool // show what is inherited too
}

func (v view) when(set bool, value any) any {
	if set || v.applied {
		return value
	}
	return nil
}

func policies() []policy {
	type stored = metadata.Policies
	return append([]policy{{
		namespace: "messageTTL", topic: "messageTTL", field: "message_ttl_in_seconds",
		show:  func(v view) any { return v.when(v.own.MessageTTLMs != nil, roundUp(v.inForce.MessageTTL, time.Second)) },
		set:   func(p *stored, data []byte) error { return setNumber(&p.MessageTTLMs, data, 1000) },
		value: parameterOrBody("messageTTL"),
	}, {
		namespace: "retention", topic: "retention", field: "retention_policies",
		show: showRetention, set: setRetention,
	}, {
		namespace: "backlogQuota", topic: "backlogQuota", field: "backlog_quota_map", suffix: "Map",
		show: showQuotas, set: setQuotas, value: oneQuota,
	}, {
		namespace: "autoTopicCreation", field: "autoTopicCreationOverride",
		show: showAutoCreate, set: setAutoCreate,
	}, {
		namespace: "autoSubscriptionCreation", topic: "autoSubscriptionCreation", field: "autoSubscriptionCreationOverride",
		show: func(v view) any {
			return v.when(v.own.AutoCreateSubscriptions != nil, map[string]bool{"allowAutoSubscriptionCreation": v.inForce.AutoCreateSubscriptions})
		},
		set: func(p *stored, data []byte) error {
			if p.AutoCreateSubscriptions = nil; absent(data) {
				return nil
			}
			p.AutoCreateSubscriptions = new(false)
			return fields{"allowAutoSubscriptionCreation": p.AutoCreateSubscriptions}.decode(data)
		},
	}, {
		namespace: "deduplication", topic: "deduplicationEnabled", field: "deduplicationEnabled",
		show: func(v view) any { return v.when(v.own.Deduplicate != nil, v.inForce.Deduplicate) },
		set: func(p *stored, data []byte) error {
			p.Deduplicate = nil
			return decode(data, &p.Deduplicate)
		},
	}, {
		namespace: "maxUnackedMessagesPerConsumer", topic: "maxUnackedMessagesOnConsumer", field: "max_unacked_messages_per_consumer",
		show: func(v view) any { return v.when(v.own.MaxUnackedPerConsumer != nil, v.inForce.MaxUnackedPerConsumer) },
		set:  func(p *stored, data []byte) error { return setNumber(&p.MaxUnackedPerConsumer, data, 1) },
	}, {
		namespace: "maxUnackedMessagesPerSubscription", topic: "maxUnackedMessagesOnSubscription", field: "max_unacked_messages_per_subscription",
		show: func(v view) any {
			return v.when(v.own.MaxUnackedPerSubscription != nil, v.inForce.MaxUnackedPerSubscription)
		},
		set: func(p *stored, data []byte) error { return setNumber(&p.MaxUnackedPerSubscription, data, 1) },
	}, {
		namespace: "maxMessageSize", topic: "maxMessageSize",
		show: func(v view) any { return v.when(v.own.MaxMessageBytes != nil, v.inForce.MaxMessageBytes) },
		set:  func(p *stored, data []byte) error { return setNumber(&p.MaxMessageBytes, data, 1) },
	}}, slices.Concat(tierPolicies(), placementPolicies(), clientPolicies(), ratePolicies(), schemaPolicies(), recordPolicies())...)
}

// setNumber stores one of Java's ints, in units that are scale times finer.
func setNumber(field **int64, data []byte, scale int64) error {
	if *field = nil; absent(data) {
		return nil
	}
	var n integer
	if err := decode(data, &n); err != nil {
		return err
	}
	*field = new(int64(n) * scale)
	return within("the value", n, 0, math.MaxInt32)
}

// roundUp converts to coarser units, in which only zero is zero and no limit is -1.
func roundUp[T ~int64](n, unit T) int64 {
	if n < 0 {
		return -1
	}
	return int64(n/unit + min(n%unit, 1))
}

// level is where policies are kept.
type level struct {
	view func(*request, context.Context) (view, error)
	edit func(*request, context.Context, func(*metadata.Policies) error) error
}

func policyRoutes() (all []route) {
	for _, p := range policies() {
		namespace, topic := namespacePath+"/", topicPath+"/"
		if p.ours {
			namespace, topic = ours(namespace), ours(topic)
		}
		get, set, remove := p.handlers(level{(*request).namespaceView, (*request).editNamespacePolicies})
		path, method := namespace+p.namespace, "POST"
		if p.put {
			method = "PUT"
		}
		read, change := p.rights(onNamespace)
		all = append(all, fresh("GET", path+p.suffix, read, get), fresh(method, path, change, set), fresh("DELETE", path, change, remove))
		if p.remove != "" {
			all = append(all, fresh("DELETE", namespace+p.remove, change, remove))
		}
		if path = topic + p.topic; p.topic != "" {
			p.none = nil
			get, set, remove = p.handlers(level{(*request).topicView, (*request).editTopicPolicies})
			read, change = p.rights(onTopic)
			all = append(all, fresh("GET", path+p.suffix, read, get), fresh("POST", path, change, set), fresh("DELETE", path, change, remove))
		}
	}
	return all
}

func (p policy) rights(on func(auth.Operation) right) (read, change right) {
	if p.shared {
		return on(auth.DescribeConfigs), superuser
	}
	if p.allotted {
		return on(auth.DescribeConfigs), tenantAdmin
	}
	return on(auth.DescribeConfigs), on(auth.AlterConfigs)
}

func (p policy) handlers(at level) (get, set, remove handler) {
	get = func(r *request, ctx context.Context) (any, error) {
		v, err := at.view(r, ctx)
		v.applied = r.flag("applied")
		v.inForce.Persistence.Quorum = cmp.Or(v.inForce.Persistence.Quorum, r.gateway.Quorum())
		if value := p.show(v); value != nil {
			return value, err
		}
		return p.none, err
	}
	write := func(remove bool) handler {
		return func(r *request, ctx context.Context) (_ any, err error) {
			value := r.body
			if remove {
				value = nil
			}
			if p.value != nil {
				if value, err = p.value(r.query, value, remove); err != nil {
					return nil, err
				}
			}
			return nil, at.edit(r, ctx, func(stored *metadata.Policies) error {
				old := *stored
				if err := p.set(stored, value); err != nil {
					return err
				}
				return r.checkChange(ctx, old, *stored)
			})
		}
	}
	return get, write(false), write(true)
}

// checkChange refuses new policies that the caller may not have, or that the cluster cannot keep to.
func (r *request) checkChange(ctx context.Context, old, next metadata.Policies) error {
	inherited := r.catalog.Defaults()
	if _, ok := r.path["topic"]; ok {
		inherited = r.catalog.Inherited(r.namespaceName())
	}
	return cmp.Or(r.checkQuorum(ctx, old, next), r.checkResourceGroup(ctx, old, next),
		r.checkBookies(old, next, inherited), r.checkTiers(old, next), r.checkLabel(old, next))
}

func (r *request) namespaceView(context.Context) (view, error) {
	ns, err := r.namespace()
	return view{own: ns.Policies, inForce: r.catalog.Inherited(ns.Name)}, err
}

func (r *request) topicView(ctx context.Context) (view, error) {
	s, err := r.scope(ctx)
	if err != nil {
		return view{}, err
	}
	return view{own: s.Overrides, inForce: s.Policy}, nil
}

func (r *request) editNamespacePolicies(ctx context.Context, edit func(*metadata.Policies) error) error {
	return r.catalog.UpdateNamespace(ctx, r.namespaceName(), func(ns *metadata.NamespaceRecord) error { return edit(&ns.Policies) })
}

func (r *request) editTopicPolicies(ctx context.Context, edit func(*metadata.Policies) error) error {
	return r.editTopic(ctx, func(t *catalog.Topic) error { return edit(&t.Overrides) })
}

// oneQuota makes a map of the one quota that a request is about.
func oneQuota(query url.Values, body []byte, remove bool) ([]byte, error) {
	var quota json.RawMessage
	if err := decode(body, &quota); err != nil {
		return nil, err
	}
	if quota == nil && !remove {
		return nil, invalid("the body must be a backlog quota")
	}
	kind := cmp.Or(query.Get("backlogQuotaType"), sizeQuota)
	if kind != sizeQuota && kind != ageQuota {
		return nil, invalid("backlogQuotaType is %q and must be %s or %s", kind, sizeQuota, ageQuota)
	}
	return json.Marshal(map[string]json.RawMessage{kind: quota})
}
