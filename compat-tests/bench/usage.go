package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"sluice/compat-tests/harness"
)

const membersLostMetric = "sluice_ledger_members_lost_total"

// usage is a reading of counters, summed over a cluster's nodes.
type usage struct {
	cpu         time.Duration
	membersLost float64
}

func readUsage(ctx context.Context, nodes []*harness.Node) (usage, error) {
	var u usage
	for _, n := range nodes {
		cpu, err := cpuTime(n.Pid())
		if err != nil {
			return usage{}, err
		}
		u.cpu += cpu
		if n.HTTPAddr == "" {
			continue // Apache Kafka
		}
		lost, err := n.Metric(ctx, membersLostMetric)
		if err != nil {
			return usage{}, err
		}
		u.membersLost += lost
	}
	return u, nil
}

// procStat returns a field of /proc/PID/stat, numbered as in proc(5).
func procStat(pid, field int) (int64, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// The second field is a name in brackets, which may hold anything.
	stat := string(data)
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if field-3 >= len(fields) {
		return 0, fmt.Errorf("the stat of process %d has no field %d", pid, field)
	}
	return strconv.ParseInt(fields[field-3], 10, 64)
}

func cpuTime(pid int) (time.Duration, error) {
	const utime, stime, tick = 14, 15, 10 * time.Millisecond
	user, err := procStat(pid, utime)
	if err != nil {
		return 0, err
	}
	kernel, err := procStat(pid, stime)
	return time.Duration(user+kernel) * tick, err
}

func residentBytes(pid int) (int64, error) {
	const rss = 24
	pages, err := procStat(pid, rss)
	return pages * int64(os.Getpagesize()), err
}

// greatestResidentBytes is over the whole life of the process.
func greatestResidentBytes(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	var kibibytes int64
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return 0, fmt.Errorf("the status of process %d has no VmHWM: %w", pid, err)
	}
	return kibibytes << 10, nil
}
