package registry

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/schema"
)

var (
	first  = record("Order", "id:long")
	second = record("Order", "id:long", `note:string=""`)
	broken = record("Order", "id:long", "total:double")
)

func TestSchemasAreRegisteredFoundAndListed(t *testing.T) {
	s := start(t, nil)
	s.ok("GET /subjects", "", `[]`)
	s.refused("POST /subjects/a-value", with(first), 40401, "Subject not found: a-value")
	s.register("a-value", with(first), 1, 1)
	s.register("a-value", with(" "+first, `"id":-1`, `"version":-1`, `"schemaType":"AVRO"`), 1, 1)
	s.register("a-value", with(second), 2, 2)
	s.register("b%2Fc", with(first), 1, 1)
	s.refused("POST /subjects/a-value/versions", with(broken), 409, "incompatible with an earlier schema: subject a-value is BACKWARD")
	s.refused("POST /subjects/new/versions", with("{"), 42201, "Invalid schema")
	for _, unquoted := range []string{first, `{"schema":` + first + `}`} {
		s.refused("POST /subjects/new/versions", unquoted, 42201, "with the schema's text in that string")
	}
	s.ok("POST /subjects/a-value", with(first), `{"subject":"a-value","version":1,"id":1,"schema":"...Order..."}`)
	s.refused("POST /subjects/a-value", with(broken), 40403, "a-value")

	s.ok("GET /subjects/", "", `["a-value","b/c"]`)
	s.ok("GET /subjects?subjectPrefix=:*:&offset=1&limit=-1", "", `["b/c"]`)
	s.ok("GET /subjects?subjectPrefix=a", "", `["a-value"]`)
	s.ok("GET /subjects/:.:a-value/versions?limit=1", "", `[1]`)
	for _, version := range []string{"2", "latest", "-1"} {
		s.ok("GET /subjects/a-value/versions/"+version, "", `{"subject":"a-value","version":2,"id":2,"schema":"...note..."}`)
	}
	s.ok("GET /subjects/a-value/versions/1/schema", "", `{..."Order"...}`)
	s.refused("GET /subjects/a-value/versions/3", "", 40402, "3 of subject a-value")
	s.refused("GET /subjects/a-value/versions/0", "", 42202, "latest")
	s.refused("GET /subjects/none/versions/1", "", 40401, "none")

	s.ok("GET /schemas/ids/1?subject=b&fetchMaxId=True", "", `{"schema":"...","maxId":2}`)
	s.ok("GET /schemas/ids/2/schema", "", `{..."note"...}`)
	s.ok("GET /schemas/ids/1/subjects", "", `["a-value","b/c"]`)
	s.ok("GET /schemas/ids/1/versions?offset=1", "", `[{"subject":"b/c","version":1}]`)
	s.refused("GET /schemas/ids/3", "", 40403, "id 3")
	s.ok("GET /schemas?latestOnly=true", "", `[{"subject":"a-value","version":2,...},{"subject":"b/c","version":1,...}]`)
	s.ok("GET /schemas?offset=2&limit=1", "", `[{"subject":"b/c",...}]`)

	other := gatewaytest.AddNamespace(t, s.gateway, "acme", "prod")
	s.ok("POST "+Base+"/"+other.String()+"/subjects/a-value/versions", with(broken), `{"id":1,"version":1}`)
	s.ok("GET "+Base+"/public/default/subjects", "", `["a-value","b/c"]`)
	s.refused("GET "+Base+"/acme/none/subjects", "", 404, "acme/none")
	s.refused("GET "+Base+"/acme", "", 404, "TENANT/NAMESPACE")
}

