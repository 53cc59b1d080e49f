package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"sluice/compat-tests/harness"
)

func registryClient(t *testing.T, url string) *sr.Client {
	cl, err := sr.NewClient(sr.URLs("http://" + url))
	must(t, err)
	return cl
}

// registryOf is the registry of a new namespace of the shared server.
func registryOf(t *testing.T, namespace string) *sr.Client {
	sluiceOnly(t)
	n, namespace := server(t), namespace+"-"+uniqueName()
	req, err := http.NewRequestWithContext(bounded(t), http.MethodPut, "http://"+n.HTTPAddr+"/admin/v2/namespaces/public/"+namespace, nil)
	must(t, err)
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	must(t, resp.Body.Close())
	equal(t, "the status of making a namespace", resp.StatusCode, http.StatusNoContent)
	return registryClient(t, n.HTTPAddr+"/api/v1/registry/public/"+namespace)
}

func avroRecord(name string, fields ...string) sr.Schema {
	return sr.Schema{Schema: fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))}
}

// printed returns a function that takes a call's results, and expects them to print with some text.
func printed(t *testing.T, want string) func(any, error) {
	return func(got any, err error) {
		t.Helper()
		if text := fmt.Sprintf("%+v", got); err != nil || !strings.Contains(text, want) {
			t.Errorf("got %s, %v; want %s", text, err, want)
		}
	}
}

func registryError(err error) *sr.Error {
	if e, ok := errors.AsType[*sr.ResponseError](err); ok {
		return e.SchemaError()
	}
	return nil
}

// turnedDown is printed for a call that must fail.
func turnedDown(t *testing.T, want *sr.Error) func(any, error) {
	return func(got any, err error) {
		t.Helper()
		if registryError(err) != want {
			t.Errorf("got %+v, %v; want %v", got, err, want)
		}
	}
}

