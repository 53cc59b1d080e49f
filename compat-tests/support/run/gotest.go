package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/support"
)

// A test is a top-level test of a package.
type test struct{ pkg, name string }

func (t test) String() string { return path.Base(t.pkg) + "." + t.name }

// An event is a line that `go test -json` prints.
type event struct{ Action, Package, Test, Output, Key, Value string }

func listTests(ctx context.Context, packages []string) (tests []test, err error) {
	var log bytes.Buffer
	err = goTest(ctx, append([]string{"-list=^Test"}, packages...), &log, func(e event) error {
		if strings.HasPrefix(e.Output, "Test") {
			tests = append(tests, test{e.Package, strings.TrimSpace(e.Output)})
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the tests: %w\n%s", err, &log)
	}
	return tests, nil
}

// run returns what the test recorded, or an error unless it passed.
func (t test) run(ctx context.Context, timeout time.Duration, log io.Writer) (facts []support.Fact, err error) {
	passed := false
	err = goTest(ctx, []string{"-count=1", "-timeout=" + timeout.String(), "-run=^" + t.name + "$", t.pkg}, log, func(e event) error {
		passed = passed || e.Action == "pass" && e.Test == t.name
		if e.Action != "attr" || e.Key != support.Attribute {
			return nil
		}
		facts = append(facts, support.Fact{})
		return json.Unmarshal([]byte(e.Value), &facts[len(facts)-1])
	})
	if err == nil && !passed {
		err = errors.New("it was skipped")
	}
	return facts, err
}

// goTest runs `go test`, copies its output to log as text, and calls handle for each event.
func goTest(ctx context.Context, args []string, log io.Writer, handle func(event) error) error {
	cmd := harness.Command(ctx, "go", append([]string{"test", "-json"}, args...)...)
	if binary := os.Getenv("SLUICE_BIN"); binary != "" {
		cmd.Env = append(cmd.Env, "SLUICE_BIN="+binary)
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	for events := json.NewDecoder(stdout); err == nil && events.More(); {
		var e event
		if err = events.Decode(&e); err == nil {
			fmt.Fprint(log, e.Output)
			err = handle(e)
		}
	}
	_, _ = io.Copy(log, stdout) // after an error, so that the command can end
	err = errors.Join(err, cmd.Wait())
	fmt.Fprint(log, &stderr)
	return err
}
