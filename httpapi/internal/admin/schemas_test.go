package admin

import (
	"encoding/json"
	"strings"
	"testing"

	"sluice/gateway/catalog"
	"sluice/gateway/schema"
	"sluice/metadata"
)

const ordersSchema = "schemas/public/default/orders"

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func recordOf(fields string) string {
	return quoted(`{"type":"record","name":"Order","fields":[` + fields + `]}`)
}

func avroUpload(fields string) string {
	return `{"type":"AVRO","schema":` + recordOf(fields) + `,"properties":{"owner":"billing"}}`
}

const (
	withID    = `{"name":"id","type":"long"}`
	withNote  = withID + `,{"name":"note","type":"string","default":""}`
	withPrice = withID + `,{"name":"price","type":"double"}`
)

func TestSchemaIsUploadedOnOneNodeAndReadOnAnother(t *testing.T) {
	a, b := startTwo(t)
	a.run(
		step{"GET " + ordersSchema + "/schema", "", 404, "has none"},
		step{"GET " + ordersSchema + "/schemas", "", 200, `{"getSchemaResponses":[]}`},
		step{"GET " + ordersSchema + "/metadata", "", 404, "no schema"},
		step{"POST " + ordersSchema + "/schema", avroUpload(withID), 200, `{"version":{"version":0}}`},
		step{"POST " + ordersSchema + "/schema", avroUpload(withNote), 200, `{"version":{"version":1}}`},
	)
	b.run(
		step{"GET " + ordersSchema + "/schema/1", "", 200, `{"version":1}`},
		step{"GET " + ordersSchema + "-partition-3/schema", "", 200, `{"version":1}`},
		step{"GET " + ordersSchema + "/schema/0", "", 200,
			`{"version":0,"type":"AVRO","timestamp":"+","data":` + recordOf(withID) + `,"properties":{"owner":"billing"}}`},
		step{"GET " + ordersSchema + "/schema/2", "", 404, "no version 2"},
		step{"GET " + ordersSchema + "/schema/x", "", 412, "whole number"},
		step{"GET " + ordersSchema + "/schemas", "", 200, `{"getSchemaResponses":[{"version":0},{"version":1}]}`},
		step{"GET " + ordersSchema + "/metadata", "", 200, `{"info":{"version":1},"index":[{"version":0},{"version":1}]}`},
		step{"POST " + ordersSchema + "/schema", avroUpload(withID), 200, `{"version":{"version":0}}`},
		step{"POST " + ordersSchema + "/version", avroUpload(withNote), 200, `{"version":1}`},
		step{"POST " + ordersSchema + "/version", avroUpload(withPrice), 200, `{"version":-1}`},
		step{"POST " + ordersSchema + "/compatibility", avroUpload(withID), 200, `{"compatibility":true,"schemaCompatibilityStrategy":"FULL"}`},
		step{"POST " + ordersSchema + "/compatibility", avroUpload(withPrice), 409, "READER_FIELD_MISSING_DEFAULT_VALUE at price"},
		step{"POST " + ordersSchema + "/schema", avroUpload(withPrice), 409, "READER_FIELD_MISSING_DEFAULT_VALUE at price"},
		step{"POST " + ordersSchema + "/schema", avroUpload("{"), 422, "invalid schema"},
		step{"POST " + ordersSchema + "/schema", `{"type":"YAML"}`, 422, "not a type of schema"},
		step{"POST " + ordersSchema + "/schema", `{"type":"BYTES"}`, 422, "not stored"},
		step{"POST schemas/public/absent/orders/schema", avroUpload(withID), 404, "public/absent"},

		step{"DELETE " + ordersSchema + "/schema", "", 200, `{"version":1}`},
		step{"DELETE " + ordersSchema + "/schema", "", 200, `{"version":-1}`},
		step{"GET " + ordersSchema + "/schema/0", "", 404, "has none"},
		step{"POST " + ordersSchema + "/schema", avroUpload(withPrice), 200, `{"version":{"version":2}}`},
		step{"GET " + ordersSchema + "/schema/0", "", 200, `{"version":0}`},
		step{"GET " + ordersSchema + "/schemas", "", 200, `{"getSchemaResponses":[{"version":2}]}`},
		step{"DELETE " + ordersSchema + "/schema?force=true", "", 200, `{"version":2}`},
		step{"POST " + ordersSchema + "/schema", `{"type":"STRING"}`, 200, `{"version":{"version":3}}`},
		step{"GET " + ordersSchema + "/schema/0", "", 404, "no version 0"},
	)
}

func TestSchemaMayBeLargerThanOtherBodies(t *testing.T) {
	documented := func(size int) string {
		return avroUpload(`{"name":"id","type":"long","doc":"` + strings.Repeat("x", size) + `"}`)
	}
	start(t).run(
		step{"POST " + ordersSchema + "/schema", documented(maxBodyBytes), 200, `{"version":{"version":0}}`},
		step{"POST " + ordersSchema + "/schema", documented(schema.MaxTextBytes), 422, "at most"},
	)
}

