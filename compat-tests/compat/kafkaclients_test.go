package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/compat-tests/harness"
)

const clientSources = "testdata/clients/"

var everyCodec = []string{"none", "gzip", "snappy", "lz4", "zstd"}

func TestKafkaClientJava4(t *testing.T) {
	runJavaClient(t, "4.4.0", "ShareDriver", consumerProtocol|shareGroups|transactions)
}

func TestKafkaClientJava3(t *testing.T) {
	runJavaClient(t, "3.9.1", "Driver", consumerProtocol|transactions)
}

func runJavaClient(t *testing.T, version, class string, can ability) {
	pom, err := os.ReadFile(clientSources + "java/pom.xml")
	must(t, err)
	jars, err := harness.Classpath(t.Context(), "kafka-clients", []byte(strings.ReplaceAll(string(pom), "${kafka.version}", version)))
	must(t, err)
	classes := t.TempDir()
	output(t, harness.Command(bounded(t), "javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", jars, "-d", classes,
		"-sourcepath", clientSources+"java", clientSources+"java/"+class+".java"), "")
	kafkaClient{
		name: "Java", version: version, codecs: everyCodec, can: can | groupDeletion,
		start: func(t *testing.T, seeds []string) driver {
			return startDriver(t, harness.JavaTool(bounded(t), classes+string(filepath.ListSeparator)+jars, class, strings.Join(seeds, ",")))
		},
	}.run(t)
}

func TestKafkaClientLibrdkafka(t *testing.T) {
	runPythonClient(t, kafkaClientsVenv(t), "librdkafka_driver.py", "librdkafka", consumerProtocol|shareGroups|transactions|groupDeletion)
}

// Debian's binding is older than its library, and has no call to delete a group.
func TestKafkaClientDebiansLibrdkafka(t *testing.T) {
	runPythonClient(t, debiansPython(t), "librdkafka_driver.py", "librdkafka, Debian's", transactions)
}

// debiansPython returns one that has Debian's librdkafka.
func debiansPython(t *testing.T) string {
	const python = "/usr/bin/python3"
	if harness.Command(bounded(t), python, "-c", "import confluent_kafka").Run() != nil {
		installDebian(t, "python3-confluent-kafka")
	}
	return python
}

func TestKafkaClientKafkaPython(t *testing.T) {
	runPythonClient(t, kafkaClientsVenv(t), "kafka_python_driver.py", "kafka-python", transactions|groupDeletion)
}

func runPythonClient(t *testing.T, python, script, name string, can ability) {
	start := func(t *testing.T, seeds []string) *pipedDriver {
		return startDriver(t, harness.Command(bounded(t), python, "-B", clientSources+"python/"+script, strings.Join(seeds, ",")))
	}
	version, err := start(t, nil).ask("version")
	must(t, err)
	kafkaClient{
		name: name, version: strings.Join(version, " "), codecs: everyCodec, can: can,
		start: func(t *testing.T, seeds []string) driver { return start(t, seeds) },
	}.run(t)
}

// kafkaClientsVenv returns a Python that has the pinned clients.
func kafkaClientsVenv(t *testing.T) string {
	cache, err := os.UserCacheDir()
	must(t, err)
	venv := filepath.Join(cache, "sluice", "kafka-clients-venv")
	python := filepath.Join(venv, "bin", "python")
	if harness.Command(bounded(t), python, "-m", "pip", "--version").Run() != nil {
		output(t, harness.Command(bounded(t), "python3", "-m", "venv", "--clear", venv), "")
	}
	output(t, harness.Command(bounded(t), python, "-m", "pip", "install", "--quiet", "-r", clientSources+"python/requirements.txt"), "")
	return python
}

// installKafkajs returns a directory that has it, and the programs that drive it.
func installKafkajs(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"package.json", "package-lock.json", "driver.js", "login.js"} {
		text, err := os.ReadFile(clientSources + "node/" + name)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, name), text, 0o644))
	}
	output(t, harness.Command(bounded(t), "npm", "ci", "--prefix", dir, "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund"), "")
	return dir
}

func TestKafkaClientKafkajs(t *testing.T) {
	dir := installKafkajs(t)
	version := output(t, harness.Command(bounded(t), "node", "-p", "require(process.argv[1]).version", dir+"/node_modules/kafkajs/package.json"), "")
	kafkaClient{
		name: "kafkajs", version: strings.TrimSpace(version), codecs: everyCodec[:2], can: transactions | groupDeletion,
		start: func(t *testing.T, seeds []string) driver {
			return startDriver(t, harness.Command(bounded(t), "node", filepath.Join(dir, "driver.js"), strings.Join(seeds, ",")))
		},
	}.run(t)
}

func TestKafkaClientFranzGo(t *testing.T) {
	kafkaClient{
		name: "franz-go", version: moduleVersion(t, "github.com/twmb/franz-go/pkg/kgo"), codecs: everyCodec,
		can: consumerProtocol | shareGroups | transactions | groupDeletion, start: startFranz,
	}.run(t)
}

func TestKafkaClientSarama(t *testing.T) {
	kafkaClient{
		name: "sarama", version: moduleVersion(t, "github.com/IBM/sarama"), codecs: everyCodec,
		can: transactions | groupDeletion, start: startSarama,
	}.run(t)
}

// kafka-go has no transactional producer, and its reader does not drop aborted records.
func TestKafkaClientKafkaGo(t *testing.T) {
	kafkaClient{
		name: "kafka-go", version: moduleVersion(t, "github.com/segmentio/kafka-go"), codecs: everyCodec,
		can: groupDeletion, start: startKafkaGo,
	}.run(t)
}
