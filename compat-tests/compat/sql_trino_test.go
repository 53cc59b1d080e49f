package compat

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"sluice/compat-tests/harness"
)

func TestTrinoLogsInOverTLS(t *testing.T) {
	const password = `a "pass\word" ${with} #: é`
	c := harness.Run(t, harness.Secured(harness.Standalone()))
	node := c.Nodes[0]
	admin := newSQLUser(t, node, "SLUICE_USER="+harness.AdminUser, "SLUICE_PASSWORD="+harness.AdminPassword, "SLUICE_NEW_PASSWORD="+password)
	admin.run("tenants", "create", "acme")
	admin.run("namespaces", "create", "acme/shop")
	admin.run("users", "create", "owner", "--home", "acme/shop", "--role", "superuser")
	admin.run("users", "create", "ann", "--home", "acme/shop")
	admin.run("acls", "add", "acme/shop", "--principal", "ann", "--operation", "read", "--topic", "orders")

	// The default namespace has another schema under the same id, and a topic of the same name.
	admin.run("topics", "create", "orders")
	registerAvro(t, node, "orders", flightSchema)
	owner := newSQLUser(t, node, "SLUICE_USER=owner", "SLUICE_PASSWORD="+password)
	asOwner := kgo.SASL(plain.Auth{User: "owner", Pass: password}.AsMechanism())
	var prefix []byte
	schema, err := json.Marshal(map[string]string{"schema": firstOrder})
	must(t, err)
	order := func(topic string, n int) *kgo.Record {
		return avroRecord(t, topic, prefix, firstOrder, map[string]any{"n": n, "buyer": map[string]any{"name": "Ann"}})
	}
	for _, topic := range []string{"orders", "salaries"} {
		owner.run("topics", "create", topic)
		var registered struct{ ID byte }
		must(t, json.Unmarshal(change(t, node, http.MethodPost, "/api/v1/registry/acme/shop/subjects/"+topic+"-value/versions", string(schema)), &registered))
		prefix = []byte{0, 0, 0, 0, registered.ID}
		must(t, goClient(t, c, asOwner).ProduceSync(bounded(t), order(topic, 1)).FirstErr())
	}
	open := goClient(t, c, asOwner, kgo.TransactionalID("open"), kgo.TransactionTimeout(10*time.Minute))
	must(t, open.BeginTransaction())
	must(t, open.ProduceSync(bounded(t), order("orders", 2)).FirstErr())

	pair, err := c.PKI.Client("ann")
	must(t, err)
	secure := []string{"SLUICE_ADMIN_URL=https://" + node.HTTPTLSAddr, "SLUICE_CA_FILE=" + c.PKI.CAFile}
	for name, login := range map[string][]string{
		"by password":    {"SLUICE_USER=ann", "SLUICE_PASSWORD=" + password},
		"by certificate": {"SLUICE_CLIENT_CERT=" + pair.CertFile, "SLUICE_CLIENT_KEY=" + pair.KeyFile},
	} {
		t.Run(name, func(t *testing.T) {
			trino := harness.RunTrino(t, append(login, secure...))
			expectLines(t, trinoRows(t, trino, "SHOW TABLES"), sqlRow("orders"))
			expectLines(t, trinoRows(t, trino, "SELECT _partition_offset, n, buyer.name FROM orders"), sqlRow(0, 1, "Ann"))
			java := expectOnlyLoopback(t, trino)
			if log := logOf(t, trino); strings.Contains(log, `pass\`) || strings.Contains(log, "PRIVATE KEY") {
				t.Errorf("the log has a secret:\n%s", log)
			}

			must(t, trino.Stop(bounded(t)))
			if _, err := os.Stat("/proc/" + java); err == nil {
				t.Error("Java outlived the command")
			}
			if left, _ := os.ReadDir(trino.DataDir); len(left) > 0 {
				t.Errorf("the command left %v", left)
			}
		})
	}

	launcher, err := harness.Trino(t.Context())
	must(t, err)
	out, _ := newSQLUser(t, node, "SLUICE_TOKEN="+createToken(t, c, "ann", time.Hour)).command("sql", "trino", "--trino", launcher).CombinedOutput()
	expectMatch(t, string(out), "a token cannot be passed")
}

// expectOnlyLoopback returns the process id of Trino's JVM.
func expectOnlyLoopback(t *testing.T, trino *harness.Node) (pid string) {
	sockets := output(t, harness.Command(bounded(t), "ss", "--listening", "--tcp", "--numeric", "--processes", "--no-header"), "")
	port := trino.HTTPAddr[strings.LastIndex(trino.HTTPAddr, ":"):]
	match := regexp.MustCompile(port + ` .*pid=(\d+),`).FindStringSubmatch(sockets)
	if match == nil {
		t.Fatalf("nothing listens at %s:\n%s", port, sockets)
	}
	for line := range strings.Lines(sockets) {
		ours := strings.Contains(line, "pid="+match[1]+",") || strings.Contains(line, fmt.Sprint("pid=", trino.Pid(), ","))
		if ours && !strings.Contains(strings.Fields(line)[3], "127.0.0.1") {
			t.Errorf("it listens beyond loopback: %s", line)
		}
	}
	return match[1]
}