func TestDeletionIsSoftAndThenPermanent(t *testing.T) {
	s := start(t, nil)
	s.register("a", with(first), 1, 1)
	s.register("a", with(second), 2, 2)
	s.register("b", with(record("Box", "order:Order"), refersTo("Order", "a", -1)), 3, 1)
	s.ok("GET /schemas/ids/3", "", `{`+refersTo("Order", "a", 2)+`,"schema":...`)
	s.ok("GET /subjects/a/versions/2/referencedby", "", `[3]`)
	s.refused("DELETE /subjects/a/versions/latest", "", 42206, "id 3")

	s.refused("DELETE /subjects/b?permanent=true", "", 40405, "subject b")
	s.ok("DELETE /subjects/b", "", `[1]`)
	s.refused("DELETE /subjects/b", "", 40404, "subject b")
	s.ok("GET /subjects", "", `["a"]`)
	s.ok("GET /subjects?deleted=true", "", `["a","b"]`)
	s.ok("GET /subjects?deletedOnly=true", "", `["b"]`)
	s.ok("GET /subjects/a/versions/2/referencedby", "", `[]`)
	s.ok("GET /schemas/ids/3", "", `{...}`)
	s.ok("GET /schemas/ids/3/subjects", "", `[]`)
	s.ok("DELETE /subjects/b?permanent=true", "", `[1]`)
	s.refused("GET /schemas/ids/3", "", 40403, "id 3")

	s.refused("DELETE /subjects/a/versions/2?permanent=true", "", 40407, "version 2")
	s.ok("DELETE /subjects/a/versions/latest", "", `2`)
	s.refused("DELETE /subjects/a/versions/2", "", 40406, "version 2")
	s.refused("GET /subjects/a/versions/2", "", 40402, "2")
	s.ok("GET /subjects/a/versions/2?deleted=true", "", `{...,"deleted":true}`)
	s.refused("POST /subjects/a", with(second), 40403, "subject a")
	s.ok("POST /subjects/a?deleted=true", with(second), `{"subject":"a","version":2,...`)
	s.ok("GET /subjects/a/versions?deletedOnly=true", "", `[2]`)
	s.ok("GET /subjects/a/versions?deletedAsNegative=true", "", `[1,-2]`)
	s.ok("DELETE /subjects/a/versions/2?permanent=true", "", `2`)
	s.ok("GET /subjects/a/versions?deleted=true", "", `[1]`)
}

func TestLevelDecidesChecksAndRegistrations(t *testing.T) {
	s := start(t, nil)
	const check = "POST /compatibility/subjects/a/versions"
	s.ok(check+"/latest", with(broken), `{"is_compatible":true}`)
	s.refused(check+"/1", with(broken), 40402, "subject a")
	s.register("a", with(first), 1, 1)
	s.ok(check+"/1?verbose=true", with(second), `{"is_compatible":true,"messages":[]}`)
	s.ok(check, with(broken), `{"is_compatible":false}`)
	s.ok(check+"?verbose=true", with(broken), `{"is_compatible":false,"messages":["BACKWARD, against version 1: ...READER_FIELD_MISSING_DEFAULT_VALUE...total..."]}`)
	s.refused(check, with("{"), 42201, "Invalid schema")
	for _, unquoted := range []string{first, `{"schema":` + first + `}`} {
		s.refused("POST /subjects/new/versions", unquoted, 42201, "with the schema's text in that string")
	}
	s.ok(check+"?verbose=true", with("{"), `{"is_compatible":false,"messages":["invalid schema..."]}`)

	s.ok("GET /config", "", `{"compatibilityLevel":"BACKWARD"}`)
	s.refused("GET /config/a", "", 40408, "subject a")
	s.refused("DELETE /config/a", "", 40401, "subject a")
	s.refused("PUT /config", `{"compatibility":"SIDEWAYS"}`, 42203, "SIDEWAYS")
	s.ok("PUT /config", `{"compatibility":"none"}`, `{"compatibility":"NONE"}`)
	s.ok("GET /config/a?defaultToGlobal=true", "", `{"compatibilityLevel":"NONE"}`)
	s.register("a", with(broken), 2, 2)

	wider := with(record("Order", "id:long", "total:double", "n:int=0"))
	s.ok("PUT /config/a", `{"compatibility":"BACKWARD_TRANSITIVE"}`, `{"compatibility":"BACKWARD_TRANSITIVE"}`)
	s.ok("PUT /config/a", `{"normalize":true}`, `{"normalize":true}`)
	s.ok(check+"/latest", wider, `{"is_compatible":true}`)
	s.ok(check, wider, `{"is_compatible":false}`)
	s.ok("DELETE /config/a", "", `{"compatibilityLevel":"BACKWARD_TRANSITIVE","normalize":true}`)
	s.ok("DELETE /config", "", `{"compatibilityLevel":"NONE"}`)
	s.ok(check, wider, `{"is_compatible":true}`)
}

