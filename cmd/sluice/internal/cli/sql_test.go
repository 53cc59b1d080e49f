package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Not parallel: while another test forks, a script that was just written cannot be run.
func TestSQLHandsDuckDBTheViewsAndTheQueryAndReturnsItsStatus(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"duckdb":    "#!/bin/sh\necho \"$@\" $SLUICE_PASSWORD; /bin/cat /dev/fd/3 -; exit ${STATUS:-0}\n",
		"query.sql": "FROM a_file;",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/api/v1/whoami":
			fmt.Fprint(w, `{"home":"acme/shop","gateway":true}`)
		case "/api/v1/namespaces/acme/shop/exports":
			fmt.Fprint(w, `[{"topic":"persistent://acme/shop/orders"},{"topic":"persistent://acme/shop/hidden"}]`)
		case "/api/v1/namespaces/acme/bare/exports":
			fmt.Fprint(w, `[]`)
		case "/api/v1/persistent/acme/shop/orders/export/table":
			fmt.Fprint(w, `{"schema":{"type":"struct","fields":[{"id":1,"required":false,"name":"n","type":"int"}]}}`)
		default:
			http.Error(w, `{"error":"you may not"}`, http.StatusForbidden)
		}
	}))
	defer gateway.Close()
	sql := func(line string, environ ...string) *run {
		return launch(t, strings.NewReader("FROM input;"), "sql "+line,
			append([]string{"SLUICE_ADMIN_URL=" + gateway.URL, "SLUICE_DUCKDB=" + dir + "/duckdb", "SLUICE_PASSWORD=secret"}, environ...)...)
	}
	warns := func(r *run, want string) {
		t.Helper()
		if r.succeeds(); !strings.Contains(r.stderr.String(), want) {
			t.Errorf("%s: no %q in %q", r.line, want, &r.stderr)
		}
	}

	sql("DESCRIBE --json --duckdb-flag -echo").prints("-bail -jsonlines -echo -cmd .read /dev/fd/3 -c DESCRIBE\n", `CREATE VIEW "orders" AS SELECT NULL::INTEGER AS "n"`)
	sql("").prints("/dev/fd/3\n", "FROM input;")
	sql("-f " + dir + "/query.sql").prints("FROM a_file;")
	warns(sql(""), `topic "hidden" has no view: you may not`)
	warns(sql("--namespace acme/bare"), "acme/bare has no exported topic")
	sql("--topic hidden").fails("you may not")
	sql("--topic acme/bare/orders").fails("is not a whole topic of acme/shop")
	sql("DESCRIBE -f query.sql").fails("either a query or --file")
	failed := sql("--topic orders", "STATUS=42")
	if failed.wait(); failed.status != 42 || failed.stderr.String() != "" {
		t.Errorf("status %d and %q, want DuckDB's status and no more words", failed.status, &failed.stderr)
	}

	t.Setenv("PATH", t.TempDir())
	sql("", "SLUICE_DUCKDB=").fails("there is no duckdb on PATH; install")
	sql("trino").fails("there is no trino-server on PATH; install")
}
