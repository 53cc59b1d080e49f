package cli

func recordPolicies() []policy {
	return []policy{{
		name: "schema-validation", about: "whether records that do not match the schema are refused",
		routes: [2]string{"schemaValidation", "schemaValidation"}, ours: true, bind: bindSwitch(func(on bool) any { return on }),
	}, {
		name: "schema-prefix", about: "whether Confluent's prefix is added and stripped across protocols",
		routes: [2]string{"schemaPrefix", "schemaPrefix"}, ours: true, bind: bindSwitch(func(on bool) any { return on }),
	}}
}
