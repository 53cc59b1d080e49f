package faults

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/compat-tests/harness"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed to begin at")
	duration  = flag.Duration("duration", 0, "begin further seeds until this much time has passed")
	length    = flag.Duration("length", 20*time.Second, "how long each seed's faults go on")
	only      = flag.String("kinds", "", "draw only these kinds of fault, separated by commas")
)

func TestSeeds(t *testing.T) {
	names := strings.FieldsFunc(*only, func(r rune) bool { return r == ',' })
	for _, name := range names {
		if !slices.ContainsFunc(kinds, func(k kind) bool { return k.name == name }) {
			t.Fatalf("-kinds: no fault is called %q", name)
		}
	}
	bin, err := harness.Binary()
	if err != nil {
		t.Fatal(err)
	}
	for seed, began := *firstSeed, time.Now(); ; seed++ {
		p := newPlan(seed, *length, names...)
		out, dir := try(t, p, bin)
		t.Logf("seed %d: %s", seed, out.figures)
		if problems := out.problems(); problems != "" {
			t.Fatalf("%s\n\n%s\nThe logs and the history are in %s. To run it again:\n\tgo test ./faults -run Seeds -seed %d -length %v -kinds=%s",
				p, problems, dir, seed, *length, *only)
		}
		if _ = os.RemoveAll(dir); time.Since(began) >= *duration {
			return
		}
	}
}

func TestServiceReturnsWhileAGatewayStaysCutOffFromTheBookies(t *testing.T) {
	bin, err := harness.Binary()
	if err != nil {
		t.Fatal(err)
	}
	p := newPlan(1, *length, "strand")
	p.workloads, p.schedule = plainWorkloads, p.schedule[:1]
	cut := p.schedule[0].inject
	p.schedule[0].span, p.schedule[0].inject = 0, func(r *run) func() {
		heal := cut(r)
		r.awaitAll("service without the gateway", r.movedOn, r.history.Now())
		return heal
	}
	out, dir := try(t, p, bin)
	if problems := out.problems(); problems != "" {
		t.Fatalf("%s\n\n%s\nThe logs and the history are in %s.", p, problems, dir)
	}
	_ = os.RemoveAll(dir) // it is only untidy if that fails
}

// try executes a plan in a directory that outlives the test.
func try(t *testing.T, p *plan, bin string) (result, string) {
	t.Helper()
	dir, err := os.MkdirTemp("", fmt.Sprintf("sluice-faults-%d-", p.seed))
	if err != nil {
		t.Fatal(err)
	}
	return execute(t.Context(), p, bin, dir), dir
}