func TestImportKeepsIDsAndNeedsAnEmptyScope(t *testing.T) {
	s := start(t, nil)
	const imports, old = `{"mode":"IMPORT"}`, `"id":70,"version":7,"subject":"a","guid":"g","ts":1`
	s.refused("POST /subjects/a/versions", with(first, old), 42205, "IMPORT")
	s.refused("PUT /mode", `{"mode":"FORWARD"}`, 42204, "FORWARD")
	s.refused("GET /mode/a", "", 40409, "subject a")
	s.ok("PUT /mode", imports, imports)
	s.register("a", with(first, old), 70, 7)
	s.ok("PUT /mode", imports, imports)
	s.refused("POST /subjects/a/versions", with(second), 42205, "with its id")
	s.refused("POST /subjects/b/versions", with(second, `"id":70`), 42205, "id 70")
	s.ok("GET /mode/a?defaultToGlobal=true", "", imports)
	s.ok("DELETE /mode", "", imports)
	s.register("a", with(second), 71, 8)

	s.refused("PUT /mode", imports, 42205, "force")
	s.refused("PUT /mode/a", imports, 42205, "force")
	s.ok("PUT /mode/b", imports, imports)
	s.ok("PUT /mode/a?force=true", imports, imports)
	s.ok("PUT /mode/a", `{"mode":"readonly"}`, `{"mode":"READONLY"}`)
	s.register("a", with(second), 71, 8)
	s.refused("POST /subjects/a/versions", with(record("Order")), 42205, "READONLY")
	s.refused("PUT /config/a", `{"compatibility":"NONE"}`, 42205, "READONLY")
	s.refused("DELETE /subjects/a", "", 42205, "READONLY")
	s.ok("DELETE /mode/a", "", `{"mode":"READONLY"}`)
	s.ok("GET /mode", "", `{"mode":"READWRITE"}`)
}

func TestWhatIsNotActedOnIsRefusedByName(t *testing.T) {
	s := start(t, nil)
	const register = "POST /subjects/a/versions"
	s.register("a", with(first, `"metadata":{"tags":{},"sensitive":[]}`, `"ruleSet":null`, `"references":null`, `"schemaType":""`, `"propagateSchemaTags":false`), 1, 1)
	s.refused(register, with(first, `"metadata":{"properties":{"owner":"me"}}`), 42205, "metadata")
	s.refused(register, with(first, `"ruleSet":{"domainRules":[{}]}`), 42205, "ruleSet")
	s.refused(register, with(first, `"schemaType":"PULSAR_JSON"`), 42201, "PULSAR_JSON")
	s.refused(register, with(first, refersTo("x", ":.east:b", 1)), 42201, "context")
	s.refused(register, with(first, refersTo("x", "b", 1)), 42201, "does not exist")
	s.refused(register, with(first, `"id":"x"`), 400, "id")
	s.refused(register, with(strings.Repeat(" ", schema.MaxTextBytes)+first), 42209, "bytes")
	s.refused(register, strings.Repeat(" ", maxBodyBytes+1), 413, "bytes")
	s.refused(register, "", 400, "JSON")
	s.refused(register+"?normalize=yes", with(first), 400, "normalize")
	s.ok("PUT /config", `{"compatibility":"FULL","alias":"","compatibilityGroup":null,"validateFields":false,"defaultRuleSet":{}}`, `{"compatibility":"FULL"}`)
	s.refused("PUT /config/b", `{"alias":"a"}`, 42205, "alias")
	s.refused("PUT /config/b", `{"compatibility":"FULL","compatibilityGroup":"major"}`, 42205, "compatibilityGroup")
	s.refused("GET /subjects/:.east:a/versions", "", 42208, "context")
	s.refused("GET /subjects/a%00/versions", "", 42208, "control character")
	s.refused("GET /schemas/ids/1?subject=:.east:", "", 42208, "context")
	s.refused("GET /contexts/.east/subjects", "", 42205, "contexts")
	s.refused("GET /schemas/guids/g", "", 42205, "GUIDs")
	s.refused("GET /schemas?ruleType=CEL", "", 42205, "ruleType")
	s.refused("GET /schemas/ids/1?format=yaml", "", 42205, "yaml")
	s.refused("PUT /subjects", "", 405, "PUT /subjects")
	s.ok("GET /contexts", "", `["."]`)
	s.ok("GET /associations/resources/-/orders?resourceType=topic", "", `[]`)
}

