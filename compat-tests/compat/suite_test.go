package compat

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/support"
)

var onlyFlag = flag.String("only", "", "of another project's suite, run only the top-level tests whose whole names match this")

// What a test tells the copy of itself that runs one shard.
const (
	binaryVar = "COMPAT_SUITE"        // the suite's test binary
	dirVar    = "COMPAT_SUITE_DIR"    // its package's directory
	onlyVar   = "COMPAT_SUITE_ONLY"   // a pattern for the tests to run; empty for all
	outputVar = "COMPAT_SUITE_OUTPUT" // the file for what it prints
)

// A suite is the tests of another project's package, at the version in go.mod.
// It runs in shards, each with a network namespace and servers of its own.
type suite struct {
	pkg        string
	tags       string        // build tags
	kafka      bool          // whether it belongs on the page of Kafka support
	exceptions string        // the file that lists each test that does not pass
	timeout    time.Duration // for a shard

	// If workers is 0 the whole suite is one shard. Otherwise each test is one, so
	// that none can hide or disturb another, and this many run at a time.
	workers int
	// hurried tests have short deadlines of their own, so each runs with no other beside it.
	hurried []string

	// serve starts the servers for a shard, and returns what to add to the
	// suite's environment. The test's name is empty for the whole suite.
	serve func(t *testing.T, test string) (env []string)
}

// run holds the suite to its exceptions. It must be all that a test does.
func (s suite) run(t *testing.T) {
	text, err := os.ReadFile(s.exceptions)
	if err != nil {
		t.Fatal(err)
	}
	exceptions, err := parseExceptions(string(text))
	if err != nil {
		t.Fatalf("%s: %v", s.exceptions, err)
	}
	if isolated(t) {
		s.runShard(t, os.Getenv(onlyVar), exceptions)
		return
	}

	// Building may need the network, so it comes first.
	sluice, err := harness.Binary()
	if err != nil {
		t.Fatal(err)
	}
	work := t.TempDir()
	binary := filepath.Join(work, "suite.test")
	build := harness.Command(t.Context(), "go", "test", "-c", "-vet=off", "-tags="+s.tags, "-o", binary, s.pkg)
	build.Env = append(build.Env, "CGO_ENABLED=0")
	output(t, build, "")
	dir := strings.TrimSpace(output(t, harness.Command(t.Context(), "go", "list", "-f", "{{.Dir}}", s.pkg), ""))

	var mu sync.Mutex // guards results
	results := maps.Clone(exceptions)
	maps.DeleteFunc(results, func(_ string, o outcome) bool { return o != omitted })
	shard := func(t *testing.T, only string) {
		file := filepath.Join(t.TempDir(), "suite.out")
		rerunIsolated(t, "SLUICE_BIN="+sluice, binaryVar+"="+binary, dirVar+"="+dir, onlyVar+"="+only, outputVar+"="+file)
		out, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		mu.Lock()
		defer mu.Unlock()
		maps.Copy(results, parseResults(string(out)))
	}
	if s.workers == 0 || *onlyFlag != "" {
		shard(t, *onlyFlag)
	} else {
		s.eachTest(t, binary, exceptions, shard)
	}
	t.Log(tally(results))
	if s.kafka {
		s.record(t, results, string(text))
	}
}

// record gives the page the suite's counts, of top-level tests and then subtests, and its exceptions.
func (s suite) record(t *testing.T, results map[string]outcome, exceptions string) {
	tests, subtests := count(results)
	name := "`" + strings.TrimPrefix(s.pkg, "github.com/") + "`"
	row := []string{name, moduleVersion(t, s.pkg)}
	for _, o := range []outcome{passed, failed, skipped, omitted} {
		row = append(row, fmt.Sprintf("%d (%d)", tests[o], subtests[o]))
	}
	support.Record(t, support.Suites, row...)
	words := map[outcome]string{failed: "fails", skipped: "skips itself", omitted: "left out"}
	for line := range strings.Lines(exceptions) {
		if f := strings.Fields(line); len(f) > 0 && !strings.HasPrefix(line, "#") {
			support.Record(t, support.Exceptions, name, "`"+f[1]+"`", words[outcome(f[0])], strings.Join(f[2:], " "))
		}
	}
}

// moduleVersion returns the version in go.mod of the module that has pkg.
func moduleVersion(t *testing.T, pkg string) string {
	t.Helper()
	version := output(t, harness.Command(t.Context(), "go", "list", "-f", "{{.Module.Version}}", pkg), "")
	return strings.TrimPrefix(strings.TrimSpace(version), "v")
}

// eachTest calls shard in a subtest named after each test that is not omitted.
func (s suite) eachTest(t *testing.T, binary string, exceptions map[string]outcome, shard func(*testing.T, string)) {
	tests := strings.Fields(output(t, harness.Command(t.Context(), binary, "-test.list=^Test"), ""))
	for name := range exceptions {
		if !slices.Contains(tests, topLevel(name)) {
			t.Errorf("%s: listed, but not in the suite", name)
		}
	}
	// t.Parallel would stop at the number of cores, and these tests mostly sleep.
	var shards errgroup.Group
	shards.SetLimit(s.workers)
	for _, test := range tests {
		if exceptions[test] != omitted && !slices.Contains(s.hurried, test) {
			shards.Go(func() error {
				t.Run(test, func(t *testing.T) { shard(t, test) })
				return nil
			})
		}
	}
	_ = shards.Wait() // they report to t
	for _, test := range s.hurried {
		t.Run(test, func(t *testing.T) { shard(t, test) })
	}
}

// runShard runs the tests that only matches, or all if it is empty, inside the namespace.
func (s suite) runShard(t *testing.T, only string, exceptions map[string]outcome) {
	cmd := harness.Command(t.Context(), os.Getenv(binaryVar),
		"-test.v", "-test.parallel=8", "-test.timeout="+s.timeout.String(), "-test.skip="+omitPattern(exceptions))
	if only != "" {
		pattern := regexp.MustCompile("^(" + only + ")$")
		cmd.Args = append(cmd.Args, "-test.run="+pattern.String())
		maps.DeleteFunc(exceptions, func(name string, _ outcome) bool { return !pattern.MatchString(topLevel(name)) })
	}
	cmd.Dir = os.Getenv(dirVar)
	cmd.Env = append(cmd.Env, s.serve(t, only)...)
	out, exit := cmd.CombinedOutput()
	if err := os.WriteFile(os.Getenv(outputVar), out, 0o644); err != nil {
		t.Fatal(err)
	}

	results := parseResults(string(out))
	// A test that runs alone hides nothing if it fails by ending the process.
	if results[only] != failed && !regexp.MustCompile(`(?m)^(PASS|FAIL)$`).Match(out) {
		t.Errorf("the suite did not reach its end: %v", exit)
	}
	for _, problem := range judge(results, exceptions) {
		t.Error(problem)
	}
	if t.Failed() {
		t.Logf("the suite's output:\n%s", out)
	}
}

func topLevel(test string) string {
	top, _, _ := strings.Cut(test, "/")
	return top
}

func tally(results map[string]outcome) string {
	tests, subtests := count(results)
	return fmt.Sprintf("tests: %v, subtests: %v", tests, subtests)
}

func count(results map[string]outcome) (tests, subtests map[outcome]int) {
	tests, subtests = map[outcome]int{}, map[outcome]int{}
	for name, result := range results {
		if name == topLevel(name) {
			tests[result]++
		} else {
			subtests[result]++
		}
	}
	return tests, subtests
}
