// Package certs keeps TLS credentials current: those that clients are shown, and
// those with which the nodes of a cluster prove themselves to one another.
//
// Files are read by name every second and compared by content, so any way of
// replacing them works, a swap of symbolic links included.
//
// Invariants:
//  1. Files that do not load change nothing, and are logged once.
//  2. No session is resumed, so every connection is checked against what is trusted now.
//  3. No key or secret is in an error or a log, and none is written to disk.
package certs

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"sluice/internal/config"
)

const (
	pollInterval = time.Second
	maxFileBytes = 4 << 20
)

// File is a path, with the setting that gave it, which errors name. An empty path is no file.
type File struct{ Setting, Path string }

func (f File) errorf(format string, args ...any) error {
	return config.Errorf(f.Setting, "%s %w", f.Path, fmt.Errorf(format, args...))
}

func (f File) read() ([]byte, error) {
	if f.Path == "" {
		return nil, nil
	}
	file, err := os.Open(f.Path)
	if err != nil {
		return nil, &config.Error{Setting: f.Setting, Problem: err}
	}
	defer func() { _ = file.Close() }() // only read
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, &config.Error{Setting: f.Setting, Problem: err}
	}
	if len(data) > maxFileBytes {
		return nil, f.errorf("is larger than %s", config.FormatSize(maxFileBytes))
	}
	return data, nil
}

// Reports are where changes and failures are told. Either may be nil.
type Reports struct {
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// watched is a value that follows its files.
type watched[T any] struct {
	files  []File
	parse  func(contents [][]byte) (*T, error)
	logger *slog.Logger

	current    atomic.Pointer[T]
	stale      atomic.Bool
	stop, done chan struct{}

	// Owned by run.
	loaded, seen [][]byte
	complaint    string
}

// watch loads the files, and goes on doing so until close. use labels the metrics.
func watch[T any](use string, files []File, parse func([][]byte) (*T, error), r Reports) (*watched[T], error) {
	w := &watched[T]{files: files, parse: parse, logger: r.Logger, stop: make(chan struct{}), done: make(chan struct{})}
	if w.logger == nil {
		w.logger = slog.New(slog.DiscardHandler)
	}
	contents, err := w.read()
	if err == nil {
		err = w.load(contents)
	}
	if err != nil {
		return nil, err
	}
	gauge(r, use, "sluice_tls_reload_failing", "1 while the TLS files on disk cannot be loaded, and older ones are in use.", func() float64 {
		if w.stale.Load() {
			return 1
		}
		return 0
	})
	go w.run()
	return w, nil
}

func gauge(r Reports, use, name, help string, value func() float64) {
	promauto.With(r.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{"use": use}}, value)
}

func reportExpiry(r Reports, use string, leaf func() *x509.Certificate) {
	gauge(r, use, "sluice_tls_certificate_expiry_timestamp_seconds", "When the certificate in use expires, in Unix time.",
		func() float64 { return float64(leaf().NotAfter.Unix()) })
}

func (w *watched[T]) read() ([][]byte, error) {
	contents := make([][]byte, len(w.files))
	for i, f := range w.files {
		var err error
		if contents[i], err = f.read(); err != nil {
			return nil, err
		}
	}
	return contents, nil
}

func (w *watched[T]) load(contents [][]byte) error {
	value, err := w.parse(contents)
	if err == nil {
		w.current.Store(value)
		w.loaded = contents
	}
	return err
}

func (w *watched[T]) run() {
	defer close(w.done)
	for wait := pollInterval; ; {
		select {
		case <-w.stop:
			return
		case <-time.After(wait):
			wait = w.poll()
		}
	}
}

// poll says when to look again. A change counts once two looks agree, as part of a
// file that is being written may well parse.
func (w *watched[T]) poll() time.Duration {
	const settle = pollInterval / 10
	contents, err := w.read()
	if err == nil && !slices.EqualFunc(contents, w.loaded, bytes.Equal) {
		if !slices.EqualFunc(contents, w.seen, bytes.Equal) {
			w.seen, w.complaint = contents, ""
			return settle
		}
		if err = w.load(contents); err == nil {
			w.logger.Info("reloaded the TLS files", "file", w.files[slices.IndexFunc(w.files, func(f File) bool { return f.Path != "" })].Path)
		}
	}
	if w.stale.Store(err != nil); err == nil {
		w.complaint = ""
		return pollInterval
	}
	complaint := err.Error()
	if contents != nil {
		complaint = "contents" // of which the error may differ each time, by naming the time
	}
	if complaint != w.complaint {
		w.complaint = complaint
		w.logger.Warn("cannot reload the TLS files, so the old ones stay in use", "error", err)
	}
	return pollInterval
}

func (w *watched[T]) close() {
	close(w.stop)
	<-w.done
}