func TestProtobufIsServedAsTextOrSerialized(t *testing.T) {
	s := start(t, nil)
	s.register("a", with(`syntax = "proto3"; message Order { int64 id = 1; }`, `"schemaType":"PROTOBUF"`), 1, 1)
	s.ok("GET /schemas/ids/1", "", `{"schemaType":"PROTOBUF","schema":"...message Order...`)
	_, reply := s.send("GET /subjects/a/versions/1?format=serialized", "")
	var doc document
	s.must(json.Unmarshal([]byte(reply), &doc))
	raw, err := base64.StdEncoding.DecodeString(doc.Schema)
	s.must(err)
	var file descriptorpb.FileDescriptorProto
	if s.must(proto.Unmarshal(raw, &file)); file.GetMessageType()[0].GetName() != "Order" {
		t.Errorf("got %v", &file)
	}
}

func TestWhatOnlyPulsarHasIsShownOnlyIfAskedFor(t *testing.T) {
	s := start(t, nil)
	s.ok("PUT /config", `{"compatibility":"NONE"}`, `...`)
	s.register("mixed-value", with(first), 1, 1)
	for _, subject := range []string{"mixed-value", "text-value"} {
		_, err := s.gateway.Schemas().Register(t.Context(), schema.Name{Namespace: catalog.Default(), Subject: subject},
			schema.Registration{Definition: schema.Definition{Kind: "PULSAR_STRING"}, Pulsar: true})
		s.must(err)
	}
	s.ok("GET /subjects", "", `["mixed-value"]`)
	s.ok("GET /subjects/mixed-value/versions", "", `[1]`)
	s.ok("GET /subjects/mixed-value/versions/latest", "", `{"subject":"mixed-value","version":1,...`)
	s.ok("GET /schemas?offset=1", "", `[]`)
	s.refused("GET /subjects/text-value/versions/latest", "", 40401, "PULSAR_STRING")
	s.refused("GET /schemas/ids/2", "", 40403, "PULSAR_STRING")
	s.ok("GET /subjects?pulsar=true", "", `["mixed-value","text-value"]`)
	s.ok("GET /schemas/ids/2?pulsar=true", "", `{"schemaType":"PULSAR_STRING","schema":""}`)
	s.ok("DELETE /subjects/mixed-value/versions/latest", "", `1`)

	s.ok("PUT /config", `{"compatibility":"ALWAYS_INCOMPATIBLE"}`, `...`)
	s.ok("GET /config", "", `{"compatibilityLevel":"FULL_TRANSITIVE"}`)
	s.ok("GET /config?pulsar=true", "", `{"compatibilityLevel":"ALWAYS_INCOMPATIBLE"}`)
}

func TestParsingWaitsForTheTenantsTurn(t *testing.T) {
	s := start(t, nil)
	s.register("a", with(first), 1, 1)
	for {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		done, err := s.gateway.Schemas().Turn(ctx, catalog.Default())
		if cancel(); err != nil {
			break
		}
		defer done()
	}
	s.ok("GET /schemas/ids/1", "", `{...}`)
	s.ok("POST /subjects/a", with(first), `{...}`)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	s.ctx = ctx
	s.refused("POST /subjects/a", with(second), 429, "tenant public")
}

func FuzzBodyIsTakenOrRefused(f *testing.F) {
	f.Add([]byte(with(first, refersTo("a", ":.:b", -1), `"id":3`, `"metadata":{"tags":{}}`)))
	f.Fuzz(func(t *testing.T, body []byte) {
		s, err := decodeSchema(body)
		if err != nil && codeOf(err).status() >= 500 || err == nil && (s.Text == "" || s.ID < 0 || s.Version < 0) {
			t.Errorf("got %+v, %v", s, err)
		}
	})
}
