package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/support"
)

const aclsTool = "org.apache.kafka.tools.AclCommand"

func TestKafkasJavaToolsManageUsersACLsAndQuotas(t *testing.T) {
	c := harness.Run(t, harness.Secured(harness.Serve(3)))
	dir := t.TempDir()
	write := func(name, text string) string {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	tokenURL := "file://" + filepath.Join(dir, "token")
	jvm := startToolsFor(t, c, c.KafkaTLSAddrs()[0], "JAVA_TOOL_OPTIONS=-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls="+tokenURL)
	// as returns the flag that has a tool log in.
	as := func(name string, properties ...string) string {
		return " --command-config " + write(name, strings.Join(append(properties, "ssl.truststore.type=PEM", "ssl.truststore.location="+c.PKI.CAFile), "\n"))
	}
	withPassword := func(mechanism, module, user, password string) string {
		return as(user+mechanism+password, "security.protocol=SASL_SSL", "sasl.mechanism="+mechanism,
			fmt.Sprintf("sasl.jaas.config=org.apache.kafka.common.security.%s required username=%q password=%q;", module, user, password))
	}
	const scram = "scram.ScramLoginModule"
	admin, alice := withPassword("SCRAM-SHA-512", scram, harness.AdminUser, harness.AdminPassword), withPassword("SCRAM-SHA-256", scram, loginUser, loginPassword)
	const user = "--entity-type users --entity-name " + loginUser
	k := &kafkaTools{t, jvm}

	k.run(configsTool, user+" --alter --add-config SCRAM-SHA-256=[iterations=8192,password="+loginPassword+"]"+admin, `^Completed updating`)
	k.run(configsTool, user+" --alter --add-config-file "+write("alice.properties", "SCRAM-SHA-512=password="+loginPassword)+admin, `^Completed updating`)
	k.run(configsTool, "--entity-type users --describe"+admin, `'alice' are .*SCRAM-SHA-256=iterations=8192`, `'admin' are `)
	k.refused(topicsTool, "--list"+withPassword("SCRAM-SHA-256", scram, loginUser, "wrong"), `wrong user name or password`)
	k.refused(topicsTool, "--create --topic orders-1"+alice, `TopicAuthorizationException|not authorized`)
	k.refused(aclsTool, "--list"+alice, `ClusterAuthorizationException`)

	const grant = "--add --allow-principal User:alice "
	k.run(aclsTool, grant+"--producer --idempotent --transactional-id orders- --topic orders- --resource-pattern-type prefixed"+admin)
	k.run(aclsTool, grant+"--consumer --topic orders-1 --group readers"+admin)
	k.run(aclsTool, grant+"--operation All --topic * --allow-host 127.0.0.9"+admin)
	k.run(aclsTool, "--add --deny-principal User:* --operation Write --topic orders-closed"+admin)
	k.run(aclsTool, "--list --topic orders-1 --resource-pattern-type match"+admin,
		`name=orders-, patternType=PREFIXED`, `name=orders-1, patternType=LITERAL`, `principal=User:alice, host=127.0.0.9, operation=ALL, permissionType=ALLOW`)
	for _, topic := range []string{"orders-1", "orders-closed"} {
		k.await(topicsTool, "--create --topic "+topic+alice, `^Created topic`)
	}
	k.run(topicsTool, "--create --topic payroll"+admin)
	write("token", createToken(t, c, loginUser, time.Hour))
	var lines string
	for i, login := range []string{
		withPassword("PLAIN", "plain.PlainLoginModule", loginUser, loginPassword), alice, withPassword("SCRAM-SHA-512", scram, loginUser, loginPassword),
		as("bearer", "security.protocol=SASL_SSL", "sasl.mechanism="+byToken, "sasl.oauthbearer.token.endpoint.url="+tokenURL,
			"sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
			"sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;"),
		as("certified", "security.protocol=SSL", "ssl.keystore.type=PEM", "ssl.keystore.location="+write("alice.pem", clientPEM(t, c, loginUser))),
	} {
		if r := k.try(consoleProducer, "--sync --topic orders-1"+login, everyLogin[i]+"\n"); r.Status != 0 {
			t.Fatalf("%s: %+v", everyLogin[i], r)
		}
		lines += everyLogin[i] + "\n"
	}
	expectLines(t, k.run(consoleConsumer, "--topic orders-1 --group readers --from-beginning --max-messages 5"+alice), lines)
	expectLines(t, k.run(topicsTool, "--list"+alice), "orders-1\norders-closed\n")
	expectMatch(t, k.try(consoleProducer, "--sync --topic orders-closed"+alice, "denied\n").Err, `TopicAuthorizationException`)
	k.refused(groupsTool, "--describe --group others"+alice, `GroupAuthorizationException`)

	k.run(configsTool, user+" --alter --add-config producer_byte_rate=1048576,consumer_byte_rate=2097152"+admin, `^Completed updating`)
	k.run(configsTool, "--entity-type users --entity-default --entity-type clients --entity-name app --alter --add-config producer_byte_rate=4096"+admin, `^Completed updating`)
	k.run(configsTool, user+" --describe"+admin, `producer_byte_rate=1048576`, `consumer_byte_rate=2097152`)
	k.run(configsTool, "--entity-type users --entity-type clients --describe"+admin, `default user-principal, client-id 'app' are producer_byte_rate=4096`)
	k.refused(configsTool, user+" --alter --add-config request_percentage=50"+admin, `no quota named "request_percentage"`)
	k.run(configsTool, user+" --alter --delete-config producer_byte_rate"+admin)
	k.run(configsTool, user+" --describe"+admin, `are consumer_byte_rate=2097152.0$`)

	k.run(aclsTool, "--remove --force --topic orders-1 --resource-pattern-type match"+admin)
	k.await(topicsTool, "--list"+alice, `\A\s*\z`)
	k.run(configsTool, user+" --alter --delete-config SCRAM-SHA-256"+admin)
	k.refused(topicsTool, "--list"+alice, `wrong user name or password`)

	support.Record(t, support.Logins, "Java", strings.Join(everyLogin, ", "))
	support.Application(t, "`kafka-acls`", "4.4.0", "Over TLS with SCRAM: add, list and remove literal, prefixed, wildcard, host and deny rules, which then decide what a user may do")
	support.Application(t, "`kafka-configs`, with authentication", "4.4.0", "Over TLS with SCRAM: set, describe and delete SCRAM credentials and the quotas of users and client ids")
}
