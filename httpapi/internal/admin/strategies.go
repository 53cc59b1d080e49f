package admin

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"

	"sluice/gateway/auth"
	"sluice/gateway/schema"
	"sluice/metadata"
	"sluice/pulsarproto/schemas"
)

// schemaPolicies are those of Pulsar's on schemas that the catalog keeps.
func schemaPolicies() []policy {
	type stored = metadata.Policies
	return []policy{{
		namespace: "schemaValidationEnforced", topic: "schemaValidationEnforced", field: "schema_validation_enforced", unset: "false",
		// Java's client cannot read "no content" here.
		show: func(v view) any { return (v.applied || v.own.SchemaRequired != nil) && v.inForce.Schemas.Required },
		set: func(p *stored, data []byte) error {
			p.SchemaRequired = nil
			return decode(data, &p.SchemaRequired)
		},
	}, {
		namespace: "isAllowAutoUpdateSchema", field: "is_allow_auto_update_schema", none: true,
		show: func(v view) any { return v.when(v.own.SchemaAutoUpdate != nil, !v.inForce.Schemas.Fixed) },
		set: func(p *stored, data []byte) error {
			p.SchemaAutoUpdate = nil
			return decode(data, &p.SchemaAutoUpdate)
		},
	}}
}

// strategies is one of Pulsar's two sets of names for the levels of the schema store.
type strategies struct {
	route, field string
	names        map[schema.Level]string
	unset        string
}

func currentStrategies() strategies {
	s := strategies{"schemaCompatibilityStrategy", "schema_compatibility_strategy", map[schema.Level]string{}, "UNDEFINED"}
	for _, level := range schema.Levels() {
		s.names[level] = schemas.StrategyOf(level)
	}
	return s
}

func olderStrategies() strategies {
	return strategies{"schemaAutoUpdateCompatibilityStrategy", "schema_auto_update_compatibility_strategy", map[schema.Level]string{
		schema.None: "AlwaysCompatible", schema.Frozen: "AutoUpdateDisabled",
		schema.Backward: "Backward", schema.BackwardTransitive: "BackwardTransitive",
		schema.Forward: "Forward", schema.ForwardTransitive: "ForwardTransitive",
		schema.Full: "Full", schema.FullTransitive: "FullTransitive",
	}, "Full"}
}

func (s strategies) name(level schema.Level) string { return cmp.Or(s.names[level], s.unset) }

// parse gives no level for an absent value.
func (s strategies) parse(data []byte) (schema.Level, error) {
	var given string
	if err := decode(data, &given); err != nil {
		return "", err
	}
	for level, name := range s.names {
		if name == given {
			return level, nil
		}
	}
	if given != "" && given != s.unset {
		return "", invalid("the strategy is %.64q and must be one of %v", given, slices.Sorted(maps.Values(s.names)))
	}
	return "", nil
}

// initial is for a field of a namespace's whole policies, in which clients send their default as if it were set.
func (s strategies) initial(into *schema.Level) func([]byte) error {
	return func(data []byte) (err error) {
		if *into, err = s.parse(data); s.name(*into) == s.unset {
			*into = ""
		}
		return err
	}
}

func strategyRoutes() (all []route) {
	add := func(s strategies, path string, on func(auth.Operation) right) {
		all = append(all,
			fresh("GET", path+"/"+s.route, on(auth.DescribeConfigs), s.get),
			fresh("PUT", path+"/"+s.route, on(auth.AlterConfigs), s.set),
			fresh("DELETE", path+"/"+s.route, on(auth.AlterConfigs), func(r *request, ctx context.Context) (any, error) {
				return nil, r.setLevel(ctx, "")
			}))
	}
	add(currentStrategies(), namespacePath, onNamespace)
	add(olderStrategies(), namespacePath, onNamespace)
	add(currentStrategies(), topicPath, onTopic)
	return all
}

// configured is what the path's strategy is set on: a topic's subject, or a namespace.
func (r *request) configured(ctx context.Context) (schema.Name, error) {
	if _, ok := r.path["topic"]; ok {
		s, err := r.topic(ctx)
		if err != nil {
			return schema.Name{}, err
		}
		return schema.OfTopic(s.Name), nil
	}
	// Clients compare these with Pulsar's own words.
	if _, err := r.tenant(); err != nil {
		return schema.Name{}, refuse(http.StatusNotFound, "Tenant does not exist")
	}
	if _, err := r.namespace(); err != nil {
		return schema.Name{}, refuse(http.StatusNotFound, "Namespace does not exist")
	}
	return schema.Name{Namespace: r.namespaceName()}, nil
}

func (s strategies) get(r *request, ctx context.Context) (any, error) {
	name, err := r.configured(ctx)
	if err == nil {
		err = r.syncSchemas(ctx)
	}
	store := r.gateway.Schemas()
	switch own := store.Subject(name).Config.Level; {
	case r.flag("applied"):
		return s.name(cmp.Or(store.Applied(name).Level, schemas.DefaultLevel)), err
	case name.Subject == "":
		return s.name(store.NamespaceConfig(name.Namespace).Level), err
	case own != "":
		return s.name(own), err
	}
	return nil, err
}

func (s strategies) set(r *request, ctx context.Context) (any, error) {
	level, err := s.parse(r.body)
	if err != nil {
		return nil, err
	}
	return nil, r.setLevel(ctx, level)
}

func (r *request) setLevel(ctx context.Context, level schema.Level) error {
	name, err := r.configured(ctx)
	if err != nil {
		return err
	}
	return r.gateway.Schemas().Configure(ctx, name, func(c *schema.Config) error {
		c.Level = level
		return nil
	})
}

// showStrategies adds them to a namespace's whole policies.
func (r *request) showStrategies(ctx context.Context, whole map[string]any) error {
	err := r.syncSchemas(ctx)
	for _, s := range []strategies{currentStrategies(), olderStrategies()} {
		whole[s.field] = s.name(r.gateway.Schemas().NamespaceConfig(r.namespaceName()).Level)
	}
	return err
}
