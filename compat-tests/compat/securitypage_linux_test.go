package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"sluice/compat-tests/harness"
)

// TestSecurityPage runs the page's blocks as they stand, on the page's own ports, and then
// the recovery of the admin's password from the reference.
func TestSecurityPage(t *testing.T) {
	if !isolated(t) {
		for _, program := range []string{"openssl", "curl", "kcat"} {
			needDebian(t, program)
		}
		sluice, err := harness.Binary()
		must(t, err)
		bin := t.TempDir()
		must(t, os.Symlink(sluice, filepath.Join(bin, "sluice")))
		rerunIsolated(t, "PATH="+bin+":"+filepath.Dir(pulsarPython(t))+":"+os.Getenv("PATH"), "no_proxy=*", "NO_PROXY=*")
		return
	}
	_, recovery, _ := strings.Cut(readAll(t, "../../docs", "access.md"), "## A lost admin password")
	recovery = strings.ReplaceAll(recovery, "10.0.0.", "127.0.0.")
	script, wants := scriptOf(readAll(t, "../../docs", "security.md") + fence(throughABookie) +
		fence("export SLUICE_NEW_PASSWORD=recovered") + recovery + fence(afterRecovery))
	if len(wants) < 10 {
		t.Fatalf("the page has only %d checks", len(wants))
	}

	dir := t.TempDir()
	shell := harness.Command(bounded(t), "bash", "-c", script)
	shell.Dir, shell.WaitDelay = dir, 30*time.Second
	shell.SysProcAttr.Setpgid, shell.SysProcAttr.Pdeathsig = true, syscall.SIGTERM // so that its trap runs
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	out, err := shell.CombinedOutput()
	logs := readAll(t, dir, "*.log")
	if err != nil {
		t.Fatalf("%v\n%s\n%s", err, out, logs[max(0, len(logs)-8000):])
	}
	for i, printed := range strings.Split(string(out), checkpoint)[:len(wants)] {
		if !strings.Contains(printed, wants[i]) {
			t.Errorf("no %q in:\n%s", wants[i], printed)
		}
	}
	for secret := range strings.FieldsSeq(readAll(t, dir, "*.password", "*.token", "*.secret")) {
		if strings.Contains(string(out)+logs, secret) {
			t.Errorf("the secret %s was printed or logged", secret)
		}
	}
}

const (
	checkpoint = "=== checkpoint ==="

	throughABookie = `sluice serve --roles bookie --cluster east --node-id 4 --data-dir d4 --etcd http://127.0.0.1:2379 --peer-addr 127.0.0.4:3181 \
  --cluster-secret-file cluster.secret --auth --tls-cert server.pem --tls-key server.key --http-addr '' --http-tls-addr 127.0.0.3:8444 > node4.log 2>&1 &
curl -fs --cacert ca.pem --retry 60 --retry-delay 1 --retry-all-errors https://127.0.0.3:8444/readyz
sluice topics list --admin-url https://127.0.0.3:8444
# prints: acme/prod/orders`

	afterRecovery = `echo recovered | sluice users whoami --user admin --password-file -
# prints: superuser`
)

func fence(commands string) string { return "\n```sh\n" + commands + "\n```\n" }

// scriptOf returns a page's shell blocks, and what each "# prints:" line wants of the output since the last.
func scriptOf(page string) (script string, wants []string) {
	script = "set -euo pipefail\ntrap 'kill $(jobs -p) || true; wait' EXIT\n"
	for _, block := range regexp.MustCompile("(?ms)^```sh\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		for line := range strings.Lines(block[1]) {
			if want, ok := strings.CutPrefix(line, "# prints: "); ok {
				wants, line = append(wants, strings.TrimSpace(want)), fmt.Sprintf("echo %q\n", checkpoint)
			}
			script += line
		}
	}
	return script, wants
}

func readAll(t *testing.T, dir string, patterns ...string) (all string) {
	for _, pattern := range patterns {
		paths, err := filepath.Glob(filepath.Join(dir, pattern))
		must(t, err)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			must(t, err)
			all += string(data) + "\n"
		}
	}
	return all
}
