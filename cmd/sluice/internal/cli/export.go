package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/compute/export"
	"sluice/gateway/catalog"
	"sluice/internal/config"
)

// flushTimeout outlasts the time for which a gateway waits before it says how far it is.
const flushTimeout = 30 * time.Second

func (c *client) exportCommand() *cobra.Command {
	return parent("export", "Keep topics as Iceberg tables of Parquet files",
		c.exportEnableCommand(),
		c.topicVerb("disable TOPIC", "Stop a topic's export, and leave its table", func(ctx context.Context, a admin, t catalog.Address) (report, error) {
			return done("Disabled the export of topic %s; its table stays", shortName(t)), a.send(ctx, http.MethodDelete, exportRoute(t), nil)
		}),
		c.adminVerb("list [NAMESPACE]", "List a namespace's exports", func(ctx context.Context, a admin, args []string) (report, error) {
			ns, err := parseNamespace(args)
			if err != nil {
				return nil, err
			}
			l := &exportList{}
			return l, a.get(ctx, ourRoot+namespacePath(ns)+"/exports", l)
		}),
		c.topicVerb("status TOPIC", "Show how far a topic is exported", func(ctx context.Context, a admin, t catalog.Address) (report, error) {
			s := &exportReport{}
			return s, a.get(ctx, exportRoute(t), s)
		}),
		c.exportFlushCommand(),
		c.topicVerb("table TOPIC", "Show a table's metadata location and files", func(ctx context.Context, a admin, t catalog.Address) (report, error) {
			files := &exportFiles{}
			return files, a.get(ctx, exportRoute(t)+"/table", files)
		}),
	)
}

func exportRoute(t catalog.Address) string { return ourRoot + topicPath(t) + "/export" }

func (c *client) exportEnableCommand() *cobra.Command {
	var (
		o        export.Options
		interval time.Duration
	)
	cmd := c.topicVerb("enable TOPIC", "Start a topic's export, go on with it, or change its settings", func(ctx context.Context, a admin, t catalog.Address) (report, error) {
		if o.URL != "" && !strings.Contains(o.URL, "://") {
			dir, err := filepath.Abs(o.URL)
			if err != nil {
				return nil, err
			}
			o.URL = (&url.URL{Scheme: "file", Path: dir}).String()
		}
		o.CommitIntervalMillis = interval.Milliseconds()
		s := &exportReport{}
		return s, a.exchange(ctx, http.MethodPut, exportRoute(t), o, s)
	})
	f := cmd.Flags()
	f.StringVar(&o.URL, "url", "", "the bucket URL or directory to put the table under, as every gateway sees it (default: beside the offloaded ledgers)")
	config.BoolVar(f, &o.NewTable, "new-table", "leave the table of a disabled export, and begin another")
	f.Var(config.Duration(&interval, export.MinCommitInterval, export.MaxCommitInterval), "commit-interval", "the longest that records wait for a commit to begin (at first 1m)")
	f.Var(config.Size(&o.FileBytes, export.MinFileBytes, export.MaxFileBytes), "file-bytes", "the size of file to aim at (at first 128MiB)")
	f.Lookup("commit-interval").DefValue, f.Lookup("file-bytes").DefValue = "", "" // left out, they stay as they are
	return cmd
}

func (c *client) exportFlushCommand() *cobra.Command {
	wait := 10 * time.Minute
	cmd := c.topicVerb("flush TOPIC", "Wait until all that is now in a topic is in its table", func(ctx context.Context, a admin, t catalog.Address) (report, error) {
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		defer c.progress.clear()
		a.timeout = max(a.timeout, flushTimeout)
		why := "it is still catching up"
		for ctx.Err() == nil {
			s := &exportReport{}
			err := a.exchange(ctx, http.MethodPost, exportRoute(t)+"/flush", nil, s)
			if e, ok := errors.AsType[*adminError](err); ok && e.status == http.StatusServiceUnavailable {
				why = e.reason
				c.progress.show("%s", why)
			} else if err == nil || ctx.Err() == nil {
				return s, err
			}
			select {
			case <-time.After(longestPoll):
			case <-ctx.Done():
			}
		}
		return nil, fmt.Errorf("topic %s is not all exported after %s: %s; see sluice export status", shortName(t), config.FormatDuration(wait), why)
	})
	cmd.Flags().Var(config.Duration(&wait, time.Second, 24*time.Hour), "wait", "how long to wait for that")
	return cmd
}

type exportReport export.Status

func (s *exportReport) write(t table) {
	t.row("Topic", s.Topic)
	t.row("State", s.State)
	if s.Error != "" {
		t.row("Error", s.Error)
	}
	t.row("Location", s.Location)
	t.row("Metadata", s.MetadataLocation)
	t.row("Rows", s.Rows)
	t.row("Set aside", s.SetAside)
	t.row("Missed", s.Missed)
	t.row("Last commit", commitTime(s.CommittedAt))
	t.row("Commits", fmt.Sprintf("every %s, or at %s", config.FormatDuration(time.Duration(s.CommitIntervalMillis)*time.Millisecond), roughSize(s.FileBytes)))
	t.heading("PARTITION", "EXPORTED", "END", "LAG", "MISSED")
	for _, p := range s.Partitions {
		if p.End == nil || p.Lag == nil {
			t.row(p.Partition, p.Exported, "", "", p.Missed)
		} else {
			t.row(p.Partition, p.Exported, *p.End, *p.Lag, p.Missed)
		}
	}
}

func commitTime(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.Format(time.RFC3339)
}

type exportList []export.Status

func (l *exportList) write(t table) {
	t.row("TOPIC", "STATE", "ROWS", "SET ASIDE", "MISSED", "LAST COMMIT", "LOCATION")
	for _, s := range *l {
		t.row(s.Topic, s.State, s.Rows, s.SetAside, s.Missed, commitTime(s.CommittedAt), s.Location)
	}
}

type exportFiles export.Table

func (e *exportFiles) write(t table) {
	t.row("Location", e.Location)
	t.row("Metadata", e.MetadataLocation)
	t.row("Snapshot", e.SnapshotID)
	t.heading("FILE", "ROWS", "SIZE")
	for _, files := range [][]export.File{e.Files, e.SetAsideFiles} {
		for _, f := range files {
			t.row(strings.TrimPrefix(f.Path, e.Location+"/"), f.Rows, roughSize(f.Bytes))
		}
	}
}
