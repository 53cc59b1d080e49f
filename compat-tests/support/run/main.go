// Command run is `make compat`. It runs the compatibility tests one at a time and,
// if every one has passed, writes the page of Kafka support from what they recorded.
//
// The facts of each test that passes are kept in a file, so that after a failure or
// an interruption -resume runs only the rest. Run it from compat-tests.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"sluice/compat-tests/support"
)

// A job is one run of this command.
type job struct {
	packages []string
	results  string // the folder for each test's log, and its facts if it passed
	page     string
	resume   bool
	again    *regexp.Regexp // tests that a resumed job runs even if they have passed
	timeout  time.Duration  // for one top-level test
	out      io.Writer
}

func main() {
	j := job{packages: []string{"./compat/...", "./differential/..."}, results: "../.compat", page: "../docs/kafka-support.md", out: os.Stdout}
	flag.BoolVar(&j.resume, "resume", false, "keep the results of the tests that have passed, and run the rest")
	flag.Func("again", "with -resume, also run the tests that match this `pattern`", func(pattern string) (err error) {
		if pattern != "" {
			j.again, err = regexp.Compile(pattern)
		}
		return err
	})
	flag.DurationVar(&j.timeout, "timeout", 40*time.Minute, "the limit for each top-level test")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := j.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (j job) run(ctx context.Context) error {
	tests, err := listTests(ctx, j.packages)
	if err != nil {
		return err
	}
	if !j.resume {
		if err := os.RemoveAll(j.results); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(j.results, 0o755); err != nil {
		return err
	}
	var all []support.Fact
	var failures []string
	for i, t := range tests {
		fmt.Fprintf(j.out, "%d/%d %s: ", i+1, len(tests), t)
		facts, err := j.factsOf(ctx, t)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			fmt.Fprintln(j.out, err)
			failures = append(failures, t.String())
		}
		all = append(all, facts...)
	}
	fmt.Fprintf(j.out, "%d passed, %d failed\n", len(tests)-len(failures), len(failures))
	if len(failures) > 0 {
		return fmt.Errorf("%s is unchanged; `make compat-resume` runs only what failed: %s", j.page, strings.Join(failures, ", "))
	}
	page, err := render(all)
	if err != nil {
		return err
	}
	return os.WriteFile(j.page, page, 0o644)
}

// factsOf returns what a test records, running it unless it has passed before.
func (j job) factsOf(ctx context.Context, t test) (facts []support.Fact, err error) {
	base := filepath.Join(j.results, t.String())
	saved, logPath := base+".json", base+".log"
	if j.again == nil || !j.again.MatchString(t.name) {
		if text, err := os.ReadFile(saved); err == nil && json.Unmarshal(text, &facts) == nil {
			fmt.Fprintln(j.out, "passed before")
			return facts, nil
		}
	}
	if err := os.Remove(saved); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	facts, err = t.run(ctx, j.timeout, log)
	if err := errors.Join(err, log.Close()); err != nil {
		return nil, fmt.Errorf("FAILED (%w); see %s", err, logPath)
	}
	text, err := json.Marshal(facts)
	if err != nil {
		return nil, err
	}
	fmt.Fprintln(j.out, "passed in", time.Since(start).Round(time.Second))
	return facts, os.WriteFile(saved, text, 0o644)
}
