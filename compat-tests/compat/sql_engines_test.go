package compat

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"sluice/compat-tests/harness"
)

// A sqlUser runs the command line against one node.
type sqlUser struct {
	t   *testing.T
	env []string
}

func newSQLUser(t *testing.T, n *harness.Node, env ...string) sqlUser {
	duckdb, err := harness.DuckDB(t.Context())
	must(t, err)
	return sqlUser{t, append([]string{"SLUICE_ADMIN_URL=http://" + n.HTTPAddr, "SLUICE_DUCKDB=" + duckdb, "HOME=" + t.TempDir()}, env...)}
}

func (u sqlUser) command(args ...string) *exec.Cmd {
	bin, err := harness.Binary()
	must(u.t, err)
	cmd := harness.Command(bounded(u.t), bin, args...)
	cmd.Env = append(cmd.Env, u.env...)
	return cmd
}

func (u sqlUser) run(args ...string) string {
	u.t.Helper()
	return output(u.t, u.command(args...), "")
}

func (u sqlUser) decode(into any, args ...string) {
	u.t.Helper()
	must(u.t, json.Unmarshal([]byte(u.run(append(args, "--json")...)), into))
}

// sql is `sluice sql`, with a DuckDB that downloads nothing.
func (u sqlUser) sql(args ...string) *exec.Cmd {
	return u.command(append([]string{"sql", "--duckdb-flag=-cmd", "--duckdb-flag=SET autoinstall_known_extensions = false"}, args...)...)
}

// duckdb returns a line for each row, with | between its values.
func (u sqlUser) duckdb(query string, flags ...string) string {
	u.t.Helper()
	return output(u.t, u.sql(append(flags, "--duckdb-flag=-list", "--duckdb-flag=-noheader", query)...), "")
}

// askTrino returns rows as sqlUser.duckdb does.
func askTrino(ctx context.Context, trino *harness.Node, query string) (string, error) {
	var rows strings.Builder
	for method, url := http.MethodPost, "http://"+trino.HTTPAddr+"/v1/statement"; url != ""; method, query = http.MethodGet, "" {
		req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(query))
		if err != nil {
			return "", err
		}
		req.Header = http.Header{"X-Trino-User": {"test"}, "X-Trino-Catalog": {"sluice"}, "X-Trino-Schema": {"default"}}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return "", err
		}
		var page struct {
			NextURI string
			Data    [][]any
			Error   *struct {
				Message     string
				FailureInfo struct{ Cause struct{ Message string } }
			}
		}
		decoder := json.NewDecoder(resp.Body)
		decoder.UseNumber()
		err = decoder.Decode(&page)
		resp.Body.Close()
		if err != nil {
			return "", fmt.Errorf("%s: %w", resp.Status, err)
		}
		if page.Error != nil {
			return "", fmt.Errorf("%s (%s)", page.Error.Message, page.Error.FailureInfo.Cause.Message)
		}
		for _, row := range page.Data {
			rows.WriteString(sqlRow(row...))
		}
		url = page.NextURI
	}
	return rows.String(), nil
}

func trinoRows(t *testing.T, trino *harness.Node, query string) string {
	t.Helper()
	rows, err := askTrino(bounded(t), trino, query)
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return rows
}

func sqlRow(values ...any) string {
	texts := make([]string, len(values))
	for i, v := range values {
		if texts[i] = fmt.Sprint(v); v == nil {
			texts[i] = "NULL"
		}
	}
	return strings.Join(texts, "|") + "\n"
}

// registerAvro returns Confluent's prefix for a schema of a topic's values.
func registerAvro(t *testing.T, n *harness.Node, topic, schema string) []byte {
	t.Helper()
	body, err := json.Marshal(map[string]string{"schema": schema})
	must(t, err)
	var registered struct{ ID uint32 }
	must(t, json.Unmarshal(change(t, n, http.MethodPost, "/subjects/"+topic+"-value/versions", string(body)), &registered))
	return binary.BigEndian.AppendUint32([]byte{0}, registered.ID)
}
