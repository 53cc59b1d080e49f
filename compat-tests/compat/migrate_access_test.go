package compat

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"github.com/twmb/franz-go/pkg/sr"

	"sluice/compat-tests/harness"
)

// runGuardedKafka returns the address of a listener for SCRAM. Whoever uses the plain one is a superuser.
func runGuardedKafka(t *testing.T) (kafka *harness.Cluster, addr string) {
	const module = "listener.name.sasl.scram-sha-%d.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;"
	layout := func(dir string) (*harness.Cluster, error) {
		return harness.NewKafka(t.Context(), dir, 1, "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS",
			"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_PLAINTEXT", "listener.name.sasl.sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512",
			fmt.Sprintf(module, 256), fmt.Sprintf(module, 512), "offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1")
	}
	kafka = harness.Run(t, harness.With(layout, func(c *harness.Cluster, _ string) error {
		file := c.Nodes[0].DataDir + ".properties"
		properties, err := os.ReadFile(file)
		if err == nil {
			addr, err = c.ReserveAddr()
		}
		if err != nil {
			return err
		}
		return os.WriteFile(file, []byte(strings.ReplaceAll(string(properties), "listeners=PLAINTEXT", "listeners=SASL://"+addr+",PLAINTEXT")), 0o644)
	}))
	return kafka, addr
}

