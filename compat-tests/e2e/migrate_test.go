package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"sluice/compat-tests/harness"
)

const moverPassword = `the "mover's" secret`

// operator is the superuser of a node, and keeps all that it is told.
type operator struct {
	t    *testing.T
	node *harness.Node
	told strings.Builder
}

// run expects a status, and each of wants in the output however that is aligned.
func (o *operator) run(status int, line string, wants ...string) {
	o.t.Helper()
	must(o.t, o.try(status, line, wants...))
}

func (o *operator) try(status int, line string, wants ...string) error {
	binary, err := harness.Binary()
	must(o.t, err)
	cmd := harness.Command(bounded(o.t), binary, strings.Fields(line)...)
	cmd.Env = []string{"SLUICE_ADMIN_URL=" + o.node.HTTPAddr, "SLUICE_USER=" + harness.AdminUser, "SLUICE_PASSWORD=" + harness.AdminPassword}
	out, _ := cmd.CombinedOutput()
	o.told.Write(out)
	o.t.Logf("sluice %s\n%s", line, out)
	for _, want := range wants {
		if !strings.Contains(regexp.MustCompile(` +`).ReplaceAllString(string(out), " "), want) {
			return fmt.Errorf("%s: no %q in:\n%s", line, want, out)
		}
	}
	if got := cmd.ProcessState.ExitCode(); got != status {
		return fmt.Errorf("%s: status %d:\n%s", line, got, out)
	}
	return nil
}

func (o *operator) call(method, path, body string, status int, want string) {
	o.t.Helper()
	req, err := http.NewRequestWithContext(bounded(o.t), method, "http://"+o.node.HTTPAddr+"/api/v1"+path, strings.NewReader(body))
	must(o.t, err)
	req.SetBasicAuth(harness.AdminUser, harness.AdminPassword)
	resp, err := http.DefaultClient.Do(req)
	must(o.t, err)
	defer resp.Body.Close()
	reply, _ := io.ReadAll(resp.Body)
	if o.told.Write(reply); resp.StatusCode != status || !strings.Contains(string(reply), want) {
		o.t.Fatalf("%s %s %.200s: got %d %s; want %d %s", method, path, body, resp.StatusCode, reply, status, want)
	}
}

func (o *operator) kafka() *kgo.Client {
	return newClient(o.t, []string{o.node.KafkaAddr}, kgo.SASL(plain.Auth{User: harness.AdminUser, Pass: harness.AdminPassword}.AsMechanism()))
}

