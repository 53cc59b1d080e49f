package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"sluice/compat-tests/faults/history"
	"sluice/compat-tests/faults/network"
	"sluice/compat-tests/harness"
	"sluice/offload/offloadtest/s3test"
)

// patience bounds each wait for a healthy cluster. It is long because the machine may be loaded.
const patience = 90 * time.Second

// A run is one plan played against one cluster.
type run struct {
	*plan
	dir     string
	ctx     context.Context // ends at the first failure
	abort   context.CancelFunc
	cluster *harness.Cluster
	net     *network.Network
	delayer *network.Delayer // behind net, before the ports for clients
	bucket  *s3test.Server
	admin   *kadm.Client
	history *history.Recorder
	log     *slog.Logger // of faults and clients
	filled  atomic.Bool  // a disk was seen to be full

	stragglers atomic.Int64 // requests that the delayer caught

	writers, pipelines, readers *crew
	logs                        []history.Log // of the workloads' topics
	inputs                      []history.Log // those of them that pipelines read
	// Once the faults are over, the writers go on until each of movedOn is met. The
	// pipelines then go on until each of drained is, and the readers until each of caughtUp is.
	movedOn, drained, caughtUp []condition

	mu       sync.Mutex
	failures []string // by mu
}

// A condition returns what is still missing from a history, given when the last fault ended.
type condition func(h *history.History, healed history.Time) error

// A crew is goroutines that stop together.
type crew struct {
	ctx    context.Context
	cancel context.CancelFunc
	group  sync.WaitGroup
}

func newCrew(ctx context.Context) *crew {
	c := &crew{}
	c.ctx, c.cancel = context.WithCancel(ctx)
	return c
}

func (c *crew) start(f func(context.Context)) { c.group.Go(func() { f(c.ctx) }) }

// every calls f again and again, with a pause in between.
func (c *crew) every(pause time.Duration, f func(context.Context)) {
	c.start(func(ctx context.Context) {
		for f(ctx); sleep(ctx, pause); {
			f(ctx)
		}
	})
}

