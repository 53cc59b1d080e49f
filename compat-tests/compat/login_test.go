package compat

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/support"
)

const (
	loginUser     = "alice"
	loginPassword = "a-password-for-tests"
	// briefToken is the lifetime of the tokens that a client must outlast.
	briefToken = 4 * time.Second

	byToken       = "OAUTHBEARER"
	byCertificate = "certificate"
)

var everyLogin = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", byToken, byCertificate}

// A loginOrder has a client log in over TLS, and write to a topic once and then for a while.
type loginOrder struct {
	cluster   *harness.Cluster
	mechanism string
	secret    string // a file with the password, the latest token, or a certificate and its key
	topic     string
	lasting   time.Duration
}

func (o loginOrder) readSecret() string {
	secret, _ := os.ReadFile(o.secret) // without it the login fails
	return string(secret)
}

// run gives the order to a program, as its last arguments.
func (o loginOrder) run(ctx context.Context, program string, args ...string) error {
	return outcomeOf(harness.Command(ctx, program, append(args,
		strings.Join(o.cluster.KafkaTLSAddrs(), ","), o.cluster.PKI.CAFile, o.mechanism, o.secret, o.topic, fmt.Sprint(o.lasting.Seconds()))...))
}

func outcomeOf(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %.4000s", err, out)
	}
	return nil
}

func (o loginOrder) repeat(send func() error) error {
	for until := time.Now().Add(o.lasting); ; time.Sleep(50 * time.Millisecond) {
		if err := send(); err != nil || time.Now().After(until) {
			return err
		}
	}
}

func TestKafkaClientsLogIn(t *testing.T) {
	c := harness.Run(t, harness.Secured(harness.Standalone()))
	asAdmin(t, c, http.MethodPut, "/api/v1/users/"+loginUser, fmt.Sprintf(`{"password":%q}`, loginPassword))
	asAdmin(t, c, http.MethodPost, "/api/v1/namespaces/public/default/rules",
		`{"add":[{"principal":"alice","operation":"write","kind":"topic","name":"*"}]}`)
	python := func(interpreter, library string) func(context.Context, loginOrder) error {
		return func(ctx context.Context, o loginOrder) error {
			return o.run(ctx, interpreter, "-B", clientSources+"python/login.py", library)
		}
	}
	noTokens := slices.DeleteFunc(slices.Clone(everyLogin), func(m string) bool { return m == byToken })
	venv, kafkajs := kafkaClientsVenv(t), installKafkajs(t)
	needDebian(t, "kcat")
	for _, client := range []struct {
		name  string
		can   []string
		write func(context.Context, loginOrder) error
	}{
		{"franz-go", everyLogin, logInFranz},
		{"sarama", everyLogin, logInSarama},
		{"kafka-go", noTokens, logInKafkaGo},
		{"librdkafka", everyLogin, python(venv, "librdkafka")},
		{"librdkafka, Debian's", everyLogin, python(debiansPython(t), "librdkafka")},
		{"kcat", noTokens, logInKcat},
		{"kafka-python", everyLogin, python(venv, "kafka-python")},
		{"kafkajs", everyLogin, func(ctx context.Context, o loginOrder) error {
			return o.run(ctx, "node", filepath.Join(kafkajs, "login.js"))
		}},
	} {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			checkLogins(t, c, client.can, client.write)
			support.Record(t, support.Logins, client.name, strings.Join(client.can, ", "))
		})
	}
}

func checkLogins(t *testing.T, c *harness.Cluster, mechanisms []string, write func(context.Context, loginOrder) error) {
	admin := kadm.NewClient(goClient(t, c, kgo.SASL(plain.Auth{User: harness.AdminUser, Pass: harness.AdminPassword}.AsMechanism())))
	order := loginOrder{cluster: c, secret: filepath.Join(t.TempDir(), "secret")}
	order.topic = strings.NewReplacer("/", "-", ",", "", "'", "").Replace(t.Name())
	_, err := admin.CreateTopic(bounded(t), 1, -1, nil, order.topic)
	must(t, err)
	setSecret := func(secret string) {
		must(t, os.WriteFile(order.secret+".new", []byte(secret), 0o600))
		must(t, os.Rename(order.secret+".new", order.secret))
	}
	for i, mechanism := range mechanisms {
		switch order.mechanism = mechanism; mechanism {
		case byToken:
			setSecret(createToken(t, c, loginUser, time.Hour))
		case byCertificate:
			setSecret(clientPEM(t, c, loginUser))
		default:
			setSecret(loginPassword)
		}
		if err := write(bounded(t), order); err != nil {
			t.Fatalf("%s: %v", mechanism, err)
		}
		ends, err := admin.ListEndOffsets(bounded(t), order.topic)
		if end, _ := ends.Lookup(order.topic, 0); err != nil || end.Offset != int64(i+1) {
			t.Fatalf("%s: the topic ends at %d: %v", mechanism, end.Offset, err)
		}
	}
	if !slices.Contains(mechanisms, byToken) {
		return
	}
	order.mechanism, order.lasting = byToken, 2*briefToken
	done := make(chan error, 1)
	setSecret(createToken(t, c, loginUser, briefToken))
	go func() { done <- write(bounded(t), order) }()
	for {
		select {
		case err := <-done:
			must(t, err)
			return
		case <-time.After(briefToken / 8):
			setSecret(createToken(t, c, loginUser, briefToken))
		}
	}
}

func logInKcat(ctx context.Context, o loginOrder) error {
	settings := []string{"security.protocol=SASL_SSL", "sasl.mechanism=" + o.mechanism, "sasl.username=" + loginUser, "sasl.password=" + o.readSecret()}
	if o.mechanism == byCertificate {
		settings = []string{"security.protocol=SSL", "ssl.certificate.location=" + o.secret, "ssl.key.location=" + o.secret}
	}
	cmd := harness.Command(ctx, "kcat", "-P", "-b", o.cluster.KafkaTLSAddrs()[0], "-t", o.topic, "-X", "ssl.ca.location="+o.cluster.PKI.CAFile)
	for _, setting := range settings {
		cmd.Args = append(cmd.Args, "-X", setting)
	}
	cmd.Stdin = strings.NewReader("hello\n")
	return outcomeOf(cmd)
}

// asAdmin calls the HTTP API as the superuser, and returns the body of its success.
func asAdmin(t *testing.T, c *harness.Cluster, method, path, body string) []byte {
	t.Helper()
	req, err := http.NewRequestWithContext(bounded(t), method, "http://"+c.Nodes[0].HTTPAddr+path, strings.NewReader(body))
	must(t, err)
	req.Header.Set("Content-Type", "application/json")
	req.SetBasicAuth(harness.AdminUser, harness.AdminPassword)
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %s: %s (%v)", method, path, resp.Status, answer, err)
	}
	return answer
}

func createToken(t *testing.T, c *harness.Cluster, user string, lifetime time.Duration) string {
	t.Helper()
	var made struct{ Token string }
	must(t, json.Unmarshal(asAdmin(t, c, http.MethodPost, "/api/v1/users/"+user+"/tokens", fmt.Sprintf(`{"lifetimeSeconds":%.0f}`, lifetime.Seconds())), &made))
	return made.Token
}

// clientPEM is a new key, and its certificate.
func clientPEM(t *testing.T, c *harness.Cluster, user string) (pem string) {
	t.Helper()
	pair, err := c.PKI.Client(user)
	must(t, err)
	for _, file := range []string{pair.KeyFile, pair.CertFile} {
		text, err := os.ReadFile(file)
		must(t, err)
		pem += string(text)
	}
	return pem
}
