// Command bench measures Sluice beside Apache Kafka and Apache Pulsar, and prints
// a Markdown table of medians, their spread, and the ratios that Sluice aims for.
//
// Invariants:
//  1. Only one system runs at a time, in a fresh directory, on a synced disk.
//  2. Sluice and its rival are driven by the same client, with the same settings.
//  3. The disk's own limits are measured in every round, beside the systems.
//  4. A run that fails, or in which Sluice lost a copy, yields no figure.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

type settings struct {
	rows                    []row
	systems                 []system
	runs                    int
	warmup, duration        time.Duration
	dir                     string
	backMemory, shared      bool
	transferBytes           int
	sluiceFlags, benchFlags []string
	kafkaProperties         []string
}

func main() {
	log.SetFlags(log.Ltime)
	if err := run(); err != nil && !errors.Is(err, flag.ErrHelp) {
		log.Fatal(err)
	}
}

func run() error {
	s, err := parse(os.Args[1:])
	if err != nil {
		return err
	}
	if runtime.GOOS != "linux" {
		return errors.New("the benchmark needs Linux, for /proc and O_DIRECT")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if s.dir, err = os.MkdirTemp(s.dir, "sluice-bench"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(s.dir) }()

	if s.backMemory {
		release, err := backFreeMemory()
		if err != nil {
			return fmt.Errorf("touching the free memory: %w", err)
		}
		defer release()
	}

	// What was measured before a failure is still worth having.
	figures := make(samples)
	err = s.measure(ctx, figures)
	fmt.Print(s.report(figures))
	return err
}

func parse(args []string) (*settings, error) {
	s := &settings{systems: []system{kafka, apachePulsar, sluice}}
	var names []string
	for _, r := range allRows() {
		names = append(names, r.name)
	}
	f := flag.NewFlagSet("bench", flag.ContinueOnError)
	usual := len(names) - len(failoverRows()) // those come last
	rows := f.String("rows", strings.Join(names[:usual], ","), "the rows to measure; there are also "+strings.Join(names[usual:], ","))
	only := f.String("only", "", "measure one system: sluice, kafka or pulsar")
	sluiceFlags := f.String("sluice-flags", "", "more flags for the Sluice servers, separated by spaces")
	kafkaProperties := f.String("kafka-properties", "", "more name=value settings for Kafka's brokers, separated by spaces")
	benchFlags := f.String("bench-flags", "", "more flags for the load generator, on both systems")
	f.IntVar(&s.runs, "runs", 3, "runs of each row on each system")
	f.DurationVar(&s.warmup, "warmup", 10*time.Second, "how long each server is loaded before it is measured")
	f.DurationVar(&s.duration, "duration", 8*time.Second, "how long each run is measured")
	f.IntVar(&s.transferBytes, "transfer-bytes", 1e9, "how much each row from one protocol to another writes and then reads, and the backlogs that are exported and replayed")
	f.BoolVar(&s.shared, "shared", false, "read by Pulsar with a Shared subscription and an ack for each message, not Failover and cumulative acks")
	f.StringVar(&s.dir, "dir", os.TempDir(), "a directory on the disk to measure, with 30 GB free")
	f.BoolVar(&s.backMemory, "back-memory", true, "touch the free memory first, so that a virtual machine's page cache runs at full speed")
	if err := f.Parse(args); err != nil {
		return nil, err
	}
	if f.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q", f.Arg(0))
	}
	if s.runs < 1 || s.duration <= 0 || s.transferBytes <= 0 || s.warmup < 0 {
		return nil, errors.New("-runs, -duration and -transfer-bytes must be positive, and -warmup cannot be negative")
	}
	s.sluiceFlags, s.benchFlags = strings.Fields(*sluiceFlags), strings.Fields(*benchFlags)
	s.kafkaProperties = strings.Fields(*kafkaProperties)
	for name := range strings.SplitSeq(*rows, ",") {
		i := slices.Index(names, name)
		if i < 0 {
			return nil, fmt.Errorf("-rows: %q is not one of %s", name, strings.Join(names, ", "))
		}
		s.rows = append(s.rows, allRows()[i])
	}
	if *only != "" {
		s.systems = slices.DeleteFunc(s.systems, func(sys system) bool { return !strings.EqualFold(string(sys), *only) })
		if len(s.systems) == 0 {
			return nil, fmt.Errorf("-only: %q is not sluice, kafka or pulsar", *only)
		}
	}
	return s, nil
}

func (s *settings) measure(ctx context.Context, figures samples) error {
	order := slices.Clone(s.systems)
	for round := 1; round <= s.runs; round++ {
		log.Printf("round %d of %d", round, s.runs)
		if err := measureDisk(s.dir, min(s.duration, 3*time.Second), figures); err != nil {
			return fmt.Errorf("measuring the disk: %w", err)
		}
		for _, r := range s.rows {
			for _, sys := range order {
				t := trial{settings: s, row: r, system: sys, figures: figures}
				if err := t.run(ctx); err != nil {
					return fmt.Errorf("%s, %s: %w", r.name, sys, err)
				}
			}
		}
		// No system always inherits the disk from the same one.
		slices.Reverse(order)
	}
	return nil
}