func (c *crew) stop() {
	c.cancel()
	c.group.Wait()
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// A result is what came of a run. It passed if it has no failure and no anomaly.
type result struct {
	failures  []string
	anomalies []history.Anomaly
	figures   string
}

func (r result) problems() string {
	return strings.Join(append(r.failures, history.Summary(r.anomalies)), "\n")
}

// execute plays a plan against a program, and leaves in dir the nodes' files and
// logs, the log of the faults and the clients, and the history.
func execute(ctx context.Context, p *plan, bin, dir string) result {
	r := &run{plan: p, dir: dir, history: history.NewRecorder()}
	r.ctx, r.abort = context.WithCancel(ctx)
	defer r.abort()
	file, err := os.Create(filepath.Join(dir, "run.log"))
	if err != nil {
		return result{failures: []string{err.Error()}}
	}
	defer file.Close()
	fmt.Fprintln(file, p)
	r.log = slog.New(slog.NewTextHandler(file, nil))

	r.bucket = s3test.Start()
	defer r.bucket.Close()
	r.delayer = network.NewDelayer()
	defer r.delayer.Close()
	var recovery time.Duration
	if r.layOut(bin) {
		recovery = r.phases()
		r.cluster.Close()
		r.must(r.net.Close())
	}

	var out result
	r.history.With(func(h *history.History) {
		for _, a := range h.Check() {
			// A run that was cut short has neither waited for its readers nor read back.
			if len(r.failures) == 0 || a.Kind != history.Unaudited && a.Kind != history.Undelivered {
				out.anomalies = append(out.anomalies, a)
			}
		}
		out.figures = r.figures(h, recovery)
		if len(r.failures)+len(out.anomalies) > 0 {
			text, err := json.Marshal(h)
			r.must(errors.Join(err, os.WriteFile(filepath.Join(dir, "history.json"), text, 0o644)))
		}
	})
	out.failures = r.failures
	return out
}

func (r *run) layOut(bin string) bool {
	cluster, ports, err := harness.NewRelayed(r.dir, bin, r.roles, r.flags)
	if !r.must(err) {
		return false
	}
	store := strings.TrimPrefix(r.bucket.URL, "http://")
	routes := []network.Route{{To: network.Tester, Service: bucketPort, Front: harness.Front(store), Back: store}}
	for _, p := range ports {
		route := network.Route{To: network.Party(p.Node.ID), Service: p.Service, Front: harness.Front(p.Addr), Back: p.Addr}
		if route.TesterOnly = p.Service == harness.KafkaPort || p.Service == harness.PulsarPort; route.TesterOnly {
			if route.Back, err = r.delayer.Before(p.Addr); !r.must(err) {
				cluster.Close()
				return false
			}
		}
		routes = append(routes, route)
	}
	for _, n := range cluster.Nodes {
		n.Env = s3test.Env("http://" + harness.Front(store))
	}
	r.cluster, r.net = cluster, network.New(routes)
	r.net.Up(network.Tester, os.Getpid())
	return true
}

// flags make everything that happens in hours happen in seconds.
func (r *run) flags(n *harness.Node) []string {
	disk := diskBytes
	if n.ID == r.cramped {
		disk = crampedDiskBytes
	}
	return strings.Fields(fmt.Sprintf(`
		--lease-ttl %v --ledger-max-bytes %d --ledger-max-age 5s --cache-bytes %d --auto-create-topics=false
		--deduplication --pulsar-keep-alive 5s --profiling
		--repair-grace 2s --audit-interval 1s --scrub-interval 5s
		--journal-segment-bytes 1MiB --collect-interval 1s --disk-max-bytes %d --disk-reserve %d
		--offload-url s3://%s/faults --offload-after 500ms --offload-delete-lag 500ms --offload-upload-grace 3s --offload-cache-bytes 1MiB`,
		leaseTTL, r.ledgerBytes, r.cacheBytes, disk, reserveBytes, s3test.Bucket))
}

// phases returns how long after the last fault every client had moved on.
func (r *run) phases() (recovery time.Duration) {
	r.writers, r.pipelines, r.readers = newCrew(r.ctx), newCrew(r.ctx), newCrew(r.ctx)
	defer r.readers.stop()
	defer r.pipelines.stop()
	defer r.writers.stop()
	r.everyProcess((*process).launch)
	defer r.everyProcess((*process).expectNoPanic)
	client := r.newKafka()
	defer client.Close()
	r.admin = kadm.NewClient(client)
	r.awaitReady()
	for _, start := range r.workloads {
		start(r)
	}
	r.awaitAll("the clients' start", r.movedOn, 0)

	r.play()

	healed := r.history.Now()
	r.awaitAll("the return of service", r.movedOn, healed)
	recovery = r.history.Now() - healed
	r.awaitReady()
	r.writers.stop()
	ends := map[history.Log]int64{}
	r.endLogs("input", r.inputs, ends)
	r.awaitStable() // or a transaction that hangs would show only as a pipeline that waits
	r.awaitAll("the pipelines", r.drained, healed)
	r.pipelines.stop()
	r.endLogs("audit", r.logs, ends)
	r.awaitStable()
	r.awaitAll("the readers", r.caughtUp, healed)
	r.readers.stop()
	r.audit(ends)
	r.await("repair", r.repaired)
	r.everyProcess(func(p *process) { p.expectRunning() })
	return recovery
}

func (r *run) process(node int) *process { return &process{r.cluster.Nodes[node-1], r} }

func (r *run) everyProcess(f func(*process)) {
	for _, n := range r.cluster.Nodes {
		f(r.process(n.ID))
	}
}

func (r *run) awaitReady() {
	r.everyProcess(func(p *process) {
		r.await(fmt.Sprint("node ", p.ID), func(ctx context.Context) error {
			p.expectRunning()
			return p.Ready(ctx)
		})
	})
}

func (r *run) awaitAll(what string, conditions []condition, healed history.Time) {
	r.await(what, func(context.Context) (err error) {
		r.everyProcess(func(p *process) { p.expectRunning() })
		r.history.With(func(h *history.History) {
			for _, missing := range conditions {
				err = errors.Join(err, missing(h, healed))
			}
		})
		return err
	})
}

// await tries until something succeeds, and fails the run if that takes too long.
func (r *run) await(what string, try func(context.Context) error) {
	for deadline := time.Now().Add(patience); r.ctx.Err() == nil; sleep(r.ctx, 200*time.Millisecond) {
		ctx, cancel := context.WithTimeout(r.ctx, patience/3)
		err := try(ctx)
		cancel()
		if err == nil {
			r.logf("done waiting for %s", what)
			return
		}
		if time.Now().After(deadline) {
			r.saveStacks()
			r.failf("stuck: still waiting for %s after %v:\n%v", what, patience, err)
		}
	}
}

func (r *run) logf(format string, args ...any) {
	r.log.Info(fmt.Sprintf(format, args...), "at", r.history.Now().Round(time.Millisecond))
}

// failf ends the run. Only the first failure counts, since the rest follow from it.
func (r *run) failf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.failures) == 0 {
		r.failures = append(r.failures, fmt.Sprintf(format, args...))
		r.logf("failed: %.200s", r.failures[0])
	}
	r.abort()
}

func (r *run) must(err error) bool {
	if err != nil {
		r.failf("%v", err)
	}
	return err == nil
}
