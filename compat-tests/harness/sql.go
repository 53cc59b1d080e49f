package harness

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
)

const duckDBVersion, trinoVersion = "1.5.1", "434"

// DuckDB returns conda-forge's build of its command line, which has the httpfs extension.
// That build of the extension is not signed, so DuckDB loads it only with -unsigned.
func DuckDB(ctx context.Context) (string, error) {
	return condaProgram(ctx, "duckdb-cli", duckDBVersion, "duckdb", "duckdb-extension-httpfs="+duckDBVersion)
}

// Trino returns the launcher of conda-forge's build.
func Trino(ctx context.Context) (string, error) {
	return condaProgram(ctx, "trino-server", trinoVersion, "trino-server")
}

// RunTrino runs `sluice sql trino` for the length of a test. The node's HTTPAddr is Trino's,
// and its DataDir is where the command keeps temporary files.
func RunTrino(t testing.TB, env []string, flags ...string) *Node {
	t.Helper()
	return Run(t, func(dir string) (*Cluster, error) {
		bin, err := Binary()
		if err != nil {
			return nil, err
		}
		trino, err := Trino(t.Context())
		if err != nil {
			return nil, fmt.Errorf("install Trino: %w", err)
		}
		c, addrs, err := newCluster(dir, 1, 1)
		if err != nil {
			return nil, err
		}
		n := c.Nodes[0]
		n.HTTPAddr, n.Env = addrs[0][0], append([]string{"TMPDIR=" + n.DataDir}, env...)
		_, port, _ := net.SplitHostPort(n.HTTPAddr) // it has one
		n.argv = append([]string{
			bin, "sql", "trino", "--trino", trino, "--port", port, "--heap", "1GiB",
			"--java-option", "-XX:TieredStopAtLevel=1", "--java-option", "-XX:+UseSerialGC",
		}, flags...)
		n.probe = func(context.Context) error {
			if !strings.Contains(n.LogTail(), "Trino is ready") {
				return errors.New("it has not said that it is ready")
			}
			return nil
		}
		if err := os.Mkdir(n.DataDir, 0o755); err != nil {
			c.Close()
			return nil, err
		}
		return c, nil
	}).Nodes[0]
}