func TestFranzGoRegistersReadsAndDeletesEachTypeOfSchema(t *testing.T) {
	for kind, texts := range map[sr.SchemaType]struct{ name, part, whole, next, broken string }{
		sr.TypeAvro: {
			"Money", avroRecord("Money").Schema, avroRecord("Order", `{"name":"m","type":"Money"}`).Schema,
			avroRecord("Order", `{"name":"m","type":"Money"}`, `{"name":"note","type":"string","default":""}`).Schema,
			avroRecord("Order", `{"name":"m","type":"int"}`).Schema,
		},
		sr.TypeProtobuf: {
			"a/money.proto", `syntax = "proto3"; message Money {}`, `syntax = "proto3"; import "a/money.proto"; message Order { Money m = 1; }`,
			`syntax = "proto3"; import "a/money.proto"; message Order { Money m = 1; string note = 2; }`,
			`syntax = "proto3"; import "a/money.proto"; message Order { double m = 1; }`,
		},
		sr.TypeJSON: {
			"money.json", `{"title":"Money","type":"object"}`, `{"type":"object","properties":{"m":{"$ref":"money.json"}},"additionalProperties":false}`,
			`{"type":"object","properties":{"m":{"$ref":"money.json"},"note":{"type":"string"}},"additionalProperties":false}`,
			`{"type":"object","properties":{"m":{"type":"integer"}},"additionalProperties":false}`,
		},
	} {
		t.Run(kind.String(), func(t *testing.T) {
			cl, ctx := registryOf(t, "registry-"+kind.String()), bounded(t)
			with := func(p ...sr.Param) context.Context { return sr.WithParams(ctx, p...) }
			order := func(text string) sr.Schema {
				return sr.Schema{Schema: text, Type: kind, References: []sr.SchemaReference{{Name: texts.name, Subject: "shared/money", Version: 1}}}
			}
			const subject = "orders-value"
			printed(t, "[AVRO PROTOBUF JSON]")(cl.SupportedTypes(ctx))
			turnedDown(t, sr.ErrInvalidSchema)(cl.CreateSchema(ctx, subject, order(texts.whole)))
			printed(t, "Subject:shared/money Version:1 ID:1")(cl.CreateSchema(ctx, "shared/money", sr.Schema{Schema: texts.part, Type: kind}))
			printed(t, "Version:1 ID:2")(cl.CreateSchema(ctx, subject, order(texts.whole)))
			printed(t, "Is:true")(cl.CheckCompatibility(ctx, subject, -1, order(texts.next)))
			printed(t, "Is:false Messages:[BACKWARD")(cl.CheckCompatibility(with(sr.Verbose), subject, -2, order(texts.broken)))
			turnedDown(t, sr.ErrIncompatibleSchema)(cl.CreateSchema(ctx, subject, order(texts.broken)))
			printed(t, "3")(cl.RegisterSchema(with(sr.Normalize), subject, order(texts.next), -1, -1))

			printed(t, "Version:1 ID:2")(cl.LookupSchema(ctx, subject, order(texts.whole)))
			printed(t, "Version:2 ID:3")(cl.LookupSchema(with(sr.Normalize), subject, order(texts.next)))
			served, err := cl.SchemaByID(ctx, 2)
			printed(t, fmt.Sprintf("Type:%s References:[{Name:%s Subject:shared/money Version:1}]", kind, texts.name))(served, err)
			printed(t, "ID:2")(cl.CreateSchema(ctx, "copy", served))
			printed(t, served.Schema)(cl.SchemaTextByID(ctx, 2))
			printed(t, "note")(cl.SchemaTextByVersion(ctx, subject, -1))
			printed(t, "ID:3")(cl.SchemaByVersion(ctx, subject, 2))
			printed(t, "[copy orders-value]")(cl.SubjectsByID(ctx, 2))
			printed(t, "[{Subject:orders-value Version:2}]")(cl.SchemaVersionsByID(ctx, 3))
			printed(t, "Subject:copy")(cl.SchemaUsagesByID(ctx, 2))
			printed(t, "Version:2 ID:3")(cl.SchemaReferences(ctx, "shared/money", 1))
			printed(t, "[1 2]")(cl.SubjectVersions(ctx, subject))
			printed(t, "Version:2 ID:3")(cl.Schemas(ctx, subject))
			printed(t, "[orders-value]")(cl.Subjects(with(sr.Offset(1), sr.Limit(1))))
			printed(t, "[{Subject:orders-value Version:2")(cl.AllSchemas(with(sr.LatestOnly, sr.SubjectPrefix("orders"))))

			turnedDown(t, sr.ErrReferenceExists)(cl.DeleteSubject(ctx, "shared/money", sr.SoftDelete))
			turnedDown(t, sr.ErrSchemaVersionNotSoftDeleted)(nil, cl.DeleteSchema(ctx, subject, 2, sr.HardDelete))
			must(t, cl.DeleteSchema(ctx, subject, -1, sr.SoftDelete))
			turnedDown(t, sr.ErrVersionNotFound)(cl.SchemaByVersion(ctx, subject, 2))
			printed(t, "Version:2 ID:3")(cl.Schemas(with(sr.ShowDeleted), subject))
			must(t, cl.DeleteSchema(ctx, subject, 2, sr.HardDelete))
			turnedDown(t, sr.ErrSchemaNotFound)(cl.SchemaByID(ctx, 3))
			printed(t, "[1]")(cl.DeleteSubject(ctx, subject, sr.SoftDelete))
			printed(t, "[orders-value]")(cl.Subjects(with(sr.DeletedOnly)))
			printed(t, "[1]")(cl.DeleteSubject(ctx, subject, sr.HardDelete))
			turnedDown(t, sr.ErrSubjectNotFound)(cl.SubjectVersions(with(sr.ShowDeleted), subject))
		})
	}
}