func TestMigrationFromASecuredSourceByTheCommands(t *testing.T) {
	sluiceOnly(t)
	secured := harness.Run(t, harness.Secured(harness.Standalone()))
	source := &operator{t: t, node: secured.Nodes[0]}
	target := &operator{t: t, node: harness.Run(t, harness.WithAuth(harness.Standalone())).Nodes[0]}
	there, here := source.kafka(), target.kafka()
	write := func(client *kgo.Client, topic string, offset int64) {
		t.Helper()
		r, err := client.ProduceSync(bounded(t), &kgo.Record{Topic: topic, Value: []byte("v")}).First()
		must(t, err)
		equal(t, "the offset in "+topic, r.Offset, offset)
	}
	_, err := kadm.NewClient(there).CreateTopics(bounded(t), 1, 1, nil, "orders", "returns", "unchosen")
	must(t, err)
	write(there, "orders", 0)
	write(there, "returns", 0)
	var commits kadm.Offsets
	commits.AddOffset("orders", 0, 1, -1)
	must(t, kadm.NewClient(there).CommitAllOffsets(bounded(t), "billing", commits))

	// The login has the rights that the runbook lists, and no others.
	source.call("PUT", "/users/mover", fmt.Sprintf(`{"password":%q}`, moverPassword), 204, "")
	for _, rule := range [][2]string{{"topic", "read"}, {"topic", "write"}, {"topic", "describe-configs"}, {"group", "read"}} {
		source.call("POST", "/namespaces/public/default/rules", fmt.Sprintf(`{"add":[{"principal":"mover","kind":%q,"operation":%q,"name":"*"}]}`, rule[0], rule[1]), 200, "")
	}
	file := filepath.Join(filepath.Dir(secured.PKI.CAFile), "client.properties")
	configure := func(password, trust string) {
		must(t, os.WriteFile(file, []byte("bootstrap.servers="+source.node.KafkaTLSAddr+"\r\nsecurity.protocol=SASL_SSL\r\nsasl.mechanism=SCRAM-SHA-512\r\n"+
			"sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\r\n  username=\"mover\" password=\""+
			strings.ReplaceAll(password, `"`, `\\"`)+"\";\r\nssl.truststore.location="+trust+"\r\n"), 0o600))
	}
	start := "migrate start --topics orders|returns --rate 10MiB --command-config " + file
	target.run(1, "migrate status", "has no migration")
	configure(moverPassword, "")
	target.run(1, start, "check the trust store")
	configure("wrong "+moverPassword, filepath.Base(secured.PKI.CAFile))
	target.run(1, start, "SASL_AUTHENTICATION_FAILED")
	pair, err := secured.PKI.Client("mover")
	must(t, err)
	must(t, os.WriteFile(file, fmt.Appendf(nil, "security.protocol=ssl\nssl.ca.location=%s\nssl.certificate.location=%s\nssl.key.location=%s", secured.PKI.CAFile, pair.CertFile, pair.KeyFile), 0o600))
	target.run(0, start+" --source "+source.node.KafkaTLSAddr, "orders")
	configure(moverPassword, filepath.Base(secured.PKI.CAFile))
	target.run(0, start, "orders", "10 MiB/s")

	const route = "/namespaces/public/default/migration"
	seeds := fmt.Sprintf(`"seeds":[%q]`, source.node.KafkaTLSAddr)
	target.call("PUT", route, `{"source":{`+seeds+`,"ssl":{}}}`, 400, "unknown field")
	target.call("PUT", route, `{"source":{"seeds":["mover:secret@`+source.node.KafkaTLSAddr+`"]}}`, 412, "not HOST:PORT")
	target.call("PUT", route, `{"source":{`+seeds+`,"tls":{"ca":"`+strings.Repeat("x", 1<<20)+`"}}}`, 412, "not PEM")
	target.call("POST", route+"/promote", "", 412, "topics is missing")
	target.call("POST", route+"/rollback", `{"topic":"orders"}`, 400, "unknown field")
	target.call("GET", "/namespaces/public/absent/migration", "", 404, "")

	eventually(t, func() error { return target.try(0, "migrate status", "orders following 1 0", "returns following 1 0") })
	write(here, "orders", 1)
	write(there, "orders", 2)
	target.run(0, "migrate verify", "orders 0 0 3 3 0", "Compared 4 records in 2 partitions", "1 group", "0 differences")
	target.run(1, "migrate finish", "neither promoted nor rolled back")
	target.run(1, "migrate promote --topics order", "no topic whose whole name matches")
	target.run(1, "migrate promote --all --source-lost", "the source answers")
	target.run(0, "migrate promote --all --quiet-for 100ms", "orders promoted", "returns promoted")
	write(here, "orders", 3)
	write(here, "returns", 1)
	target.run(0, "migrate rollback --topics returns", "returns rolled-back", "changed no offset")
	write(there, "returns", 2)
	write(there, "orders", 3)
	target.run(1, "migrate verify", "differs at offset 3", "since the promotion")

	secured.Kill()
	target.run(1, "migrate verify --patience 1s", "no progress for 1s", "source")
	target.run(0, "migrate finish", "Finished")
	target.run(1, "migrate status", "has no migration")
	write(here, "orders", 4)
	committed, err := kadm.NewClient(here).FetchOffsets(bounded(t), "billing")
	must(t, err)
	equal(t, "the group's commit", committed["orders"][0].At, 1)

	log, err := os.ReadFile(target.node.LogPath)
	must(t, err)
	if leak := regexp.MustCompile(`.*(mover's|mover:secret|PRIVATE KEY|unchosen).*`).FindString(string(log) + target.told.String()); leak != "" {
		t.Errorf("this was logged or shown: %s", leak)
	}
	for _, audited := range []string{`PUT /api/v1` + route + `.*source.*` + source.node.KafkaTLSAddr, route + `/promote.*done\W+true`, `DELETE /api/v1` + route} {
		if !regexp.MustCompile(audited).Match(log) {
			t.Errorf("the audit log lacks %s", audited)
		}
	}
}
