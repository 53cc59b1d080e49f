package trino

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// install makes the shape of conda-forge's package, with a script for its Java.
func install(t *testing.T, java string) (prefix string) {
	prefix, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for _, dir := range []string{"bin", "opt/trino-server/lib", "opt/trino-server/plugin/kafka", "opt/trino-server/plugin/delta-lake"} {
		must(t, os.MkdirAll(filepath.Join(prefix, dir), 0o755))
	}
	for _, program := range []string{"java", "trino-server"} {
		must(t, os.WriteFile(filepath.Join(prefix, "bin", program), []byte("#!/bin/sh\n"+java), 0o755))
	}
	return prefix
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestAnInstallationIsFoundByItsDirectoryItsLauncherOrPATH(t *testing.T) {
	prefix := install(t, "")
	want := Installation{home: prefix + "/opt/trino-server", java: prefix + "/bin/java"}
	t.Setenv("PATH", prefix+"/bin")
	for _, place := range []string{"", prefix, prefix + "/bin/trino-server", want.home} {
		if got, err := Find(place, ""); got != want || err != nil {
			t.Errorf("%q: got %v, %v", place, got, err)
		}
	}
	t.Setenv("PATH", t.TempDir())
	for place, want := range map[string]string{"": "install it with", t.TempDir(): "has no Trino server", want.home: "no Java"} {
		_, err := Find(place, "")
		refused(t, err, want)
	}
}

func TestTrinoGetsTheShippedFilesAndItsPasswordOnlyAsAVariable(t *testing.T) {
	in, err := Find(install(t, `echo "$@"; ls plugin; cat etc/*.* etc/catalog/*; echo VARIABLES; env; exit 3`), "")
	must(t, err)
	lake := filepath.Join(t.TempDir(), "lake.properties")
	must(t, os.WriteFile(lake, []byte("connector.name = delta_lake\n"), 0o600))
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	var log bytes.Buffer
	s := Server{
		Installation: in, HeapBytes: 1 << 30, Catalogs: []string{lake}, Environ: []string{"PATH=" + os.Getenv("PATH")}, Log: &log,
		Kafka:    Kafka{Addrs: []string{"a:1", "b:2"}, TLS: true, Mechanism: "SCRAM-SHA-512", User: "ann", Password: `se"cr\et`},
		Registry: Registry{Client: &http.Client{}},
	}
	refused(t, s.Run(t.Context()), "exited with status 3")

	files, variables, _ := strings.Cut(log.String(), "VARIABLES")
	catalog, err := os.ReadFile("../../../../../deploy/trino/sluice.properties")
	must(t, err)
	for _, want := range []string{
		string(catalog), "-Xmx1024m", "delta-lake\nkafka\n", "node.bind-ip=127.0.0.1\n", "isolation.level=read_committed\n", "security.protocol=SASL_SSL\n",
	} {
		if !strings.Contains(files, want) {
			t.Errorf("no %q in:\n%s", want, files)
		}
	}
	if strings.Contains(files, `cr\`) || !strings.Contains(variables, `username="ann" password="se\"cr\\et";`) || !strings.Contains(variables, "SLUICE_KAFKA_NODES=a:1,b:2\n") {
		t.Errorf("the login or the addresses are misplaced:\n%s", &log)
	}
	s.Catalogs = []string{lake, lake}
	refused(t, s.Run(t.Context()), "already one of that name")
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestTheRelayLogsInToAGatewayThatServesAndOnlyReadsSchemas(t *testing.T) {
	dead := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer dead.Close()
	starting := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer starting.Close()
	serving := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Authorization")+" "+r.RequestURI)
	}))
	defer serving.Close()
	url, stop, err := Registry{
		URLs: []string{dead.URL, starting.URL, serving.URL}, Client: serving.Client(), Sign: func(r *http.Request) { r.Header.Set("Authorization", "ann") },
	}.serve(t.Context())
	must(t, err)
	defer stop()

	for _, c := range []struct{ method, url, want string }{
		{http.MethodGet, url + "/subjects", "200 OK ann /subjects"},
		{http.MethodGet, url + "/subjects/a%2Fb/versions/latest?deleted=false", "200 OK ann /subjects/a%2Fb/versions/latest?deleted=false"},
		{http.MethodDelete, url + "/subjects/a", "403"},
		{http.MethodGet, url + "/api/v1/users", "403"},
		{http.MethodGet, url + "/subjects/%2e%2e/api/v1/users", "403"},
		{http.MethodGet, url[:strings.LastIndex(url, "/")] + "/subjects", "404"},
	} {
		req, err := http.NewRequestWithContext(t.Context(), c.method, c.url, nil)
		must(t, err)
		resp, err := serving.Client().Do(req)
		must(t, err)
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if got := resp.Status + " " + string(body); err != nil || !strings.HasPrefix(got, c.want) {
			t.Errorf("%s %s: got %q, %v; want %q", c.method, c.url, got, err, c.want)
		}
	}
}
