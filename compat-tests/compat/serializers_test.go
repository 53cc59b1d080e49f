package compat

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"sluice/compat-tests/harness"
)

// serializerTopics are named for their formats.
var serializerTopics = []string{"avro", "json", "protobuf"}

// runSerializers has a producer and a consumer use every format, each as its user if it has one.
func runSerializers(t *testing.T, c *harness.Cluster, python, producer, consumer string) {
	run := func(action, user string) string {
		return output(t, harness.Command(bounded(t), python, "-B", clientSources+"python/serializers.py",
			action, strings.Join(c.KafkaAddrs(), ","), "http://"+c.Nodes[0].HTTPAddr, user, loginPassword), "")
	}
	produced := run("produce", producer)
	consumed := run("consume", consumer)
	for _, topic := range serializerTopics {
		expectMatch(t, produced, topic+` refused 409 .*[A-Z_]+ at \S*id:`)
		expectMatch(t, consumed, topic+" read 0", topic+" read 3")
	}
}

func TestConfluentSerializers(t *testing.T) {
	python := kafkaClientsVenv(t)
	c := harness.RunStandalone(t, "--initial-rebalance-delay", "0s")
	runSerializers(t, c, python, "", "")

	cl, err := sr.NewClient(sr.URLs("http://" + c.Nodes[0].HTTPAddr))
	must(t, err)
	for _, topic := range serializerTopics {
		versions, err := cl.Schemas(bounded(t), topic+"-value")
		must(t, err)
		if len(versions) != 2 || len(versions[1].References) != 1 || !strings.EqualFold(versions[1].Type.String(), topic) {
			t.Errorf("the versions of %s are %+v", topic, versions)
		}
	}
}

// The consumer has no right to the subjects that its topics' schemas refer to.
func TestConfluentSerializersInATenantWithFewRights(t *testing.T) {
	python := kafkaClientsVenv(t)
	c := harness.Run(t, harness.WithAuth(harness.Standalone("--initial-rebalance-delay", "0s")))
	asAdmin(t, c, http.MethodPut, "/admin/v2/tenants/acme", "{}")
	asAdmin(t, c, http.MethodPut, "/admin/v2/namespaces/acme/shop", "")
	for _, user := range []string{"writer", "reader"} {
		asAdmin(t, c, http.MethodPut, "/api/v1/users/"+user, fmt.Sprintf(`{"password":%q,"home":"acme/shop"}`, loginPassword))
	}
	allow := func(user, operation, kind, name string) {
		asAdmin(t, c, http.MethodPost, "/api/v1/namespaces/acme/shop/rules",
			fmt.Sprintf(`{"add":[{"principal":%q,"operation":%q,"kind":%q,"name":%q}]}`, user, operation, kind, name))
	}
	allow("reader", "read", "group", "g")
	for _, topic := range serializerTopics {
		asAdmin(t, c, http.MethodPut, "/admin/v2/persistent/acme/shop/"+topic+"/partitions", "1")
		allow("writer", "write", "topic", topic)
		allow("reader", "read", "topic", topic)
	}
	for _, subject := range []string{"money-AVRO", "money-JSON", "shop/money.proto"} {
		allow("writer", "write", "topic", subject)
	}
	runSerializers(t, c, python, "writer", "reader")

	for path, want := range map[string]string{"/subjects": `^\[\]`, "/api/v1/registry/acme/shop/subjects": `"protobuf-value","shop/money.proto"`} {
		expectMatch(t, string(asAdmin(t, c, http.MethodGet, path, "")), want)
	}
}
