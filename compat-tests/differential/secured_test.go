package differential

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/support"
)

var securedScenarios = []scenario{
	{"login", 3, playLogin},
	{"acls", 6, playACLs},
	{"decisions", 30, playDecisions},
}

func TestLoginsAndACLDecisionsAreKafkas(t *testing.T) {
	admin := plain.Auth{User: harness.AdminUser, Pass: harness.AdminPassword}.AsMechanism()
	sluice := harness.Run(t, harness.WithAuth(harness.Standalone("--initial-rebalance-delay", "0s"))).KafkaAddrs()[0]
	versions := advertised(t, sluice)
	file := ""
	if *reference != "" {
		file = *reference + ".secured"
	}
	want := kafkaTranscripts(t, file, func() transcripts {
		kafka, addr := runSecuredKafka(t)
		defer kafka.Kill()
		return playAll(t, conn{addr: addr, login: admin}, versions, securedScenarios)
	})
	expectSame(t, want, playAll(t, conn{addr: sluice, login: admin}, versions, securedScenarios), "secured.yaml")
	if *only == "" {
		expectBothDecisions(t, versions, want)
		support.Application(t, "Apache Kafka with SASL and `StandardAuthorizer`, as the reference of the differential test", "4.4.0",
			"Gave the same errors, listings and authorized operations under random sets of ACLs, and the same replies to logins and ACL calls, but for the known differences")
	}
}

// runSecuredKafka returns the address of its SASL listener. It keeps its plain one for itself.
func runSecuredKafka(t *testing.T) (kafka *harness.Cluster, addr string) {
	const module = "listener.name.sasl.%s.sasl.jaas.config=org.apache.kafka.common.security.%s required %s;"
	layout := kafkaLayout(t,
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users=User:ANONYMOUS;User:"+harness.AdminUser,
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_PLAINTEXT",
		"listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		fmt.Sprintf(module, "plain", "plain.PlainLoginModule", fmt.Sprintf("user_%s=%q", harness.AdminUser, harness.AdminPassword)),
		fmt.Sprintf(module, "scram-sha-256", "scram.ScramLoginModule", ""),
		fmt.Sprintf(module, "scram-sha-512", "scram.ScramLoginModule", ""),
		fmt.Sprintf(module, "oauthbearer", "oauthbearer.OAuthBearerLoginModule", `unsecuredLoginStringClaim_sub="broker"`))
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

// as has play use a new connection, which logs in with login unless that is nil.
func (p *player) as(login sasl.Mechanism, play func()) {
	own := p.conn
	p.conn = &conn{addr: own.addr, login: login}
	defer func() {
		p.conn.close()
		p.conn = own
	}()
	play()
}

func handshake(mechanism string) kmsg.Request {
	return &kmsg.SASLHandshakeRequest{Mechanism: mechanism}
}

func authenticate(message string) kmsg.Request {
	return &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(message)}
}

// playUnsecured is for servers with neither SASL nor an authorizer.
func playUnsecured(p *player) {
	p.ask("plain", handshake("PLAIN"))
	p.ask("plain", authenticate("\x00a\x00b"))
	p.ask("all", describeACLs(everyACL))
	p.ask("new", createACLs(p.randomACL(p.name("user"))))
	p.ask("all", deleteACLs(everyACL))
}

func playLogin(p *player) {
	p.narrow(kmsg.SASLHandshake, 1, 1)
	user, right := p.name("user"), "\x00"+harness.AdminUser+"\x00"+harness.AdminPassword
	p.prepare(setCredentials(credential(user, 1, 4096)))
	p.settle()
	for _, c := range []struct {
		name  string
		steps []kmsg.Request
	}{
		{"right", []kmsg.Request{handshake("PLAIN"), authenticate(right)}},
		{"as itself", []kmsg.Request{handshake("PLAIN"), authenticate(harness.AdminUser + right)}},
		{"as another", []kmsg.Request{handshake("PLAIN"), authenticate(user + right)}},
		{"wrong", []kmsg.Request{handshake("PLAIN"), authenticate(right + "x")}},
		{"malformed", []kmsg.Request{handshake("PLAIN"), authenticate("x")}},
		{"once more", []kmsg.Request{handshake("PLAIN"), authenticate(right), authenticate(right)}},
		{"again", []kmsg.Request{handshake("PLAIN"), authenticate(right), handshake("PLAIN"), authenticate(right)}},
		{"unknown mechanism", []kmsg.Request{handshake("GSSAPI")}},
		{"two handshakes", []kmsg.Request{handshake("PLAIN"), handshake("PLAIN")}},
		{"no handshake", []kmsg.Request{authenticate(right)}},
		{"no login", nil},
		{"wrong proof", []kmsg.Request{handshake("SCRAM-SHA-256"), authenticate("n,,n=" + user + ",r=abc"), authenticate("c=biws,r=abc,p=AAAA")}},
		{"unknown user", []kmsg.Request{handshake("SCRAM-SHA-256"), authenticate("n,,n=nobody,r=abc")}},
		{"bad token", []kmsg.Request{handshake("OAUTHBEARER"), authenticate("n,,\x01auth=Bearer a.b.c\x01\x01"), authenticate("\x01")}},
		{"no token", []kmsg.Request{handshake("OAUTHBEARER"), authenticate("n,,")}},
	} {
		p.as(nil, func() {
			for _, req := range c.steps {
				p.ask(c.name, req)
			}
			if c.name != "unknown user" {
				p.ask(c.name, &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeout})
			}
		})
	}
}
