package node

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"sluice/internal/config"
	"sluice/metadata"
)

func checked(t *testing.T, line string, environ ...string) (*Settings, error) {
	t.Helper()
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	flags.String(config.FileFlag, "", "")
	s := Serve(flags)
	if err := flags.Parse(strings.Fields("--cluster east --node-id 1 --etcd-members 1=127.0.0.1:1 " + line)); err != nil {
		t.Fatal(err)
	}
	if _, err := config.Load(flags, environ); err != nil {
		return nil, err
	}
	return s, s.check()
}

func TestSettingThatCannotWorkOrWouldDoNothingIsRefused(t *testing.T) {
	const secure = "--http-tls-addr :1 --tls-cert c --tls-key k "
	for line, want := range map[string]string{
		"--anonymous-role guest":                                         "--anonymous-role: it does nothing without --auth",
		"--audit-log a":                                                  "--audit-log: it needs --auth",
		"--auth --audit-log-max-bytes 1M":                                "--audit-log-max-bytes: it does nothing",
		"--tls-cert c --tls-key k":                                       "--tls-cert: it does nothing without a TLS listener",
		"--auth --tls-client-ca a":                                       "--tls-client-ca: it does nothing without a TLS listener",
		secure + "--tls-client-ca a":                                     "--tls-client-ca: it does nothing without --auth",
		secure + "--auth --tls-principal subject":                        "--tls-principal: it does nothing",
		"--pulsar-tls-addr :1 --tls-cert c":                              "--pulsar-tls-addr: a TLS listener needs",
		"--listener a=kafka+tls://:1":                                    "--listener: a TLS listener needs",
		"--listener kafka://:1":                                          "is not NAME=PROTOCOL://",
		"--listener a=kafka://h":                                         "is not NAME=PROTOCOL://",
		"--listener =kafka://:1":                                         "is not a name",
		"--listener tls=kafka://:1":                                      "belongs to --kafka-tls-addr",
		"--listener a=amqp://:1":                                         "is not kafka, pulsar or http",
		"--listener a=kafka://:1/0.0.0.0":                                "that clients can dial",
		"--listener a=kafka://:1/h:0":                                    "that clients can dial",
		"--listener a=kafka://:1/h:99999":                                "that clients can dial",
		"--listener a=kafka://:1,a=kafka://:2":                           "two addresses for kafka",
		secure + "--listener a=kafka://:1,a=http+tls://:2":               "TLS for one protocol and not for another",
		"--peer-cert c --peer-key k":                                     "--peer-cert: it needs --peer-ca too",
		"--peer-cert-name n":                                             "--peer-cert-name: it does nothing",
		"--cluster-secret-file s --peer-cert c --peer-key k --peer-ca a": "not both",
		"--etcd-key k":                                                   "--etcd-key: it needs --etcd-cert too",
		"--etcd-ca a --etcd http://h:1":                                  "--etcd-ca: it is for an external etcd",
		"--etcd-cert c --etcd-key k":                                     "--etcd-cert: it is for an external etcd",
	} {
		if _, err := checked(t, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestNamedListenersComeFromAnySourceAndAreRegistered(t *testing.T) {
	items := []string{"out=kafka://127.0.0.1:0/kafka.example:19092", "out=pulsar://127.0.0.1:0/[2001:db8::1]:1", "ops=http://127.0.0.1:0/ops.example:80"}
	file := filepath.Join(t.TempDir(), "sluice.yaml")
	if err := os.WriteFile(file, []byte("listener:\n  - "+strings.Join(items, "\n  - ")), 0o600); err != nil {
		t.Fatal(err)
	}
	for line, variable := range map[string]string{
		"--listener " + strings.Join(items, " --listener "): "SLUICE_ADMIN_PASSWORD=x",
		"--config " + file: "SLUICE_ETCD_PORT=tcp://192.0.2.1:2379", // from Kubernetes
		"":                 "SLUICE_LISTENER=" + strings.Join(items, ","),
	} {
		s, err := checked(t, "--kafka-addr= --pulsar-addr= --http-addr= --advertise-host inside "+line, variable)
		if err != nil {
			t.Fatal(err)
		}
		n := &Node{settings: s}
		err = n.listenForClients(t.Context())
		want := []metadata.Listener{{Name: "out", Kafka: "kafka.example:19092", Pulsar: "[2001:db8::1]:1"}, {Name: "ops", HTTP: "ops.example:80"}}
		if got := n.registration(); err != nil || got.KafkaAddr != "" || !reflect.DeepEqual(got.Listeners, want) {
			t.Errorf("%q: %+v, %v", line, got, err)
		}
		n.Close()
	}
}

func FuzzParseListener(f *testing.F) {
	f.Add("outside=kafka+tls://0.0.0.0:9094/example.com:19094")
	f.Add("a=http://[::1]:0/[::1]")
	f.Fuzz(func(t *testing.T, text string) {
		l, err := parseListener(text)
		if _, _, ok := splitAddr(l.Addr); err == nil && (!ok || l.Name == metadata.PlainListener || l.Name == metadata.TLSListener) {
			t.Errorf("took %+v", l)
		}
	})
}