func TestSchemaAndStrategyGoWithTheirTopic(t *testing.T) {
	n := start(t)
	for _, kind := range []struct{ path, body string }{{orders, ""}, {orders + "/partitions", "2"}} {
		n.run(
			step{"PUT " + kind.path, kind.body, 204, ""},
			step{"GET " + orders + "/schemaCompatibilityStrategy", "", 204, ""},
			step{"PUT " + orders + "/schemaCompatibilityStrategy", `"FORWARD"`, 204, ""},
			step{"POST " + ordersSchema + "/schema", avroUpload(withID), 200, `{"version":{"version":0}}`},
			step{"DELETE " + kind.path, "", 204, ""},
			step{"GET " + ordersSchema + "/schema/0", "", 404, "no version 0"},
		)
	}
}

func TestStrategyIsTheLevelOfTheSubjectElseTheNamespace(t *testing.T) {
	const current, older = "/schemaCompatibilityStrategy", "/schemaAutoUpdateCompatibilityStrategy"
	a, b := startTwo(t)
	a.run(
		step{"PUT " + orders, "", 204, ""},
		step{"POST " + ordersSchema + "/schema", avroUpload(withID), 200, `{"version":{"version":0}}`},
		step{"GET " + public + current, "", 200, `"UNDEFINED"`},
		step{"GET " + public + older, "", 200, `"Full"`},
		step{"GET " + orders + current + "?applied=true", "", 200, `"FULL"`},
		step{"PUT " + public + current, `"NONE"`, 412, "ALWAYS_COMPATIBLE"},
		step{"PUT namespaces/public/absent" + current, `"FULL"`, 404, "Namespace does not exist"},
		step{"PUT " + public + older, `"AutoUpdateDisabled"`, 204, ""},
	)
	b.run(
		step{"GET " + public + current, "", 200, `"ALWAYS_INCOMPATIBLE"`},
		step{"POST " + ordersSchema + "/schema", avroUpload(withNote), 409, "allows no other schema"},
		step{"PUT " + orders + current, `"ALWAYS_COMPATIBLE"`, 204, ""},
		step{"GET " + orders + current, "", 200, `"ALWAYS_COMPATIBLE"`},
		step{"POST " + ordersSchema + "/schema", avroUpload(withPrice), 200, `{"version":{"version":1}}`},
		step{"DELETE " + ordersSchema + "/schema?force=true", "", 200, `{"version":1}`},
		step{"GET " + orders + current, "", 200, `"ALWAYS_COMPATIBLE"`},
		step{"DELETE " + orders + current, "", 204, ""},
		step{"GET " + orders + current + "?applied=true", "", 200, `"ALWAYS_INCOMPATIBLE"`},
		step{"PUT " + public + current, `"UNDEFINED"`, 204, ""},
		step{"GET " + orders + current + "?applied=true", "", 200, `"FULL"`},
	)
	if _, _, body := b.send("GET "+public+older, ""); string(body) != `"Full"` {
		t.Errorf("Go's client cannot read %q", body)
	}
}

func TestSchemaPoliciesAreAmongANamespacesWholePolicies(t *testing.T) {
	const strict = `{"schema_validation_enforced":true,"is_allow_auto_update_schema":false,"schema_compatibility_strategy":"BACKWARD"}`
	const topic = "persistent/public/a/t"
	n := start(t)
	n.run(
		step{"PUT namespaces/public/a", strict, 204, ""},
		step{"GET namespaces/public/a", "", 200, strict},
		step{"PUT namespaces/public/b", `{"schema_auto_update_compatibility_strategy":"Forward","schema_compatibility_strategy":"UNDEFINED"}`, 204, ""},
		step{"GET namespaces/public/b", "", 200, `{"schema_auto_update_compatibility_strategy":"Forward","schema_compatibility_strategy":"FORWARD"}`},
		step{"PUT namespaces/public/c", goDefaults, 204, ""},
		step{"GET namespaces/public/c", "", 200, `{"schema_compatibility_strategy":"UNDEFINED","schema_validation_enforced":false}`},
		step{"PUT namespaces/public/d", `{"schema_compatibility_strategy":"Full"}`, 412, "schema_compatibility_strategy"},
		step{"GET namespaces/public/c/isAllowAutoUpdateSchema", "", 200, "true"},

		step{"PUT " + topic, "", 204, ""},
		step{"GET " + topic + "/schemaValidationEnforced", "", 200, "false"},
		step{"GET " + topic + "/schemaValidationEnforced?applied=true", "", 200, "true"},
		step{"POST " + topic + "/schemaValidationEnforced", "false", 204, ""},
	)
	ns := metadata.Namespace{Tenant: "public", Name: "a"}
	if got := n.gateway.Catalog().Get(metadata.TopicName{Namespace: ns, Name: "t"}).Policy.Schemas; got != (catalog.Schemas{Fixed: true}) {
		t.Errorf("the topic has %+v", got)
	}
}
