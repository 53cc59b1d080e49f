// Package compat runs programs and test suites that others wrote against the built binary.
package compat

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/internal/roundtrip"
)

const toolTimeout = 3 * time.Minute

func TestEveryGoSourceLineComesBackUnderEachCodec(t *testing.T) {
	for _, codec := range roundtrip.Codecs() {
		t.Run(codec.String(), func(t *testing.T) { roundtrip.Check(t, codec) })
	}
}

// output runs a command to its successful end, and returns what it printed.
func output(t *testing.T, cmd *exec.Cmd, input string) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%.60q: %v\n%.4000s\n%s", cmd.Args, err, out, &stderr)
	}
	return string(out)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), toolTimeout)
	t.Cleanup(cancel)
	return ctx
}

// needDebian installs a package if its program is missing and we may.
func needDebian(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		installDebian(t, program)
	}
}

func installDebian(t *testing.T, pkg string) {
	t.Helper()
	if _, err := exec.LookPath("apt-get"); err != nil || os.Geteuid() != 0 {
		t.Fatalf("install %s, then run this again", pkg)
	}
	output(t, harness.Command(bounded(t), "apt-get", "update", "-qq"), "")
	output(t, harness.Command(bounded(t), "apt-get", "install", "-y", "-qq", pkg), "")
}

// keyedLines returns lines of "key:value", in sorted order.
func keyedLines(label string, count int) string {
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, "key%05d:%s, the same words on every line so that they compress\n", i, label)
	}
	return lines.String()
}

// expectLines compares lines in any order, as several partitions deliver them.
func expectLines(t *testing.T, got, want string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(strings.Lines(got)), slices.Sorted(strings.Lines(want))) {
		t.Fatalf("got %d lines, want %d:\n%.500s", strings.Count(got, "\n"), strings.Count(want, "\n"), got)
	}
}

func expectMatch(t *testing.T, got string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(got) {
			t.Fatalf("nothing matches %s in:\n%s", pattern, got)
		}
	}
}