func TestClientsKeepTheirPasswordsRightsAndSchemasWhenTheyLeaveKafka(t *testing.T) {
	kafka, guarded := runGuardedKafka(t)
	registry, c := harness.RunStandalone(t), harness.Run(t, harness.WithAuth(harness.Standalone()))
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	dial := func(addr string, opts ...kgo.Opt) *kgo.Client {
		client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(addr))...)
		must(t, err)
		t.Cleanup(client.Close)
		return client
	}
	done := func(_ any, err error) { t.Helper(); must(t, err) }
	soon := func(what string, try func() error) {
		t.Helper()
		for err := try(); err != nil; err = try() {
			if time.Sleep(100 * time.Millisecond); ctx.Err() != nil {
				t.Fatalf("%s: %v", what, err)
			}
		}
	}
	write := func(name, text string) string {
		path := filepath.Join(t.TempDir(), name)
		must(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	migrate := func(args ...string) (string, error) {
		binary, err := harness.Binary()
		must(t, err)
		cmd := harness.Command(ctx, binary, append([]string{"migrate", "--user", harness.AdminUser, "--admin-url", "http://" + c.Nodes[0].HTTPAddr}, args...)...)
		cmd.Env = append(os.Environ(), "SLUICE_PASSWORD="+harness.AdminPassword)
		out, err := cmd.CombinedOutput()
		t.Logf("migrate %s:\n%s", args[0], out)
		return string(out), err
	}
	succeed := func(args ...string) string {
		t.Helper()
		out, err := migrate(args...)
		must(t, err)
		return out
	}

	root := dial(kafka.KafkaAddrs()[0])
	there := kadm.NewClient(root)
	done(there.CreateTopic(ctx, 1, 1, map[string]*string{"retention.ms": new("86400000"), "unclean.leader.election.enable": new("true")}, "orders"))
	done(there.CreateTopic(ctx, 1, 1, nil, "payroll"))
	done(there.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{
		{User: "mover", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: "moves"},
		{User: "alice", Mechanism: kadm.ScramSha512, Iterations: 8192, Password: "alice's own"},
		{User: "bob", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "bob's own"},
	}))
	acls := func() *kadm.ACLBuilder { return kadm.NewACLs().ResourcePatternType(kadm.ACLPatternLiteral) }
	bobs := acls().Allow("User:bob").AllowHosts("*").Topics("payroll").Operations(kadm.OpWrite)
	for _, b := range []*kadm.ACLBuilder{
		acls().Allow("User:mover").Topics("*").Groups("*").Operations(kadm.OpRead, kadm.OpWrite, kadm.OpDescribeConfigs),
		acls().Allow("User:mover").Clusters().TransactionalIDs("*").Operations(kadm.OpDescribe, kadm.OpDescribeConfigs),
		acls().Allow("User:alice").Topics("ord").ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpWrite),
		acls().Deny("Group:contractors").Topics("payroll").Operations(kadm.OpRead),
		bobs,
	} {
		done(there.CreateACLs(ctx, b))
	}
	done(there.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{
		{Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("alice")}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1 << 20}, {Key: "request_percentage", Value: 50}}},
		{Entity: kadm.ClientQuotaEntity{{Type: "ip"}}, Ops: []kadm.AlterClientQuotaOp{{Key: "connection_creation_rate", Value: 1000}}},
	}))
	produce := func(client *kgo.Client, topic string) error {
		return client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte("record")}).FirstErr()
	}
	must(t, produce(root, "orders"))
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: "orders", At: 1, LeaderEpoch: -1})
	soon("committing", func() error { return there.CommitAllOffsets(ctx, "billing", offsets) })
	txn := dial(kafka.KafkaAddrs()[0], kgo.TransactionalID("payer"), kgo.TransactionTimeout(5*time.Minute))
	must(t, errors.Join(txn.BeginTransaction(), produce(txn, "payroll")))
	schemasAt := func(c *harness.Cluster) *sr.Client {
		client, err := sr.NewClient(sr.URLs("http://"+c.Nodes[0].HTTPAddr), sr.BasicAuth(harness.AdminUser, harness.AdminPassword))
		must(t, err)
		return client
	}
	record := func(name string) sr.Schema {
		return sr.Schema{Schema: fmt.Sprintf(`{"type":"record","name":%q,"fields":[]}`, name)}
	}
	done(schemasAt(registry).CreateSchema(ctx, "orders-value", record("Order")))

	source := []string{"--source", guarded, "--registry", "http://" + registry.Nodes[0].HTTPAddr, "--command-config", write("client.properties",
		"security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-512\n"+
			`sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="mover" password="moves";`)}
	here := kadm.NewClient(dial(c.KafkaAddrs()[0], kgo.SASL(scram.Auth{User: harness.AdminUser, Pass: harness.AdminPassword}.AsSha512Mechanism())))
	contents := func(admin *kadm.Client) string {
		topics, err := admin.ListTopicsWithInternal(ctx)
		must(t, err)
		groups, err := admin.ListGroups(ctx)
		must(t, err)
		rules, err := admin.DescribeACLs(ctx, kadm.NewACLs().AnyResource().ResourcePatternType(kadm.ACLPatternAny).Allow().AllowHosts().Deny().DenyHosts().Operations())
		must(t, err)
		quotas, err := admin.DescribeClientQuotas(ctx, false, nil)
		must(t, err)
		return fmt.Sprint(topics.Names(), groups.Groups(), len(rules[0].Described), len(quotas))
	}
	before := contents(there) + contents(here)
	expectMatch(t, succeed(append([]string{"plan"}, source...)...), `orders +1 +\d+ B .*retention.ms=86400000`, `billing +1 +no`, `alice +\* +allow +write +topic +ord \(prefix\)`,
		`alice +- +1.0 MiB/s`, `orders-value +1 +0`, `Group:contractors.*NOT ENFORCED`, `super.users`, `request_percentage`, `quota of ip <default>`,
		`user alice: it has no password here`, `topic orders: with unclean`, `transactional id payer`)
	expectLines(t, contents(there)+contents(here), before)
	must(t, txn.EndTransaction(ctx, kgo.TryCommit))

	// Nobody knows alice's password, so it comes from Kafka's metadata.
	dump, err := harness.KafkaTool(ctx, "org.apache.kafka.tools.DumpLogSegments", "--cluster-metadata-decoder", "--files",
		filepath.Join(kafka.Nodes[0].DataDir, "__cluster_metadata-0", "00000000000000000000.log"))
	must(t, err)
	alices := regexp.MustCompile(`.*SCRAM_CREDENTIAL.*"alice".*\n`).FindString(output(t, dump, ""))
	expectMatch(t, succeed(slices.Concat([]string{"start", "--users", write("users", alices)}, source)...), `orders`, `NOT ENFORCED`)
	out, err := migrate("verify")
	if expectMatch(t, out, `user bob: it has no password here`, `not carried over: ACL DENY Group:contractors`); err == nil {
		t.Fatal("verify passed without one of the users")
	}
	succeed(slices.Concat([]string{"start", "--users", write("users", alices+"bob:bob's own\n")}, source)...)
	expectMatch(t, succeed("verify"), `12 ACLs, 1 quota, 3 users and 1 schema`)

	alice := dial(c.KafkaAddrs()[0], kgo.SASL(scram.Auth{User: "alice", Pass: "alice's own"}.AsSha512Mechanism()))
	bob := dial(c.KafkaAddrs()[0], kgo.SASL(scram.Auth{User: "bob", Pass: "bob's own"}.AsSha256Mechanism()))
	must(t, errors.Join(produce(alice, "orders"), produce(bob, "payroll")))
	if err := produce(alice, "payroll"); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Fatalf("alice wrote to payroll: %v", err)
	}
	done(there.DeleteACLs(ctx, bobs))
	soon("bob loses his right", func() error {
		if err := produce(bob, "payroll"); !errors.Is(err, kerr.TopicAuthorizationFailed) {
			return fmt.Errorf("his write gave %v", err) //nolint:errorlint // it may be nil
		}
		return nil
	})

	// A schema is here as soon as it is asked for.
	for _, name := range []string{"A", "B", "C"} {
		made, err := schemasAt(registry).CreateSchema(ctx, name, record(name))
		must(t, err)
		done(schemasAt(c).SchemaByID(ctx, made.ID))
		done(schemasAt(c).CreateSchema(ctx, name, record(name)))
	}
	_, err = schemasAt(c).CreateSchema(ctx, "new", record("New"))
	expectMatch(t, fmt.Sprint(err), `register new ones there`)

	expectMatch(t, succeed("promote", "--all", "--quiet-for", "1s"), `NOT ENFORCED`)
	kafka.Kill()
	succeed("finish")
	must(t, produce(alice, "orders"))
	if made, err := schemasAt(c).CreateSchema(ctx, "new", record("New")); err != nil || made.ID <= 4 {
		t.Fatalf("a new schema got %+v, %v", made, err)
	}
}