func TestFranzGoSetsLevelsAndModesAndImports(t *testing.T) {
	cl, ctx := registryOf(t, "registry-settings"), bounded(t)
	level := func(r []sr.CompatibilityResult) (any, error) { return r[0], r[0].Err }
	mode := func(r []sr.ModeResult) (any, error) { return r[0], r[0].Err }
	inherited := sr.WithParams(ctx, sr.DefaultToGlobal)

	printed(t, "Level:BACKWARD ")(level(cl.Compatibility(ctx)))
	for l := sr.CompatNone; l <= sr.CompatFullTransitive; l++ {
		printed(t, "Level:"+l.String())(level(cl.SetCompatibility(ctx, sr.SetCompatibility{Level: l})))
		printed(t, "Level:"+l.String())(level(cl.Compatibility(inherited, "a")))
	}
	turnedDown(t, sr.ErrSubjectLevelCompatibilityNotConfigured)(level(cl.Compatibility(ctx, "a")))
	printed(t, "Normalize:true")(level(cl.SetCompatibility(ctx, sr.SetCompatibility{Level: sr.CompatForward, Normalize: true}, "a")))
	printed(t, "Level:FORWARD Alias: Normalize:true")(level(cl.ResetCompatibility(ctx, "a")))
	printed(t, "Level:FULL_TRANSITIVE")(level(cl.ResetCompatibility(ctx)))

	printed(t, "Mode:READWRITE")(mode(cl.Mode(ctx)))
	turnedDown(t, sr.ErrSubjectLevelModeNotConfigured)(mode(cl.Mode(ctx, "a")))
	turnedDown(t, sr.ErrOperationNotPermitted)(cl.CreateSchemaWithIDAndVersion(ctx, "a", avroRecord("A"), 50, 5))
	printed(t, "Mode:IMPORT")(mode(cl.SetMode(ctx, sr.ModeImport)))
	printed(t, "Version:5 ID:50")(cl.CreateSchemaWithIDAndVersion(ctx, "a", avroRecord("A"), 50, 5))
	printed(t, "Mode:IMPORT")(mode(cl.ResetMode(ctx)))
	printed(t, "Version:1 ID:51")(cl.CreateSchema(ctx, "b", avroRecord("B")))
	turnedDown(t, sr.ErrOperationNotPermitted)(mode(cl.SetMode(ctx, sr.ModeImport, "a")))
	printed(t, "Mode:IMPORT")(mode(cl.SetMode(sr.WithParams(ctx, sr.Force), sr.ModeImport, "a")))
	printed(t, "Mode:READONLY")(mode(cl.SetMode(ctx, sr.ModeReadOnly, "a")))
	turnedDown(t, sr.ErrOperationNotPermitted)(cl.DeleteSubject(ctx, "a", sr.SoftDelete))

	// The rest of its API is for what Sluice does not have.
	printed(t, "[.]")(cl.Contexts(ctx))
	lacked := turnedDown(t, sr.ErrOperationNotPermitted)
	lacked(nil, cl.DeleteContext(ctx, ".east"))
	lacked(cl.Subjects(sr.InContext(ctx, ".east")))
	lacked(cl.SchemaByGUID(ctx, "g"))
	lacked(cl.SchemaIDsByGUID(ctx, "g"))
	lacked(level(cl.SetCompatibility(ctx, sr.SetCompatibility{Level: sr.CompatFull, Alias: "a"}, "b")))
	lacked(cl.CreateSchema(ctx, "c", sr.Schema{Schema: `"int"`, SchemaMetadata: &sr.SchemaMetadata{Sensitive: []string{"x"}}}))
}

func TestRegistryAnswersAsAdminRoutesDoOnANodeThatIsNoGateway(t *testing.T) {
	sluiceOnly(t)
	c := harness.Run(t, func(dir string) (*harness.Cluster, error) { return harness.NewRoles(dir, []string{"metadata"}) })
	_, err := registryClient(t, c.Nodes[0].HTTPAddr).Subjects(bounded(t))
	if e, ok := errors.AsType[*sr.ResponseError](err); !ok || e.StatusCode != http.StatusServiceUnavailable || !strings.Contains(e.Message, "gateway role") {
		t.Errorf("got %v", err)
	}
}
