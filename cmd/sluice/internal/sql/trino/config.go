package trino

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	shipped "sluice/deploy/trino"
)

// Catalog is the name of the cluster's catalog.
const Catalog = "sluice"

const configFile, authoritiesFile = "etc/config.properties", "etc/authorities.pem"

// logLevels keep to warnings, less those that every start gives.
const logLevels = `=WARN
org.glassfish.jersey=ERROR
io.trino.memory.RemoteNodeMemory=ERROR
io.trino.metadata.RemoteNodeState=ERROR
`

// layOut writes under dir what Trino expects to find in its working directory.
func (s Server) layOut(dir, clientSettings string) error {
	files := map[string]string{
		configFile:                               s.settings(),
		"etc/log.properties":                     logLevels,
		authoritiesFile:                          s.Kafka.Authorities,
		"etc/kafka-client.properties":            shipped.KafkaClient + clientSettings,
		"etc/catalog/" + Catalog + ".properties": shipped.Catalog,
	}
	links := map[string]string{"plugin/kafka": filepath.Join(s.Installation.home, "plugin", "kafka")}
	for _, path := range s.Catalogs {
		name := "etc/catalog/" + filepath.Base(path)
		if files[name] != "" || links[name] != "" {
			return fmt.Errorf("catalog %s: there is already one of that name", path)
		}
		plugin, err := s.Installation.pluginOf(path)
		if err != nil {
			return fmt.Errorf("catalog %s: %w", path, err)
		}
		// A link, since a copy of its secrets could be left behind.
		if links[name], err = filepath.Abs(path); err != nil {
			return err
		}
		links["plugin/"+filepath.Base(plugin)] = plugin
	}
	for _, sub := range []string{"etc/catalog", "plugin", "tmp"} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o700); err != nil {
			return err
		}
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	for name, target := range links {
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

var connectorName = regexp.MustCompile(`(?m)^\s*connector\.name\s*[=:]\s*([\w-]+)`)

// pluginOf returns the directory of a catalog's connector. Only those that are used are
// loaded, which spares most of Trino's time to start.
func (in Installation) pluginOf(catalog string) (string, error) {
	text, err := os.ReadFile(catalog)
	if err != nil {
		return "", err
	}
	match := connectorName.FindSubmatch(text)
	if match == nil || filepath.Ext(catalog) != ".properties" {
		return "", errors.New("it must be a NAME.properties that sets connector.name")
	}
	plugin := filepath.Join(in.home, "plugin", strings.ReplaceAll(string(match[1]), "_", "-"))
	if !isDir(plugin) {
		return "", fmt.Errorf("its connector is not installed at %s", plugin)
	}
	return plugin, nil
}

func (s Server) settings() string {
	return fmt.Sprintf(`node.environment=sluice
node.bind-ip=%[1]s
node.internal-address=%[1]s
http-server.http.port=%[2]d
http-server.log.enabled=false
discovery.uri=http://%[1]s:%[2]d
coordinator=true
node-scheduler.include-coordinator=true
`, loopback, s.Port)
}

// arguments do what Trino's launcher would, which needs Python.
func (s Server) arguments(dir string) []string {
	args := []string{
		"-cp", filepath.Join(s.Installation.home, "lib", "*"),
		fmt.Sprint("-Xmx", s.HeapBytes>>20, "m"), "-XX:+ExitOnOutOfMemoryError",
		"-Djdk.attach.allowAttachSelf=true", "-Dfile.encoding=UTF-8",
		"-Djava.io.tmpdir=" + filepath.Join(dir, "tmp"),
		"-Dconfig=" + configFile, "-Dlog.levels-file=etc/log.properties",
	}
	return append(append(args, s.JavaOptions...), "io.trino.server.TrinoServer")
}
