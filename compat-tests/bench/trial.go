package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"sluice/compat-tests/harness"
)

const (
	// phaseBytes bounds what one phase of load puts on the disk, all copies
	// counted. A trial has three: the server's warm-up, the topic's, and the run.
	phaseBytes = 8_000_000_000
	// topicWarmup lets clients connect and partitions open before the clock starts.
	topicWarmup = time.Second
)

// trial is one run of one row on one system.
type trial struct {
	*settings
	row     row
	system  system
	figures samples
	cluster *harness.Cluster
	env     []string // of the load
}

// outcome is the JSON of `sluice bench`, and what that process cost.
type outcome struct {
	TotalBytes  float64
	Seconds     float64
	MBPerSecond float64
	LatencyMs   struct{ P50 float64 }
	cpu         time.Duration
}

func (t *trial) run(ctx context.Context) (err error) {
	if t.system != sluice && !slices.ContainsFunc(t.row.goals, func(g goal) bool { return g.rival == t.system }) {
		return nil
	}
	dir, flags := filepath.Join(t.dir, "cluster"), slices.Concat(t.row.serverFlags, t.sluiceFlags)
	switch {
	case t.system == kafka:
		t.cluster, err = harness.NewKafka(ctx, dir, t.row.nodes, slices.Concat(t.row.kafkaProperties, t.kafkaProperties)...)
	case t.system == apachePulsar:
		t.cluster, err = harness.NewPulsar(ctx, dir)
	case t.row.roles != nil:
		t.cluster, err = harness.NewRoles(dir, t.row.roles, flags...)
	default:
		layout := harness.Serve(t.row.nodes, flags...)
		if t.row.nodes == 1 {
			layout = harness.Standalone(flags...)
		}
		if t.row.auth {
			layout = harness.WithAuth(layout)
		}
		t.cluster, err = layout(dir)
	}
	if err != nil {
		return err
	}
	syscall.Sync()
	if err = t.row.measure(t, ctx); err != nil && ctx.Err() == nil {
		for _, n := range t.cluster.Nodes {
			log.Printf("the log of node %d ends:\n%s", n.ID, n.LogTail())
		}
	}
	t.cluster.Close()
	// Removing first spares the disk the dirty pages that nobody needs.
	if removeErr := os.RemoveAll(dir); err == nil {
		err = removeErr
	}
	syscall.Sync()
	return err
}

func (t *trial) record(q quantity, value float64) { t.recordOf(t.system, q, value) }

func (t *trial) recordOf(sys system, q quantity, value float64) {
	log.Printf("%s, %s: %s %s", t.row.name, sys, number(value), q)
	t.figures.add(key{t.row.name, sys, q}, value)
}

// warm starts the servers and loads them, mainly for the JVM's compiler.
func (t *trial) warm(ctx context.Context) error {
	if err := t.cluster.Start(ctx); err != nil {
		return err
	}
	if t.warmup > 0 {
		if _, err := t.load(ctx, 0, t.warmup); err != nil {
			return err
		}
	}
	syscall.Sync()
	for _, n := range t.cluster.Nodes {
		if n.HTTPAddr != "" {
			log.Printf("%s, %s: measuring process %d at http://%s", t.row.name, t.system, n.Pid(), n.HTTPAddr)
		}
	}
	return nil
}

func (t *trial) load(ctx context.Context, warmup, duration time.Duration) (outcome, error) {
	bin, err := harness.Binary()
	if err != nil {
		return outcome{}, err
	}
	cmd := harness.Command(ctx, bin, slices.Concat([]string{
		"bench", "--json", "--bootstrap", strings.Join(t.cluster.KafkaAddrs(), ","),
		"--warmup", warmup.String(), "--duration", duration.String(), "--max-bytes", fmt.Sprint(phaseBytes / t.row.nodes),
	}, t.row.load, t.benchFlags)...)
	cmd.Env, cmd.Stderr = append(cmd.Env, t.env...), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return outcome{}, fmt.Errorf("%s: %w", cmd, err)
	}
	o := outcome{cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
	if err := json.Unmarshal(out, &o); err != nil {
		return outcome{}, fmt.Errorf("%s printed %q: %w", cmd, out, err)
	}
	return o, nil
}

func (t *trial) throughput(ctx context.Context) error {
	if err := t.warm(ctx); err != nil {
		return err
	}
	before, err := readUsage(ctx, t.cluster.Nodes)
	if err != nil {
		return err
	}
	o, err := t.load(ctx, min(topicWarmup, t.duration), t.duration)
	if err != nil {
		return err
	}
	after, err := readUsage(ctx, t.cluster.Nodes)
	if err != nil {
		return err
	}
	if lost := after.membersLost - before.membersLost; lost > 0 {
		return fmt.Errorf("ledgers lost %g members during the run, so some records have fewer than %d copies", lost, t.row.nodes)
	}
	gigabytes := o.TotalBytes / 1e9
	log.Printf("%s, %s: wrote %s GB, and measured for %s s", t.row.name, t.system, number(gigabytes), number(o.Seconds))
	t.record(throughput, o.MBPerSecond)
	t.record(serverCPU, (after.cpu-before.cpu).Seconds()/gigabytes)
	t.record(clientCPU, o.cpu.Seconds()/gigabytes)
	return nil
}

func (t *trial) latency(ctx context.Context) error {
	if err := t.cluster.Start(ctx); err != nil {
		return err
	}
	o, err := t.load(ctx, min(topicWarmup, t.duration), t.duration)
	if err == nil {
		t.record(latency, o.LatencyMs.P50)
	}
	return err
}
