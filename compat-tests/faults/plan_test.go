package faults

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/compat-tests/harness"
)

const leaseTTL = 2 * time.Second

// The roles that a fault may aim at.
const (
	gateway  = "gateway"
	bookie   = "bookie"
	metadata = "metadata"
)

// A layout lists the roles of each node, from node 1.
type layout struct {
	name  string
	roles []string
}

var layouts = []layout{
	{"together", slices.Repeat([]string{harness.AllRoles}, 3)},
	{"apart", []string{metadata, metadata, metadata, bookie, bookie, bookie, gateway, gateway}},
	{"external etcd", []string{harness.Etcd, harness.Etcd, harness.Etcd, "bookie,gateway", "bookie,gateway", "bookie,gateway"}},
	{"mixed", []string{"metadata,bookie", "metadata,bookie", harness.AllRoles, "bookie,gateway", gateway}},
}

// with lists the nodes that have a role.
func (l layout) with(role string) (nodes []int) {
	for i, roles := range l.roles {
		if strings.Contains(roles, role) || role == metadata && roles == harness.Etcd {
			nodes = append(nodes, i+1)
		}
	}
	return nodes
}

// A plan is all that a seed decides.
type plan struct {
	seed uint64
	layout
	workloads   []workload
	length      time.Duration
	ledgerBytes int
	cacheBytes  int
	// victim is the one bookie that may lose data: fewer than the ack quorum.
	victim int
	// cramped is the bookie whose disk fills first.
	cramped  int
	schedule []fault
}

// A fault lasts from at for its span.
type fault struct {
	at, span time.Duration
	kind     string
	text     string
	// uses names what no other fault may use meanwhile, such as a process.
	uses []string
	// inject makes it happen, and returns what ends it.
	inject func(*run) (heal func())
}

func (f fault) String() string {
	return fmt.Sprintf("%5.1fs to %4.1fs  %s", f.at.Seconds(), (f.at + f.span).Seconds(), f.text)
}

func (p *plan) String() string {
	lines := []string{fmt.Sprintf("seed %d: %s %q; ledgers of %d bytes, a cache of %d", p.seed, p.name, p.roles, p.ledgerBytes, p.cacheBytes)}
	for _, f := range p.schedule {
		lines = append(lines, f.String())
	}
	return strings.Join(lines, "\n")
}

// dice draws the parts of a plan.
type dice struct {
	*rand.Rand
	*plan
}

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)))
}

// newPlan draws a plan from the named kinds of fault. With none named, each seed
// leaves some kinds out, so that the rest meet one another more often.
func newPlan(seed uint64, length time.Duration, only ...string) *plan {
	p := &plan{seed: seed, layout: layouts[seed%uint64(len(layouts))], workloads: slices.Concat(plainWorkloads, txnWorkloads), length: length}
	d := dice{rand.New(rand.NewPCG(seed, 0)), p}
	p.ledgerBytes, p.cacheBytes = pick(d, 8<<10, 16<<10, 64<<10), pick(d, 64<<10, 8<<20)
	p.victim, p.cramped = pick(d, p.with(bookie)...), pick(d, p.with(bookie)...)
	var menu []kind
	for len(menu) == 0 {
		for _, k := range kinds {
			if len(only) == 0 && d.IntN(4) > 0 || slices.Contains(only, k.name) {
				menu = append(menu, slices.Repeat([]kind{k}, k.weight)...)
			}
		}
	}
	// Too many at once only stop the cluster, and then nothing can go wrong.
	crowd := pick(d, 1, 2, 2, 3)
	for at := time.Second; at < length-time.Second; at += d.between(100*time.Millisecond, 1500*time.Millisecond) {
		k := pick(d, menu...)
		f := k.draw(d)
		f.at, f.kind, f.span = at, k.name, min(cmp.Or(f.span, d.span()), length-at)
		if active := p.activeAt(at); len(active) < crowd && !slices.ContainsFunc(active, f.clashes) {
			p.schedule = append(p.schedule, f)
		}
	}
	return p
}

// span is shorter than the lease or, more often, longer.
func (d dice) span() time.Duration {
	if d.IntN(3) == 0 {
		return d.between(50*time.Millisecond, leaseTTL/2)
	}
	return d.between(leaseTTL, 3*leaseTTL)
}

func (p *plan) activeAt(at time.Duration) []fault {
	return slices.DeleteFunc(slices.Clone(p.schedule), func(f fault) bool { return at < f.at || at > f.at+f.span })
}

func (f fault) clashes(other fault) bool {
	return slices.ContainsFunc(f.uses, func(thing string) bool { return slices.Contains(other.uses, thing) })
}

func TestASeedFixesItsPlan(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(200) {
		a, b := newPlan(seed, 20*time.Second), newPlan(seed, 20*time.Second)
		if a.String() != b.String() || len(a.schedule) == 0 {
			t.Fatalf("%s\nagainst\n%s", a, b)
		}
		for _, f := range a.schedule {
			seen[a.name+" "+f.kind] = true
			losesData := f.kind == "wipe" || f.kind == "rot"
			if f.at+f.span > a.length || losesData && !reflect.DeepEqual(f.uses, processes(a.victim)) {
				t.Errorf("seed %d goes beyond what is promised: %s", seed, f)
			}
		}
	}
	if len(seen) != len(layouts)*len(kinds) {
		t.Errorf("only %d pairs of a layout and a kind of fault come up", len(seen))
	}
}
