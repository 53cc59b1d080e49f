package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func orderSchema(more string) string {
	return `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"}` + more + `]}`
}

func testSubjects(t *testing.T, n *run) {
	const in = " --namespace public/subjects"
	n.client(t, "", "namespaces create public/subjects").succeeds()
	file := filepath.Join(t.TempDir(), "order.avsc")
	if err := os.WriteFile(file, []byte(orderSchema("")), 0o600); err != nil {
		t.Fatal(err)
	}
	n.client(t, "", "topics create checked -c sluice.schema.validation=true").succeeds()
	n.client(t, "", "schemas register checked-value "+file).succeeds()
	n.client(t, "text\n", "produce checked").fails("does not match the topic's schema")
	box, wider := `{"type":"array","items":"Order"}`, orderSchema(`,{"name":"total","type":"int"}`)
	n.client(t, "", "schemas register a/b "+file+in).prints("version 1 of subject a/b, with id 1")
	n.client(t, box, "schemas register box -"+in).fails("--type")
	n.client(t, box, "schemas register box - --type avro -r Order"+in).fails("NAME=SUBJECT")
	n.client(t, box, "schemas register box - --type avro -r Order=a/b --json"+in).prints(`"id": 2`)
	n.client(t, "", "schemas subjects"+in).prints("SUBJECT\na/b\nbox\n")
	n.client(t, "", "schemas versions box"+in).prints("1 2 AVRO live Order=a/b:1")
	n.client(t, "", "schemas show --id 2"+in).prints(`"array"`)
	n.client(t, "", "schemas show a/b --version 1 --json"+in).prints(`"schemaType": "AVRO"`)

	n.client(t, wider, "schemas check a/b - --type avro"+in).fails("READER_FIELD_MISSING_DEFAULT_VALUE")
	n.client(t, wider, "schemas register a/b - --type avro"+in).fails("total")
	n.client(t, "", "schemas level a/b --set forward"+in).prints("FORWARD")
	n.client(t, wider, "schemas check a/b - --type avro --version 1"+in).prints("Compatible")
	n.client(t, "", "schemas level a/b --remove"+in).prints("BACKWARD")

	n.client(t, "", "schemas mode --set import"+in).fails("force")
	n.client(t, "", "schemas mode --set import --force"+in).prints("IMPORT")
	n.client(t, wider, "schemas register a/b - --type avro --id 40 --version 4"+in).prints("version 4 of subject a/b, with id 40")
	n.client(t, "", "schemas remove a/b"+in).fails("refers to it")
	n.client(t, "", "schemas remove a/b --version 4"+in).succeeds()
	n.client(t, "", "schemas versions a/b --deleted"+in).prints("4 40 AVRO deleted")
	n.client(t, "", "schemas remove a/b --version 4 --permanent"+in).succeeds()
	n.client(t, "", "schemas show --id 40"+in).fails("Schema not found")
}

func testTopicSchemas(t *testing.T, n *run) {
	payload := func(more string) string {
		return fmt.Sprintf(`{"type":"AVRO","schema":%q,"properties":{"by":"me"}}`, orderSchema(more))
	}
	n.client(t, "", "topics create typed").succeeds()
	n.client(t, orderSchema(""), "schemas upload typed -f -").fails("schemas register")
	n.client(t, payload(""), "schemas upload typed -f -").succeeds()
	n.client(t, payload(`,{"name":"total","type":"int"}`), "schemas compatibility typed -f -").fails("compatible")
	next := payload(`,{"name":"total","type":"int","default":0}`)
	n.client(t, next, "schemas compatibility typed -f -").prints("Compatible, under FULL")
	n.client(t, next, "schemas upload typed -f -").succeeds()
	n.client(t, "", "schemas get typed").prints("total", "properties.by me", "version 1")
	n.client(t, "", "schemas get typed -v 0 --json").prints(`"version": 0`)
	n.client(t, "", "schemas get typed -a").prints("[1].version 1")
	n.client(t, "", "schemas metadata typed").prints("info.version 1")
	n.client(t, "", "schemas versions typed-value").prints("\n2 ")
	n.client(t, "", "schemas delete typed -f").succeeds()
	n.client(t, "", "schemas versions typed-value --deleted").fails("Subject not found")

	n.client(t, "", "topics create words").succeeds()
	n.client(t, `{"type":"STRING","schema":""}`, "schemas upload words -f -").succeeds()
	n.client(t, "", "schemas versions words-value").prints("PULSAR_STRING")
}
