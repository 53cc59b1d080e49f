package duckdb

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const twoColumns = `{"type":"struct","schema-id":0,"fields":[
	{"id":1,"name":"_offset","type":"long","required":true},{"id":7,"name":"it's \"so\"","type":"string","required":false}]}`

func expect(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("no %s in:\n%s", want, got)
		}
	}
}

func scriptOf(tables ...Table) (text, warnings string) {
	views := plan(tables, func(message string) { warnings += message + "\n" })
	return script("", views), warnings
}

func TestAViewNamesItsFilesAndReadsThemByFieldID(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"o'[1]*?.parquet", "bad.parquet"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got, warnings := scriptOf(Table{
		Topic: `a"; DROP`, Schema: json.RawMessage(twoColumns),
		Files: []string{"file://" + dir + "/o'[1]*?.parquet", "s3://b/x*.parquet"}, SetAside: []string{"file://" + dir + "/bad.parquet"},
	})
	want := `.output /dev/null
CREATE SCHEMA set_aside;
CREATE VIEW "a""; DROP" AS FROM read_parquet(['DIR/o''[[]1][*][?].parquet', 's3://b/x*.parquet'], hive_partitioning = false, schema = MAP {` +
		`1: {name: '_offset', type: 'BIGINT', default_value: NULL}, 7: {name: 'it''s "so"', type: 'VARCHAR', default_value: NULL}});
CREATE VIEW set_aside."a""; DROP" AS FROM read_parquet(['DIR/bad.parquet'], hive_partitioning = false, union_by_name = true);
.output
`
	if got = strings.ReplaceAll(got, dir, "DIR"); got != want || warnings != "" {
		t.Errorf("got\n%s\nwant\n%s\n%s", got, want, warnings)
	}
}

func TestATableWithoutFilesHasItsColumns(t *testing.T) {
	got, _ := scriptOf(Table{Topic: "new", Schema: json.RawMessage(`{"type":"struct","fields":[
		{"id":1,"required":false,"name":"price","type":"decimal(9, 2)"},{"id":2,"required":false,"name":"hash","type":"fixed[4]"},
		{"id":3,"required":false,"name":"deep","type":{"type":"map","key-id":4,"key":"string","value-id":5,"value-required":false,"value":
			{"type":"list","element-id":6,"element-required":false,"element":{"type":"struct","fields":[{"id":7,"required":false,"name":"a\"t","type":"timestamptz"}]}}}}]}`)})
	expect(t, got, `CREATE VIEW "new" AS SELECT NULL::DECIMAL(9, 2) AS "price", NULL::BLOB AS "hash", `+
		`NULL::MAP(VARCHAR, STRUCT("a""t" TIMESTAMPTZ)[]) AS "deep" WHERE false;`, `NULL::VARCHAR AS "_reason" WHERE false;`)
}

func TestATableThatCannotBeReadLeavesTheOthers(t *testing.T) {
	schema := json.RawMessage(twoColumns)
	got, warnings := scriptOf(
		Table{Topic: "elsewhere", Schema: schema, Files: []string{"file://" + t.TempDir() + "/gone.parquet"}},
		Table{Topic: "hadoop", Schema: schema, Files: []string{"hdfs://n/x.parquet"}},
		Table{Topic: "newer", Schema: json.RawMessage(`{"type":"struct","fields":[{"id":1,"required":false,"name":"at","type":"timestamp_ns"}]}`)},
		Table{Topic: "lines", Schema: json.RawMessage(`{"type":"struct","fields":[{"id":1,"required":false,"name":"a\n.print","type":"int"}]}`)},
		Table{Topic: "fine", Schema: schema},
	)
	expect(t, warnings, `"elsewhere" has no view: its directory must be readable`, `"hadoop" has no view: DuckDB cannot read`,
		`"newer" has no view: column "at"`, `"lines" has no view: a name in it has a control character`)
	if strings.Count(got, "CREATE VIEW") != 2 || !strings.Contains(got, `"fine"`) {
		t.Errorf("want the views of one table:\n%s", got)
	}
}

func TestNoTopicAnswersToAnothersNameInAnotherCase(t *testing.T) {
	got := viewNames([]Table{{Topic: "Orders"}, {Topic: "ORDERS~1"}, {Topic: "orders"}, {Topic: "other"}})
	if want := []string{"Orders~2", "ORDERS~1", "orders~3", "other"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestS3SettingsAreTheSDKsAndSecretsGoOnlyInTheEnvironment(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"config": "[profile lake]\nregion = eu-north-1\nendpoint_url = http://127.0.0.1:9/\n" +
			"aws_access_key_id = the-key\naws_secret_access_key = the-secret\naws_session_token = the-token\n",
		"duckdb": "#!/bin/sh\necho \"$@\"; cat /dev/fd/3; env >&2; exit 7\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(dir, "config"))
	t.Setenv("AWS_PROFILE", "lake")
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)

	var out, environ bytes.Buffer
	status, err := Session{
		Program: filepath.Join(dir, "duckdb"), Query: "FROM t", Environ: []string{"PATH=" + os.Getenv("PATH")}, Stdout: &out, Stderr: &environ,
		Tables: []Table{{Topic: "t", Location: "s3://b/t", Schema: json.RawMessage(twoColumns), Files: []string{"s3://b/t/1.parquet"}}},
	}.Run(t.Context())
	if status != 7 || err != nil {
		t.Fatalf("status %d: %v", status, err)
	}
	expect(t, out.String(), "-bail -cmd .read /dev/fd/3 -c FROM t\n", "LOAD httpfs;", "SECRET getenv('"+secretVariable+"')",
		"REGION 'eu-north-1', ENDPOINT '127.0.0.1:9', USE_SSL false, URL_STYLE 'path'", "SCOPE ['s3://b/t/']")
	expect(t, environ.String(), keyVariable+"=the-key", secretVariable+"=the-secret", tokenVariable+"=the-token")
	if left, _ := os.ReadDir(temporary); len(left) > 0 || strings.Contains(out.String(), "the-") {
		t.Errorf("left %v, and passed:\n%s", left, &out)
	}
}

func TestAnEmptyResultPrintsNothingHoweverItIsSplit(t *testing.T) {
	const printed, want = "{\n{\"a\":\"{\"}\n{\n{\n\nx{\n{}\n{\n", "{\"a\":\"{\"}\n\nx{\n{}\n"
	for size := 1; size <= len(printed); size++ {
		var got bytes.Buffer
		w := &rowWriter{out: &got}
		for piece := range slices.Chunk([]byte(printed), size) {
			if n, err := w.Write(piece); n != len(piece) || err != nil {
				t.Fatal(n, err)
			}
		}
		if got.String() != want {
			t.Errorf("in pieces of %d: %q", size, &got)
		}
	}
}
