package admin

import "sluice/metadata"

// recordPolicies are those that apply a topic's schema to its records.
func recordPolicies() []policy {
	return []policy{{
		namespace: "schemaValidation", topic: "schemaValidation", ours: true,
		show: func(v view) any { return v.when(v.own.SchemaValidation != nil, v.inForce.Schemas.Validate) },
		set: func(p *metadata.Policies, data []byte) error {
			p.SchemaValidation = nil
			return decode(data, &p.SchemaValidation)
		},
	}, {
		namespace: "schemaPrefix", topic: "schemaPrefix", ours: true,
		show: func(v view) any { return v.when(v.own.SchemaPrefix != nil, v.inForce.Schemas.Prefix) },
		set: func(p *metadata.Policies, data []byte) error {
			p.SchemaPrefix = nil
			return decode(data, &p.SchemaPrefix)
		},
	}}
}
