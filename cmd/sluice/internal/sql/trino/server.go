// Package trino runs one Trino server whose Kafka connector reads a cluster.
//
// Invariants:
//  1. The catalog is deploy/trino's file, unchanged. Addresses reach it as variables.
//  2. Trino takes queries from anyone who can connect, so it listens only on loopback.
//  3. No secret is written to a file or put on a command line.
package trino

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"sluice/cmd/sluice/internal/sql/internal/child"
)

const loopback = "127.0.0.1"

// A Server is one run of Trino, as its own coordinator and only worker.
type Server struct {
	Installation Installation
	Port         int
	HeapBytes    int64
	JavaOptions  []string
	// Catalogs are the files of any others.
	Catalogs []string

	Kafka    Kafka
	Registry Registry

	Environ []string
	Log     io.Writer
	// Ready is called once, when Trino takes queries at url.
	Ready func(url string)
}

// Run serves until ctx ends, and leaves no file behind.
func (s Server) Run(ctx context.Context) (err error) {
	addr := fmt.Sprint(loopback, ":", s.Port)
	// Another Trino at the port would be taken for this one.
	probe, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return fmt.Errorf("%w; choose another --port", err)
	}
	_ = probe.Close() // it took no connection

	settings, secrets, err := s.Kafka.settings()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "sluice-trino-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := s.layOut(dir, settings); err != nil {
		return err
	}
	registry, stopRelay, err := s.Registry.serve(ctx)
	if err != nil {
		return err
	}
	defer stopRelay()

	cmd := child.Command(ctx, s.Installation.java, s.arguments(dir)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, s.Log, s.Log
	cmd.Env = slices.Concat(s.Environ, secrets,
		[]string{"SLUICE_KAFKA_NODES=" + strings.Join(s.Kafka.Addrs, ","), "SLUICE_REGISTRY_URLS=" + registry})
	// A terminal's interrupt then comes only through ctx, and Trino's exit is not taken for a failure.
	cmd.SysProcAttr.Setpgid = true

	var watcher sync.WaitGroup
	watching, stopWatching := context.WithCancel(ctx)
	watcher.Go(func() {
		if awaitStart(watching, "http://"+addr) {
			s.Ready("http://" + addr)
		}
	})
	status, err := child.Run(cmd)
	stopWatching()
	watcher.Wait()
	switch {
	case ctx.Err() != nil:
		return nil
	case err != nil:
		return fmt.Errorf("run Trino: %w", err)
	}
	return fmt.Errorf("the Trino server exited with status %d; its log is above", status)
}

// awaitStart is false if ctx ends first.
func awaitStart(ctx context.Context, url string) bool {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	for !started(ctx, client, url) {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(250 * time.Millisecond):
		}
	}
	return true
}

func started(ctx context.Context, client *http.Client, url string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/v1/info", nil)
	if err != nil {
		return false
	}
	resp, err := client.Do(req)
	if err != nil {
		return false
	}
	defer func() { _ = resp.Body.Close() }() // only read
	info := struct{ Starting bool }{true}
	return json.NewDecoder(io.LimitReader(resp.Body, 1<<16)).Decode(&info) == nil && !info.Starting
}
