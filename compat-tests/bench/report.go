package main

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// key names a figure. The disk's figures belong to no row.
type key struct {
	row      string
	system   system
	quantity quantity
}

// samples holds a value of each figure for each run.
type samples map[key][]float64

func (s samples) add(k key, value float64) { s[k] = append(s[k], value) }

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// number keeps three significant digits, and every digit before the point.
func number(v float64) string {
	decimals := 0
	if v > 0 {
		decimals = max(0, 2-int(math.Floor(math.Log10(v))))
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

const unmeasured = "–"

// spread is a median with the lowest and highest value.
func spread(values []float64) string {
	if len(values) == 0 {
		return unmeasured
	}
	return fmt.Sprintf("%s (%s–%s)", number(median(values)), number(slices.Min(values)), number(slices.Max(values)))
}

func (s *settings) report(figures samples) string {
	var b strings.Builder
	line := func(cells ...string) { fmt.Fprintf(&b, "| %s |\n", strings.Join(cells, " | ")) }
	heading := func(cells ...string) {
		b.WriteString("\n")
		line(cells...)
		b.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
	}
	fmt.Fprintf(&b, "Median (lowest–highest). Runs: %d, of up to %s each. Cores: %d, shared by the servers and the client.\n",
		s.runs, s.duration, runtime.NumCPU())

	heading("Sluice, syncing every write, against", "Sluice", "The other", "Ratio", "Goal", "Result")
	for _, r := range s.rows {
		for _, g := range r.goals {
			line(g.cells(r.name, figures)...)
		}
	}

	loaded := slices.DeleteFunc(slices.Clone(s.rows), func(r row) bool { return len(r.goals) == 0 || r.goals[0].quantity != throughput })
	if len(loaded) > 0 {
		heading("CPU seconds for each GB produced", "Sluice", "Kafka", "Client of Sluice", "Client of Kafka")
	}
	for _, r := range loaded {
		line(r.name,
			spread(figures[key{r.name, sluice, serverCPU}]), spread(figures[key{r.name, kafka, serverCPU}]),
			spread(figures[key{r.name, sluice, clientCPU}]), spread(figures[key{r.name, kafka, clientCPU}]))
	}

	transfers := slices.DeleteFunc(slices.Clone(s.rows), func(r row) bool { return r.write == nil })
	quantities := []quantity{writeRate, writeCPU, writerCPU, readRate, readCPU, readerCPU}
	if len(transfers) > 0 {
		cells := []string{"Written, then read"}
		for _, q := range quantities {
			cells = append(cells, string(q))
		}
		heading(cells...)
	}
	for _, r := range transfers {
		for _, sys := range []system{sluice, apachePulsar} {
			cells := []string{fmt.Sprintf("%s, on %s", r.name, sys)}
			for _, q := range quantities {
				cells = append(cells, spread(figures[key{r.name, sys, q}]))
			}
			if cells[1] != unmeasured {
				line(cells...)
			}
		}
	}

	reportCold(figures, heading, line)
	s.reportQuotas(figures, heading, line)

	heading("The disk alone: direct writes to a growing file, each synced", "Measured")
	line("8 MiB at a time, MB/s", spread(figures[key{system: disk, quantity: throughput}]))
	line("4 KiB at a time, median ms", spread(figures[key{system: disk, quantity: latency}]))
	line("For comparison, into the page cache with no sync, MB/s", spread(figures[key{system: pageCache, quantity: throughput}]))
	return b.String()
}

func (g goal) verdict(ratio float64) string {
	if g.met(ratio) {
		return "met"
	}
	return "missed"
}

func (g goal) cells(row string, figures samples) []string {
	ours, theirs := figures[key{row, sluice, g.quantity}], figures[key{row, g.rival, g.quantity}]
	bound := "≤"
	if g.met(math.Inf(1)) {
		bound = "≥"
	}
	switch g.rival {
	case disk:
		theirs = figures[key{system: disk, quantity: g.quantity}]
	case sluice:
		theirs = figures[key{nativeKafka, sluice, g.quantity}]
	case nobody:
		result := unmeasured
		if len(ours) > 0 {
			result = g.verdict(median(ours))
		}
		return []string{g.title, spread(ours), unmeasured, unmeasured, fmt.Sprintf("%s %g", bound, g.ratio), result}
	}
	ratio, result := unmeasured, unmeasured
	if len(ours) > 0 && len(theirs) > 0 {
		r := median(ours) / median(theirs)
		ratio, result = number(r)+"×", g.verdict(r)
	}
	return []string{g.title, spread(ours), spread(theirs), ratio, fmt.Sprintf("%s %g×", bound, g.ratio), result}
}
