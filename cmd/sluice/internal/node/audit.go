package node

import (
	"bytes"
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"sluice/internal/config"
	"sluice/internal/logfile"
)

const defaultAuditBytes = 100 << 20

// openAudit chooses where the audit log goes.
func (n *Node) openAudit() error {
	a := &n.settings.access
	if !a.enforce {
		if a.adminPassword != "" {
			n.logger.Warn(adminPasswordVariable + " is set, but without --auth anyone may do anything")
		}
		return nil
	}
	n.audit = slog.New(everyLevel{n.logger.Handler()}).With("log", "audit")
	if a.auditPath == "" {
		return nil
	}
	file, err := logfile.Open(a.auditPath, a.auditBytes)
	if err != nil {
		return &config.Error{Setting: "audit-log", Problem: err}
	}
	n.onClose("audit log", file.Close)
	n.audit = slog.New(slog.NewJSONHandler(auditFile{file, n.audit, promauto.With(n.metrics).NewCounter(prometheus.CounterOpts{
		Name: "sluice_audit_write_failures_total", Help: "Lines that the audit log's file did not take, and that are in the node's log instead.",
	})}, nil))
	return nil
}

// auditFile loses no line to a full or failed disk while the node's own log works.
type auditFile struct {
	file     *logfile.File
	fallback *slog.Logger
	failures prometheus.Counter
}

func (a auditFile) Write(line []byte) (int, error) {
	n, err := a.file.Write(line)
	if err != nil {
		a.failures.Inc()
		a.fallback.Error("cannot write to the audit log", "error", err, "line", string(bytes.TrimSpace(line)))
	}
	return n, err
}

// everyLevel passes on records that are below its handler's level.
type everyLevel struct{ slog.Handler }

func (everyLevel) Enabled(context.Context, slog.Level) bool { return true }

func (h everyLevel) WithAttrs(attrs []slog.Attr) slog.Handler {
	return everyLevel{h.Handler.WithAttrs(attrs)}
}

func (h everyLevel) WithGroup(name string) slog.Handler { return everyLevel{h.Handler.WithGroup(name)} }
