// Package harness runs Sluice and Apache Kafka as real processes on loopback,
// for tests and benchmarks that know them only from the outside.
//
// Invariants:
//  1. A node keeps its addresses, directory and log file across restarts.
//  2. No two nodes get the same port, even when different programs start them.
//  3. On Linux a node dies with the program that started it.
package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// readyTimeout is generous because a JVM starts slowly on a loaded machine.
const readyTimeout = 3 * time.Minute

// A Node is one server, running or not. One goroutine at a time may control it.
type Node struct {
	ID         int
	DataDir    string
	LogPath    string // standard output and error of every run
	KafkaAddr  string // empty without the gateway role
	PulsarAddr string // likewise, and for Apache Kafka
	HTTPAddr   string // empty for Apache Kafka
	EtcdAddr   string // empty unless it is a member of a cluster's etcd
	// The TLS listeners and the superuser's password are empty unless the cluster is laid out WithTLS and WithAuth.
	KafkaTLSAddr, PulsarTLSAddr, HTTPTLSAddr string
	AdminPassword                            string
	// Env is added to the environment of each run, as "NAME=value".
	Env []string

	argv  []string
	probe func(context.Context) error // nil error once the node serves
	run   *run                        // the latest run; nil before the first
}

// A run is one life of a node's process.
type run struct {
	process *os.Process
	exited  chan struct{}
	err     error // set before exited closes
}

// AddFlags gives the node more flags, from its next start.
func (n *Node) AddFlags(flags ...string) { n.argv = append(n.argv, flags...) }

// Pid returns the process id of the latest run, or 0 before the first.
func (n *Node) Pid() int {
	if n.run == nil {
		return 0
	}
	return n.run.process.Pid
}

// Running reports whether the node's process is alive.
func (n *Node) Running() bool {
	if n.run == nil {
		return false
	}
	select {
	case <-n.run.exited:
		return false
	default:
		return true
	}
}

// Start launches the node and waits until it serves.
func (n *Node) Start(ctx context.Context) error {
	if err := n.Launch(); err != nil {
		return err
	}
	return n.WaitReady(ctx)
}

// Launch starts the node's process and returns at once.
func (n *Node) Launch() error {
	if n.Running() {
		return fmt.Errorf("node %d is already running", n.ID)
	}
	log, err := os.OpenFile(n.LogPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // the child has its own descriptor
	fmt.Fprintf(log, "--- launched at %s\n", time.Now().Format(time.RFC3339Nano))

	cmd := Command(context.Background(), n.argv[0], n.argv[1:]...)
	if n.PulsarAddr != "" {
		cmd.Env = append(cmd.Env, "SLUICE_PULSAR_ADDR="+n.PulsarAddr)
	}
	cmd.Env = append(cmd.Env, n.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	r := &run{exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that forked, so that
		// thread must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			r.err = cmd.Wait()
			close(r.exited)
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("launch node %d: %w", n.ID, err)
	}
	r.process = cmd.Process
	n.run = r
	return nil
}

// WaitReady waits until a launched node serves.
func (n *Node) WaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for {
		err := n.probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-n.run.exited:
			return fmt.Errorf("node %d exited before it was ready (%w):\n%s", n.ID, n.run.err, n.LogTail())
		case <-ctx.Done():
			return fmt.Errorf("node %d is not ready (%w):\n%s", n.ID, err, n.LogTail())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Kill ends the node as kill -9 does, if it is running, and waits until it is gone.
func (n *Node) Kill() {
	if n.run != nil {
		n.signal(syscall.SIGKILL)
		<-n.run.exited
	}
}

// Stop sends SIGTERM and waits. It returns nil only if the node exits with
// status 0, or with the JVM's 143. When ctx ends first the node is killed.
func (n *Node) Stop(ctx context.Context) error {
	if !n.Running() {
		return fmt.Errorf("node %d is not running", n.ID)
	}
	n.signal(syscall.SIGTERM)
	select {
	case <-n.run.exited:
	case <-ctx.Done():
		n.Kill()
		return fmt.Errorf("node %d ignored SIGTERM: %w", n.ID, ctx.Err())
	}
	var exit *exec.ExitError
	if n.run.err == nil || n.argv[0] == java && errors.As(n.run.err, &exit) && exit.ExitCode() == 143 {
		return nil
	}
	return fmt.Errorf("node %d after SIGTERM: %w", n.ID, n.run.err)
}

// Pause freezes the node, whose connections stay open and silent, until Resume.
// It returns once every thread has stopped, which on a busy machine is well after the signal.
func (n *Node) Pause() {
	n.signal(syscall.SIGSTOP)
	for deadline := time.Now().Add(time.Minute); n.Running() && !frozen(n.Pid()) && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

// Resume undoes Pause.
func (n *Node) Resume() { n.signal(syscall.SIGCONT) }

func (n *Node) signal(s os.Signal) {
	_ = n.run.process.Signal(s) // fails only when the process is already gone
}

// LogTail returns the last lines that the node printed.
func (n *Node) LogTail() string {
	const limit = 12 << 10
	log, err := os.ReadFile(n.LogPath)
	if err != nil {
		return err.Error()
	}
	if len(log) > limit {
		_, log, _ = bytes.Cut(log[len(log)-limit:], []byte("\n"))
	}
	return string(log)
}
